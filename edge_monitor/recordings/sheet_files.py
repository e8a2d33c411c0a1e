"""Reads CSV, TSV and Parquet files, as people and their programs save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edge_monitor.base.arrays import Integers
from edge_monitor.base.errors import UserError
from edge_monitor.recordings.archive import MEGABYTE, PARQUET, File, read_parquet_bytes
from edge_monitor.recordings.sheet import INDEX, UNIT, Sheet, key_of

PREAMBLE = 60  # The header must be within so many lines.
MAX_LINE = 4 * MEGABYTE


def read_sheet(file: File, expected: Iterable[str], may_have_units: bool = False) -> Sheet:
    """Any of the `expected` headings helps to tell the header from a title."""
    if file.name.endswith(PARQUET):
        return _read_parquet(file)
    text = file.read_text(MAX_LINE)
    if "\0" in text[:1000]:
        raise UserError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
    top = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text[:MEGABYTE], maxsplit=PREAMBLE)[:PREAMBLE]
    separator, header_line, headings = _find_header(file, top, {*map(key_of, expected)})
    names = [str(n) for n in range(len(headings))]
    skipped: list[int] = []
    problems: list[Any] = []

    def ragged(row: Any) -> str:
        """A row with the wrong number of cells is a problem, unless it is empty or a comment."""
        if row.text.strip(f'{separator}" \t') and not row.text.startswith("#"):
            problems.append(row)
        skipped.append(row.number)
        return "skip"

    body = text[sum(map(len, top[:header_line])) :].encode() + b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise UserError(f"{file} is not a table: {error}") from None
    if problems:
        raise UserError(
            f"{file}, line {header_line + problems[0].number}: {problems[0].actual_columns} cells "
            f"where the header on line {header_line} has {len(headings)}; give every row the same "
            "number"
        )
    # After a quotation mark that is never closed, the last cell takes in the rest of the file.
    last_cell = table.columns[-1][-1].as_py() if table.num_rows else ""
    if last_cell.strip().count("\n") > 1 and body.count(b'"') % 2:
        line = header_line + table.num_rows
        raise UserError(f"{file}, line {line}: a quotation mark is never closed")
    body_lines = np.arange(1, table.num_rows + len(skipped) + 1)
    lines = header_line + np.delete(body_lines, np.array(skipped, int) - 1)
    sheet = _tidy(file, headings, table, lines, separator)
    return _without_row_of_units(sheet) if may_have_units else sheet


def _find_header(file: File, top: list[str], expected: set[str]) -> tuple[str, int, list[str]]:
    """The separator, the number of the header's line, and the headings."""
    separator = _find_separator(top)
    rows = [
        next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator), [])
        for line in top
    ]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    known = [sum(key_of(cell) in expected for cell in row) for row in rows]
    lengths = Counter(len(row) for row, width in zip(rows, widths, strict=True) if width)
    if not lengths:
        raise UserError(f"{file} is empty")
    if max(known):
        at = max(range(len(rows)), key=lambda n: (known[n], widths[n]))
    else:
        # The header is the first row that is as long as most, and more than half filled.
        ((usual_length, _),) = lengths.most_common(1)
        at = next(
            n
            for n, row in enumerate(rows)
            if len(row) >= usual_length and widths[n] > max(widths) / 2
        )
    if not any(re.search(r"[^\W\d]", cell) and not re.match(r"[-+.\d]", cell) for cell in rows[at]):
        raise UserError(f"{file}, line {at + 1}: expected a header that names each column")
    first, *others = (cell.strip() for cell in rows[at])
    return separator, at + 1, [first or INDEX, *others]


def _find_separator(top: list[str]) -> str:
    """The comma comes last, since it may also mark decimals."""
    last_lines = [line for line in top if line.strip()][-10:]
    for separator in "\t;|":
        if sum(separator in line for line in last_lines) > len(last_lines) / 2:
            return separator
    return ","


def _tidy(file: File, headings: list[str], table: Any, lines: Integers, separator: str) -> Sheet:
    """Drops empty rows, and the header where files were joined end to end."""
    keep = np.zeros(table.num_rows, bool)
    for column in table.columns:
        empty_so_far = np.flatnonzero(~keep)
        if empty_so_far.size:
            cells = pc.utf8_trim_whitespace(column.take(empty_so_far))
            keep[empty_so_far] = np.asarray(cells) != ""
    named = [(h, c) for h, c in zip(headings, table.columns, strict=True) if h]
    first_heading, first_column = named[0]
    keep &= ~np.asarray(pc.equal(first_column, first_heading))
    units = {}
    for heading, _ in named:
        if unit := UNIT.search(heading):
            units[heading] = unit[1] or unit[2] or ""
    if twice := [h for h, count in Counter(h for h, _ in named).items() if count > 1]:
        raise UserError(f"{file} has two columns named {twice[0]!r}; rename one")
    mask = pa.array(keep)
    return Sheet(str(file), {h: c.filter(mask) for h, c in named}, lines[keep], units, separator)


def _without_row_of_units(sheet: Sheet) -> Sheet:
    """A first row with no number holds units, if the next has at least a time and a value."""
    if len(sheet.lines) < 2:
        return sheet
    first, second = (
        {heading: column[row].as_py().strip() for heading, column in sheet.columns.items()}
        for row in (0, 1)
    )
    if _count_numbers(first) or _count_numbers(second) < min(2, len(second)):
        return sheet
    units = {heading: unit.strip("[]()") for heading, unit in first.items() if unit}
    columns = {heading: column[1:] for heading, column in sheet.columns.items()}
    return replace(sheet, columns=columns, lines=sheet.lines[1:], units=sheet.units | units)


def _count_numbers(row: dict[str, str]) -> int:
    """The unit 1/min begins like a number, and is none."""
    return sum(bool(re.match(r"[-+.]?\d(?!/min)", cell)) for cell in row.values())


def _read_parquet(file: File) -> Sheet:
    from pyarrow import parquet  # This import is slow, and seldom needed.

    with file.open() as stream:
        data = read_parquet_bytes(stream, str(file))
    try:
        table = parquet.ParquetFile(io.BytesIO(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file} is not a whole Parquet file: {error}") from None
    names = [INDEX if name == "__index_level_0__" else name for name in table.column_names]
    return Sheet(
        str(file), dict(zip(names, table.columns, strict=True)), np.arange(1, len(table) + 1), {}
    )
