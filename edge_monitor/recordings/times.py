"""A table's column of times, in any of the usual spellings. An ambiguous one is refused."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edge_monitor.base.arrays import Doubles, Integers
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
Kind = Literal["zoned", "local", "elapsed", "counted"]
DATED: tuple[Kind, ...] = ("zoned", "local")


class Times(NamedTuple):
    seconds: Doubles  # An empty cell gives NaN.
    kind: Kind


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
    return _iso(texts) or _written(sheet, texts, options)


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
    """Arrow reads ISO 8601 fifty times as fast as `_written` does. Other times give None."""
    kinds: dict[Kind, str | None] = {"zoned": "UTC", "local": None}
    for kind, zone in kinds.items():
        try:
            texts[:1].cast(pa.timestamp("ns", zone))  # The first row fails sooner than all.
            return Times(_seconds(texts.cast(pa.timestamp("ns", zone))), kind)
        except pa.ArrowInvalid:
            pass
    return None


def _written(sheet: Sheet, texts: Any, options: Options) -> Times:
    def refuse(rows: Any, why: str) -> None:
        rows = np.asarray(rows) & filled
        if rows.any():
            row = int(rows.argmax())
            raise UserError(f"{sheet.where(row)}: {texts[row].as_py()[:40]!r} {why}")

    def text(name: str) -> Any:
        return pc.fill_null(pc.struct_field(parts, name), "")

    def has(name: str, pattern: str = ".") -> Any:
        return np.asarray(pc.match_substring_regex(text(name), pattern))

    def number(name: str) -> Any:
        digits = pc.replace_substring_regex(
            pc.replace_substring(text(name), ",", "."), r"^[a-z+]*", ""
        )
        return np.nan_to_num(
            np.asarray(pc.if_else(pc.equal(digits, ""), None, digits).cast("float64"))
        )

    def month(name: str) -> Any:
        named = pc.index_in(pc.utf8_slice_codeunits(text(name), 0, 3), pa.array(MONTHS))
        return number(name) + 1 + np.asarray(pc.fill_null(named, -1))

    filled = np.asarray(pc.not_equal(texts, ""))
    parts = pc.extract_regex(pc.utf8_lower(texts), WRITTEN)
    refuse(parts.is_null(), "is not a time such as 2026-01-31 14:05:00")
    hour = np.where(has("half"), number("hour") % 12 + 12 * has("half", "pm"), number("hour"))
    refuse(
        (hour > 24) & has("a") | (number("minute") > 59) | (number("second") >= 61),
        "is no time of day",
    )
    clock = np.where(filled, 3600 * hour + 60 * number("minute") + number("second"), np.nan)
    if not has("a").any():
        midnights = np.cumsum(np.diff(clock, prepend=clock[:1]) < -DAY / 2)
        return Times(clock + DAY * midnights, "elapsed")

    a = month("a")
    b = month("b")
    c = number("c")
    year_first = has("a", r"\d{4}")
    either = has("a", r"^\d\d?$") & has("b", r"\d")  # These may begin with the day or the month.
    order = options.dates
    if not order:
        # Points between the numbers mean that the day comes first, wherever they are used.
        if (either & ((a > 12) | has("sep", r"\."))).any():
            order = "dmy"
        elif (either & (b > 12)).any():
            order = "mdy"
        short = either & has("sep", "-") & ~has("c", r"\d{4}")
        refuse(short, "could begin with the year; write that in full, or pass --dates dmy or mdy")
    if not order:
        refuse(either & (a != b), "could begin with the day or the month; pass --dates dmy or mdy")
    month_first = has("a", "[a-z]") | (either & (order == "mdy"))
    year = np.where(year_first, a, np.where(c < 100, 2000 + c, c))
    months = np.where(month_first, a, b)
    day = np.where(year_first, c, np.where(month_first, b, a))
    first = ((year - 1970) * 12 + months - 1).astype(int).astype("datetime64[M]")
    days = first.astype("datetime64[D]") + (day - 1).astype(int)
    refuse((months < 1) | (months > 12) | (days.astype("datetime64[M]") != first), "is no date")
    if has("zone").any():
        refuse(~has("zone"), "has no time zone, where other rows have one")
    ahead = 3600 * number("hours") + 60 * number("minutes") * np.where(has("hours", "-"), -1, 1)
    return Times(DAY * days.astype(int) + clock - ahead, "zoned" if has("zone").any() else "local")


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
