"""Tables as plain text."""

from collections.abc import Sequence


def format_columns(rows: Sequence[Sequence[str]]) -> str:
    # A cell may be a stranger's text, which must not steer the terminal.
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
