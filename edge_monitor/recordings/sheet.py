"""A table with named columns, and how its cells are read as text and as numbers."""

import contextlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.recordings.numbers import MINUS_SIGN, NO_VALUE

INDEX = "index"  # pandas leaves its index without a heading, and that is often the time.
UNIT = re.compile(r"\s*(?:\[(.*)\]|\((.*)\))\s*$")

FIRST_ROWS = 1000  # So many rows are enough to see how a table writes its numbers.
NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$"
# Only a decimal comma can be followed by other than three digits, or follow 0, 1234 or 1.234.
SHOWS_DECIMAL_COMMA = r"^[-+]?[\d.]*,(\d{1,2}|\d{4,})([eE].*)?$|^[-+]?(0|\d{4,}|\d+\.\d{3}),\d+$"
SHOWS_DECIMAL_POINT = r"^[-+]?(\d*\.\d+|[\d,]+,\d{3}[.,]\d+)$"
THOUSANDS_BY_POINTS = r"^[-+]?(\d{1,3}(\.\d{3})*|nan)$"


class NotNumeric(UserError):
    """A column holds something other than numbers."""


def key_of(name: str) -> str:
    """What is left of a name without its letter case, punctuation and unit."""
    return re.sub(r"[\W_]+", "", UNIT.sub("", name).casefold())


@dataclass
class Sheet:
    name: str
    columns: dict[str, Any]  # The Arrow array under each heading.
    lines: Integers  # Each row's line in the file.
    units: dict[str, str]
    separator: str = ""

    def find(self, *names: str) -> str | None:
        """The heading that means the first of these names that any does."""
        for name in names:
            if name in self.columns:
                return name
            matches = [heading for heading in self.columns if key_of(heading) == key_of(name)]
            if len(matches) > 1:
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
            raise NotNumeric(f"{self.name}: {heading} holds no numbers and no text") from None
        return pc.utf8_trim_whitespace(pc.fill_null(cells, ""))

    def numbers(self, heading: str, rows: Integers | None = None) -> tuple[Doubles, Flags]:
        """The values, NaN where there is none, and which cells were not empty."""
        column = self.columns[heading] if rows is None else self.columns[heading].take(rows)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = pc.utf8_trim_whitespace(column)
            filled = pc.fill_null(pc.not_equal(column, ""), False)
            values = None
            # Among decimal commas, 2.400 would pass for a plain number.
            if first_match(column[:FIRST_ROWS], r"\.\d{3}$") is None or not self._has_commas:
                with contextlib.suppress(pa.ArrowInvalid):
                    values = pc.if_else(filled, column, None).cast(pa.float64())
            if values is None:
                values = self._written(heading, column, rows)
        else:
            filled = column.is_valid()
            try:
                values = column.cast(pa.float64(), safe=False)
            except pa.ArrowException:
                raise NotNumeric(f"{self.name}: {heading} holds no numbers") from None
        return np.asarray(values), np.asarray(filled)

    def _written(self, heading: str, column: Any, rows: Integers | None) -> Any:
        """Reads numbers as people write them, with words, grouped digits or decimal commas."""
        cells = pc.utf8_lower(column)
        text = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE)), None, cells)
        for word, number in (("true", "1"), ("false", "0"), (MINUS_SIGN, "-")):
            text = pc.replace_substring(text, word, number)
        # Thousands may be set off by a space or an apostrophe, as in 1 500.
        text = pc.replace_substring_regex(text, r"(\d)[ '\x{a0}\x{202f}](\d{3})", r"\1\2")
        comma = first_match(text, r"\d,\d")
        only_groups = first_match(text, THOUSANDS_BY_POINTS, wanted=False) is None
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
            if self._decimal_comma:
                text = pc.replace_substring(text, ",", ".")
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            bad = first_match(text, NUMBER, wanted=False) or 0
            raise NotNumeric(
                f"{self.where(bad if rows is None else rows[bad])}: {column[bad].as_py()[:40]!r} "
                f"in {heading} is not a number; leave a missing sample empty or write NaN"
            ) from None

    @cached_property
    def _has_commas(self) -> bool:
        tops = (column[:FIRST_ROWS] for column in self.columns.values() if self.separator)
        return any(first_match(top, r"^\s*[-+]?[\d.]+,\d+\s*$") is not None for top in tops)

    @cached_property
    def _decimal_comma(self) -> bool | None:
        """Whether a comma marks decimals in this table, or None if no cell tells."""

        def anywhere(pattern: str) -> bool:
            return any(first_match(self.texts(c), pattern) is not None for c in self.columns)

        if anywhere(SHOWS_DECIMAL_COMMA):
            return True
        if anywhere(SHOWS_DECIMAL_POINT):
            return False
        return True if self.separator == ";" else None


def first_match(texts: Any, pattern: str, wanted: bool = True) -> int | None:
    """The first row that matches, or with `wanted` false the first that does not."""
    at: int = pc.index(pc.match_substring_regex(texts, pattern), wanted).as_py()
    return None if at < 0 else at
