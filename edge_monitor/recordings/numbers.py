"""Text files of numbers, one row per cycle, as people and spreadsheets save them."""

import contextlib
import re
from array import array
from typing import NamedTuple

import msgspec
import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.base.errors import UserError

# What spreadsheets and historians write for no value.
NO_VALUE = [
    "",
    "-",
    "na",
    "n/a",
    "#n/a",
    "null",
    "none",
    "bad",
    "bad input",
    "i/o timeout",
    "no data",
]
MINUS_SIGN = "\u2212"  # Some locales write this in place of the hyphen.
CELLS_TRIED = 200  # So many cells are enough to tell a row of values from a header.
_json_row = msgspec.json.Decoder(list[float])


class Row(NamedTuple):
    line: int
    text: str  # The cells are between tabs, and have decimal points.


def split_rows(name: str, text: str, words: frozenset[str] = frozenset()) -> list[Row]:
    """The rows of values, without empty rows or any title and header above them.

    A value is a number or, in lower case, one of `words`.
    """
    numbered = enumerate(text.replace('"', "").replace(MINUS_SIGN, "-").splitlines(), 1)
    lines = [Row(n, line) for n, line in numbered if line.strip("\t;, ")]
    if not lines:
        raise UserError(f"{name} is empty")
    separator = _separator(lines[-1].text)
    if separator == " ":
        rows = [Row(n, "\t".join(line.split())) for n, line in lines]
    else:
        rows = [Row(n, line.replace(separator, "\t")) for n, line in lines]
    if separator != ",":
        rows = _with_decimal_points(name, rows)
    for first, row in enumerate(rows):
        filled = [cell.strip().lower() for cell in row.text.split("\t") if cell.strip()]
        cells = filled[:CELLS_TRIED]
        if sum(cell in words or _is_number(cell) for cell in cells) > len(cells) / 2:
            return _without_empty_last_column(rows[first:])
    raise UserError(f"{name} has no row of values; it should be UTF-8 text, one row per cycle")


def read_numbers(name: str, text: str) -> Floats:
    """An empty cell, a word for no value, `NaN` and an infinity are missing samples."""
    rows = split_rows(name, text)
    table = np.empty((len(rows), rows[0].text.count("\t") + 1), np.float32)
    for row, samples in zip(rows, table, strict=True):
        try:
            # A row is read as JSON, which is four times as fast as numpy reads text.
            values = _json_row.decode("[" + row.text.replace("\t", ",") + "]")
        except msgspec.DecodeError:
            values = []
        if len(values) != len(samples):
            values = _checked(name, row, rows[0])
        samples[:] = np.frombuffer(array("f", values), np.float32)
    table[np.isinf(table)] = np.nan
    return table


def as_written(samples: Floats) -> list[float]:
    """Gives 151.2 for 151.1999969482422, wherever the short form means the same float32."""
    short = samples.astype(float).round(4)
    values: list[float] = np.where(short.astype(np.float32) == samples, short, samples).tolist()
    return values


def format_numbers(table: Floats) -> bytes:
    # A row is written as JSON and then trimmed, which is much faster than formatting each number.
    rows = (msgspec.json.encode(as_written(row))[1:-1] + b"\n" for row in table)
    return b"".join(rows).replace(b",", b"\t").replace(b"null", b"NaN")


def _separator(line: str) -> str:
    for separator in "\t;":
        if separator in line:
            return separator
    # "1,5 2,5" has decimal commas between spaces; "1, 5, 2" and "1,5,2" are separated by commas.
    return "," if "," in line and not re.search(r"\d +[-\d]", line) else " "


def _with_decimal_points(name: str, rows: list[Row]) -> list[Row]:
    commas = [row for row in rows if "," in row.text and re.search(r"\d,\d", row.text)]
    if commas and not any(re.search(r",(\d{1,2}|\d{4,})(?!\d)|\b0,", r.text) for r in commas):
        raise UserError(
            f"{name}, line {commas[0].line}: every comma is followed by three digits, so it could "
            "mark decimals or thousands; save with decimal points and no thousands separator"
        )
    return [Row(n, line.replace(",", ".")) for n, line in rows] if commas else rows


def _without_empty_last_column(rows: list[Row]) -> list[Row]:
    while all(row.text.rstrip(" ").endswith("\t") for row in rows):
        rows = [Row(n, line.rstrip(" ")[:-1]) for n, line in rows]
    return rows


def _checked(name: str, row: Row, first: Row) -> list[float]:
    """Reads a row cell by cell, and names the cell that is at fault."""
    cells = [cell.strip() for cell in row.text.split("\t")]
    cells = ["nan" if cell.lower() in NO_VALUE else cell for cell in cells]
    width = first.text.count("\t") + 1
    if len(cells) != width:
        raise UserError(
            f"{name}, line {row.line}: {len(cells)} values where line {first.line} has {width}; "
            "every cycle needs the same number"
        )
    joined = "".join(cells)
    if joined.isascii() and "_" not in joined:  # Python would read 1_000 and other scripts' digits.
        with contextlib.suppress(ValueError):
            return [*map(float, cells)]
    column, cell = next((n, cell) for n, cell in enumerate(cells, 1) if not _is_number(cell))
    raise UserError(
        f"{name}, line {row.line}, column {column}: {cell[:40]!r} is not a number; "
        "leave a missing sample empty or write NaN"
    )


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", cell, re.I | re.A))
