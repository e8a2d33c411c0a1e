"""Reads CSV, TSV and Parquet files, as people and their programs save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edge_monitor.base.arrays import Integers
from edge_monitor.base.errors import UserError
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.sheet import INDEX, UNIT, Sheet, key_of

PREAMBLE = 60  # lines within which the header must be


def read_sheet(file: File, expected: Iterable[str] = ()) -> Sheet:
    """Any of the `expected` headings helps to tell the header from a title."""
    if file.name.endswith(".parquet"):
        return _read_parquet(file)
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise UserError(f"{file} is not UTF-8 text; save it as CSV UTF-8")
    top = re.split(r"(?<=\n)|(?<=\r)(?!\n)", text[:1_000_000], maxsplit=PREAMBLE)[:PREAMBLE]
    separator, at, headings = _find_header(file, top, {*map(key_of, expected)})
    names, skipped = [str(n) for n in range(len(headings))], []

    def ragged(row: Any) -> str:
        if row.text.strip(f'{separator}" \t') and not row.text.startswith("#"):
            problems.append(row)
        skipped.append(row.number)
        return "skip"

    problems: list[Any] = []
    body = text[sum(map(len, top[: at + 1])) :].encode() + b"\n"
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
            f"{file}, line {at + 1 + problems[0].number}: {problems[0].actual_columns} cells where "
            f"the header on line {at + 1} has {len(headings)}; give every row the same number"
        )
    if (
        table.num_rows
        and table.columns[-1][-1].as_py().strip().count("\n") > 1
        and body.count(b'"') % 2
    ):
        raise UserError(f"{file}, line {at + 1 + table.num_rows}: a quotation mark is never closed")
    numbers = np.arange(1, table.num_rows + len(skipped) + 1)
    return _tidy(
        file, headings, table, at + 1 + np.delete(numbers, np.array(skipped, int) - 1), separator
    )


def _find_header(file: File, top: list[str], expected: set[str]) -> tuple[str, int, list[str]]:
    written = [line for line in top if line.strip()][-10:]
    separator = next(
        (s for s in "\t;|" if 2 * sum(s in line for line in written) > len(written)), ","
    )
    rows = [
        next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator), [])
        for line in top
    ]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    known = [sum(key_of(cell) in expected for cell in row) for row in rows]
    usual = Counter(len(row) for row, width in zip(rows, widths, strict=True) if width).most_common(
        1
    )
    if not usual:
        raise UserError(f"{file} is empty")
    if max(known):
        at = max(range(len(rows)), key=lambda n: (known[n], widths[n]))
    else:
        at = next(
            n
            for n, row in enumerate(rows)
            if len(row) >= usual[0][0] and 2 * widths[n] > max(widths)
        )
    if not any(re.search(r"[^\W\d]", cell) and not re.match(r"[-+.\d]", cell) for cell in rows[at]):
        raise UserError(f"{file}, line {at + 1}: expected a header that names each column")
    first, *others = (cell.strip() for cell in rows[at])
    return separator, at, [first or INDEX, *others]


def _tidy(file: File, headings: list[str], table: Any, lines: Integers, separator: str) -> Sheet:
    """Without empty rows, a row of units, and the header where files were joined end to end."""
    keep = np.zeros(table.num_rows, bool)
    for column in table.columns:
        if (rest := np.flatnonzero(~keep)).size:
            keep[rest] = np.asarray(pc.utf8_trim_whitespace(column.take(rest))) != ""
    named = [(h, c) for h, c in zip(headings, table.columns, strict=True) if h]
    keep &= ~np.asarray(pc.equal(named[0][1], named[0][0]))
    units = {h: unit[1] or unit[2] or "" for h, _ in named if (unit := UNIT.search(h))}
    if keep.sum() > 1:
        first, second = (
            {h: c[int(n)].as_py().strip() for h, c in named} for n in np.flatnonzero(keep)[:2]
        )
        digits = [
            sum(bool(re.match(r"[-+.]?\d(?!/min)", cell)) for cell in row.values())
            for row in (first, second)
        ]
        if digits[0] == 0 and 2 * digits[1] > len(named):
            units |= {heading: unit.strip("[]()") for heading, unit in first.items() if unit}
            keep[keep.argmax()] = False
    if twice := [h for h, count in Counter(h for h, _ in named).items() if count > 1]:
        raise UserError(f"{file} has two columns named {twice[0]!r}; rename one")
    mask = pa.array(keep)
    return Sheet(str(file), {h: c.filter(mask) for h, c in named}, lines[keep], units, separator)


def _read_parquet(file: File) -> Sheet:
    from pyarrow import parquet  # slow, and seldom needed

    try:
        table = parquet.ParquetFile(io.BytesIO(file.read_bytes())).read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{file} is not a whole Parquet file: {error}") from None
    names = [INDEX if name == "__index_level_0__" else name for name in table.column_names]
    return Sheet(
        str(file), dict(zip(names, table.columns, strict=True)), np.arange(1, len(table) + 1), {}
    )
