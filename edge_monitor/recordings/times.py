"""A table's column of times, in any of the usual spellings. An ambiguous one is refused."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.payloads.limits import PER_SECOND, likely_unit
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.sheet import Sheet, first_match

UNITS = {unit: 1 / count for unit, count in PER_SECOND.items()}
UNITS |= {"µs": 1e-6, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600}
DAY = 86_400
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
CLOCK_OR_DATE = r":|\d[-./ ]\w+[-./ ]\d|^[A-Za-z]+ \d"
# The groups a, b and c are the three parts of a date, in the order in which they are written.
WRITTEN = (
    r"^(?:[a-z]+day,? )?"
    r"(?:(?P<a>\d{1,4}|[a-z]{3,9})(?P<sep>[-./ ]) ?(?P<b>\d{1,2}|[a-z]{3,9}),?[-./ ] ?"
    r"(?P<c>\d{1,4})(?:,? +|t|$))?"
    r"(?:(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?)? ?"
    r"(?P<zone>z|utc|gmt|(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)?$"
)

# A "zoned" time is a date with its zone, and a "local" one is a date that is taken as UTC.
# An "elapsed" time is in seconds from an unknown moment, and a "counted" one is in no known unit.
TimeKind = Literal["zoned", "local", "elapsed", "counted"]
DATED: tuple[TimeKind, ...] = ("zoned", "local")


class Times(NamedTuple):
    seconds: Doubles  # An empty cell gives NaN.
    kind: TimeKind


def read_times(sheet: Sheet, heading: str, options: Options, date: str | None = None) -> Times:
    """`date` is the heading of a column that has the day by itself."""
    column = sheet.columns[heading]
    if pa.types.is_duration(column.type):
        return Times(_seconds(column), "elapsed")
    if pa.types.is_timestamp(column.type):
        times = Times(_seconds(column), "zoned" if column.type.tz else "local")
    elif pa.types.is_floating(column.type):
        times = _numbers(sheet, heading)
    else:
        times = _from_text(sheet, heading, options, date)
    if times.kind == "local" and options.timezone:
        return Times(_in_zone(sheet, times.seconds, options.timezone), "zoned")
    return times


def _from_text(sheet: Sheet, heading: str, options: Options, date: str | None) -> Times:
    texts = sheet.texts(heading)
    if first_match(texts, CLOCK_OR_DATE) is None:
        return _numbers(sheet, heading)
    if date and first_match(texts, r"^\d{1,2}:") is not None:
        texts = pc.binary_join_element_wise(sheet.texts(date), texts, " ")
    return _iso(texts) or _WrittenTimes(sheet, texts).read(options)


def _seconds(column: Any) -> Doubles:
    ticks: Doubles = np.asarray(column.cast(pa.int64()).cast(pa.float64(), safe=False))
    return ticks / PER_SECOND[str(column.type.unit)]


def _numbers(sheet: Sheet, heading: str) -> Times:
    values, _ = sheet.numbers(heading)
    if unit := likely_unit(np.nanmax(values, initial=0)):
        return Times(values / PER_SECOND[unit], "zoned")
    stated = sheet.units.get(heading) or re.split(r"[\W_]", heading)[-1]
    if seconds := UNITS.get(stated.lower()):
        return Times(values * seconds, "elapsed")
    return Times(values, "counted")


def _iso(texts: Any) -> Times | None:
    """Arrow reads ISO 8601 fifty times as fast as `_WrittenTimes` does. Other times give None."""
    kinds: dict[TimeKind, str | None] = {"zoned": "UTC", "local": None}
    for kind, zone in kinds.items():
        try:
            texts[:1].cast(pa.timestamp("ns", zone))  # The first row fails sooner than all.
            return Times(_seconds(texts.cast(pa.timestamp("ns", zone))), kind)
        except pa.ArrowInvalid:
            pass
    return None


class _WrittenTimes:
    """A column of texts, taken apart by the groups of `WRITTEN`. Results have a value per row."""

    def __init__(self, sheet: Sheet, texts: Any) -> None:
        self._sheet = sheet
        self._texts = texts
        self._filled = np.asarray(pc.not_equal(texts, ""))
        self._groups = pc.extract_regex(pc.utf8_lower(texts), WRITTEN)

    def read(self, options: Options) -> Times:
        self._refuse(self._groups.is_null(), "is not a time such as 2026-01-31 14:05:00")
        clock = self._seconds_of_day()
        if not self._has("a").any():  # There are no dates, so a fall of the clock is a midnight.
            midnights = np.cumsum(np.diff(clock, prepend=clock[:1]) < -DAY / 2)
            return Times(clock + DAY * midnights, "elapsed")
        local = DAY * self._days_since_1970(options) + clock
        if not self._has("zone").any():
            return Times(local, "local")
        self._refuse(~self._has("zone"), "has no time zone, where other rows have one")
        sign = np.where(self._has("hours", "-"), -1, 1)
        ahead_of_utc = 3600 * self._number("hours") + 60 * self._number("minutes") * sign
        return Times(local - ahead_of_utc, "zoned")

    def _seconds_of_day(self) -> Doubles:
        hour = self._number("hour")
        minute = self._number("minute")
        second = self._number("second")
        hour = np.where(self._has("half"), hour % 12 + 12 * self._has("half", "pm"), hour)
        # A time with no date may be a duration, and so have any number of hours.
        too_late = (hour > 24) & self._has("a")
        self._refuse(too_late | (minute > 59) | (second >= 61), "is no time of day")
        return np.where(self._filled, 3600 * hour + 60 * minute + second, np.nan)

    def _days_since_1970(self, options: Options) -> Integers:
        a = self._number_or_month("a")
        b = self._number_or_month("b")
        c = self._number("c")
        year_first = self._has("a", r"\d{4}")
        open_order = self._has("a", r"^\d\d?$") & self._has("b", r"\d")
        order = options.dates or self._order(open_order, a, b)
        month_first = self._has("a", "[a-z]") | (open_order & (order == "mdy"))

        year = np.where(year_first, a, np.where(c < 100, 2000 + c, c))
        month = np.where(month_first, a, b)
        day = np.where(year_first, c, np.where(month_first, b, a))
        first_of_month = ((year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
        dates = first_of_month.astype("datetime64[D]") + (day - 1).astype(int)
        outside_its_month = dates.astype("datetime64[M]") != first_of_month
        self._refuse((month < 1) | (month > 12) | outside_its_month, "is no date")
        days: Integers = dates.astype(int)
        return days

    def _order(self, open_order: Flags, a: Doubles, b: Doubles) -> Literal["dmy", "mdy"]:
        """Settles the rows that may begin with the day or the month, by any row that tells."""
        may_be_year = open_order & self._has("sep", "-") & ~self._has("c", r"\d{4}")
        self._refuse(
            may_be_year, "could begin with the year; write that in full, or pass --dates dmy or mdy"
        )
        # Points between the numbers mean that the day comes first, wherever they are used.
        if (open_order & ((a > 12) | self._has("sep", r"\."))).any():
            return "dmy"
        if (open_order & (b > 12)).any():
            return "mdy"
        self._refuse(
            open_order & (a != b), "could begin with the day or the month; pass --dates dmy or mdy"
        )
        return "dmy"  # Either order gives the same dates.

    def _text(self, group: str) -> Any:
        return pc.fill_null(pc.struct_field(self._groups, group), "")

    def _has(self, group: str, pattern: str = ".") -> Flags:
        return np.asarray(pc.match_substring_regex(self._text(group), pattern))

    def _number(self, group: str) -> Doubles:
        """A group that is empty or a word gives zero."""
        text = pc.replace_substring(self._text(group), ",", ".")
        digits = pc.replace_substring_regex(text, r"^[a-z+]*", "")
        numbers = pc.if_else(pc.equal(digits, ""), None, digits).cast("float64")
        values: Doubles = np.nan_to_num(np.asarray(numbers))
        return values

    def _number_or_month(self, group: str) -> Doubles:
        abbreviations = pc.utf8_slice_codeunits(self._text(group), 0, 3)
        month = pc.add(pc.index_in(abbreviations, pa.array(MONTHS)), 1)
        numbers: Doubles = self._number(group) + np.asarray(pc.fill_null(month, 0))
        return numbers

    def _refuse(self, rows: Any, why: str) -> None:
        rows = np.asarray(rows) & self._filled
        if rows.any():
            row = int(rows.argmax())
            raise UserError(f"{self._sheet.where(row)}: {self._texts[row].as_py()[:40]!r} {why}")


def _in_zone(sheet: Sheet, seconds: Doubles, zone: str) -> Doubles:
    whole: Integers = np.nan_to_num(seconds).astype(np.int64)
    local = pa.array(whole, pa.timestamp("s"))
    early, late = (
        _seconds(pc.assume_timezone(local, zone, ambiguous=side, nonexistent=side))
        for side in ("earliest", "latest")
    )
    if (early != late).any():
        raise UserError(
            f"{sheet.where(int((early != late).argmax()))}: that time falls in a change of the "
            f"clocks in {zone}; export the times in UTC"
        )
    return seconds + (early - whole)
