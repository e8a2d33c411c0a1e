"""A CSV, TSV or Parquet table with named columns, as people and their programs save it."""

import contextlib
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edge_monitor.arrays import Doubles, Flags, Integers
from edge_monitor.errors import UserError
from edge_monitor.recordings.archive import File

PREAMBLE = 60  # lines within which the header must be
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
INDEX = "index"  # pandas leaves its index without a heading, and that is often the time
UNIT = re.compile(r"\s*(?:\[(.*)\]|\((.*)\))\s*$")


def key_of(name: str) -> str:
    """What is left of a name without its letter case, punctuation and unit."""
    return re.sub(r"[\W_]+", "", UNIT.sub("", name).casefold())


@dataclass
class Sheet:
    name: str
    columns: dict[str, Any]  # Arrow arrays, by their headings
    lines: Integers  # of each row, in the file
    units: dict[str, str]
    separator: str = ""

    def find(self, *names: str) -> str | None:
        """The heading that means the first of these names that any does."""
        for name in names:
            if name in self.columns:
                return name
            if len(matches := [c for c in self.columns if key_of(c) == key_of(name)]) > 1:
                raise UserError(f"{self.name}: {matches[0]!r} and {matches[1]!r} are both {name}")
            if matches:
                return matches[0]
        return None

    def where(self, row: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def texts(self, heading: str) -> Any:
        try:
            cells = self.columns[heading].cast(pa.string())
        except pa.ArrowException:
            raise UserError(f"{self.name}: {heading} holds no numbers and no text") from None
        return pc.utf8_trim_whitespace(pc.fill_null(cells, ""))

    def numbers(self, heading: str, rows: Integers | None = None) -> tuple[Doubles, Flags]:
        """The values, NaN where there is none, and which cells were not empty."""
        column = self.columns[heading] if rows is None else self.columns[heading].take(rows)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.utf8_trim_whitespace(column)
            filled = pc.fill_null(pc.not_equal(column, ""), False)
            values = None
            # Among decimal commas, 2.400 would pass for a plain number.
            if first_match(column[:1000], r"\.\d{3}$") is None or not self._has_commas:
                with contextlib.suppress(pa.ArrowInvalid):
                    values = pc.if_else(filled, column, None).cast(pa.float64())
            values = self._written(heading, column, rows) if values is None else values
        else:
            filled = column.is_valid()
            try:
                values = column.cast(pa.float64(), safe=False)
            except pa.ArrowException:
                raise UserError(f"{self.name}: {heading} holds no numbers") from None
        return np.asarray(values), np.asarray(filled)

    def _written(self, heading: str, column: Any, rows: Integers | None) -> Any:
        cells = pc.utf8_lower(column)
        text = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
        for word, number in (("true", "1"), ("false", "0"), ("\u2212", "-")):
            text = pc.replace_substring(text, word, number)
        text = pc.replace_substring_regex(text, r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")  # 1 500
        comma = first_match(text, r"\d,\d")
        only_groups = first_match(text, r"^[-+]?(\d{1,3}(\.\d{3})*|nan)$", False) is None
        if comma is not None or (only_groups and self._has_commas and self._decimal_comma):
            if comma is not None and self._decimal_comma is None:
                raise UserError(
                    f"{self.where(comma if rows is None else rows[comma])}: the comma in "
                    f"{cells[comma].as_py()!r} could mark decimals or thousands; save with "
                    "decimal points and no thousands separator"
                )
            thousands = "." if self._decimal_comma else ","
            grouped = rf"^[-+]?\d{{1,3}}(\{thousands}\d{{3}})+([.,]\d*)?$"
            plain = pc.replace_substring(text, thousands, "")
            text = pc.if_else(pc.match_substring_regex(text, grouped), plain, text)
            text = pc.replace_substring(text, ",", ".") if self._decimal_comma else text
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            number = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"
            bad = first_match(text, number, False) or 0
            raise UserError(
                f"{self.where(bad if rows is None else rows[bad])}: {cells[bad].as_py()[:40]!r} "
                f"in {heading} is not a number; leave a missing sample empty or write NaN"
            ) from None

    @cached_property
    def _has_commas(self) -> bool:
        tops = (column[:1000] for column in self.columns.values() if self.separator)
        return any(first_match(top, r"^\s*[-+]?[\d.]+,\d+\s*$") is not None for top in tops)

    @cached_property
    def _decimal_comma(self) -> bool | None:
        """None if the table does not tell."""

        def anywhere(pattern: str) -> bool:
            return any(first_match(self.texts(c), pattern) is not None for c in self.columns)

        if anywhere(r"^[-+]?[\d.]*,(\d{1,2}|\d{4,})([eE].*)?$|^[-+]?(0|\d{4,}|\d+\.\d{3}),\d+$"):
            return True
        if anywhere(r"^[-+]?(\d*\.\d+|[\d,]+,\d{3}[.,]\d+)$"):
            return False
        return True if self.separator == ";" else None


def first_match(texts: Any, pattern: str, wanted: bool = True) -> int | None:
    at: int = pc.index(pc.match_substring_regex(texts, pattern), wanted).as_py()
    return None if at < 0 else at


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
