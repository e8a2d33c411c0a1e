"""Tables as plain text."""

from collections.abc import Sequence


def format_columns(rows: Sequence[Sequence[str]]) -> str:
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """It may be a stranger's, and must not steer the terminal."""
    return text if text.isprintable() else repr(text)
