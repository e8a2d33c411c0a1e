"""A table as each signal's samples with their times, whether it is wide or long."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import MARK, Machine
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.names import as_shown
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.sheet import INDEX, Sheet, first_match, key_of
from edge_monitor.recordings.sheet_files import read_sheet
from edge_monitor.recordings.times import UNITS, TimeKind, Times, read_times

TIME = ["time", "timestamp", "datetime", "t", "ts", "zeit", "zeitstempel", "date", "datum"]
TIME += [f"{word}_{unit}" for word in ("time", "timestamp") for unit in (*UNITS, "utc")]
NAME = ["sensor", "tag", "tagname", "name", "variable", "signal", "channel", "point", "field"]
VALUE = ["value", "val", "v", "wert"]
GOOD = r"^(good.*|ok|true|192(\.0)?|)$"
BAD = r"(?i)^bad"

STEPS_AVERAGED = 16
STEPS_TRIED = 10_000
# A spacing is a pause if it is this many times one that this share of them stay under.
PAUSE_STEPS = 5
LONG_STEP_QUANTILE = 0.8
SAME_STEP = 0.005  # Spacings that differ by less than this share are those of one clock.
# Loggers repeat a timestamp now and then. More repeats than both of these mean coarse times.
MAX_REPEATS = 3
MAX_REPEATED_SHARE = 0.1
MAX_CLASHES_IN_A_ROW = 10  # More successive times with two values mean a clock that was set back.


class Series(NamedTuple):
    times: Doubles  # They rise.
    values: Floats

    @property
    def step(self) -> float:
        """The usual time between samples, over several so that rounding and jitter even out."""
        if len(self.times) < 2:
            return np.inf
        spacings = self._spacings()
        # Between short cycles there are many pauses, which say nothing of the rate.
        counted = spacings <= PAUSE_STEPS * np.quantile(spacings, LONG_STEP_QUANTILE)
        counts = counted.sum(axis=1)
        sums = spacings.sum(axis=1, where=counted)
        return float(np.median(sums[counts > 0] / counts[counts > 0]))

    def ticks_at(self, hz: float) -> bool:
        """Whether most samples follow the last at just that rate, however many are skipped."""
        return bool((np.abs(self._spacings() * hz - 1) < SAME_STEP).mean() > 0.5)

    def _spacings(self) -> Doubles:
        """Rows of successive spacings, from all over the series."""
        apart = min(max(1, len(self.times) // 5), STEPS_AVERAGED)
        firsts = np.arange(0, len(self.times) - apart, len(self.times) // STEPS_TRIED + 1)
        spacings: Doubles = np.diff(self.times[firsts[:, None] + np.arange(apart + 1)], axis=1)
        return spacings


@dataclass
class Signals:
    sheet: Sheet
    kind: TimeKind
    # A signal is read only when it is called for, by its name in the file: few may be wanted.
    readers: dict[str, Callable[[], Series]]
    is_long: bool = False

    def name_of(self, sensor: str, column: str = "") -> str | None:
        wanted = column or sensor
        if wanted in self.readers:
            return wanted
        matches = [name for name in self.readers if key_of(name) == key_of(wanted)]
        if len(matches) > 1:
            raise UserError(
                f"{self.sheet.name}: both {matches[0]!r} and {matches[1]!r} could be {sensor}; "
                "give it a `column` in the machine description"
            )
        return matches[0] if matches else None

    def marks(self) -> Doubles | None:
        """Where the cycle column is filled in after a gap, or changes to anything but zero."""
        if not (name := self.name_of(MARK)):
            return None
        times, values = self.readers[name]()
        changed = np.diff(values, prepend=np.nan) != 0
        if (values == values[:1]).all() and len(times) < len(self.sheet.lines) / 2:
            changed[:] = True
        is_flag = np.isin(values, (0, 1)).all()
        starts: Doubles = times[changed & ~np.isnan(values) & ((values != 0) | ~is_flag)]
        return starts


def read_signals(file: File, machine: Machine | None, options: Options) -> Signals:
    sensors = []
    if machine:
        sensors = [sensor.column or name for name, sensor in machine.sensors.items()]
    sheet = read_sheet(file, [*TIME, *NAME, *VALUE, *sensors], may_have_units=True)
    if not len(sheet.lines):
        raise UserError(f"{file} has no rows below its header")
    time = _time_heading(sheet, sensors)
    date = sheet.find("date", "datum")
    if time:
        times = read_times(sheet, time, options, date if date != time else None)
        timed = np.isfinite(times.seconds)
        if not timed.all():
            raise UserError(f"{sheet.where(int(timed.argmin()))}: the row has no time")
    else:
        times = Times(np.arange(len(sheet.lines), dtype=float), "counted")
    read = partial(_series, sheet, times.seconds)
    tag = sheet.find(*NAME)
    value = sheet.find(*VALUE)
    if not (time and tag and value):  # It is a wide table.
        headings = [heading for heading in sheet.columns if heading not in (time, date, INDEX)]
        return Signals(sheet, times.kind, {h: partial(read, h, h, None) for h in headings})
    rows_by_tag = _rows_by_tag(sheet, tag)
    readers: dict[str, Callable[[], Series]] = {
        name: partial(read, name, value, rows) for name, rows in rows_by_tag.items()
    }
    return Signals(sheet, times.kind, readers, is_long=True)


def _rows_by_tag(sheet: Sheet, heading: str) -> dict[str, Integers]:
    """Tags that differ only in ways that cannot be seen are one, under the first spelling."""
    tags = sheet.texts(heading).combine_chunks().dictionary_encode()
    order = np.argsort(np.asarray(tags.indices), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(tags.indices))[:-1])
    first_spellings: dict[str, str] = {}
    rows: dict[str, Integers] = {}
    for spelling, group in zip(tags.dictionary.to_pylist(), groups, strict=True):
        name = first_spellings.setdefault(as_shown(spelling), spelling)
        rows[name] = np.union1d(rows[name], group) if name in rows else group
    return rows


def _time_heading(sheet: Sheet, sensors: list[str]) -> str | None:
    for name in TIME:
        heading = sheet.find(name)
        # A column T is more likely a temperature than the time.
        if heading and heading not in sensors and heading != "T":
            return heading
    first = next(iter(sheet.columns))
    if first_match(sheet.texts(first)[:1], r"\d:\d\d") is not None:
        return first
    return sheet.find(INDEX)


def _series(sheet: Sheet, clock: Doubles, name: str, heading: str, rows: Integers | None) -> Series:
    """Reads a whole column of a wide table, or the given rows of a long one."""
    values, filled = sheet.numbers(heading, rows)
    if rows is None:
        # A slow sensor may be padded with NaN, which then says no more than an empty cell.
        if np.isnan(values[filled]).sum() > filled.sum() / 3:
            filled = filled & ~np.isnan(values)
    elif quality := sheet.find("quality", "status"):
        cells = pc.utf8_trim_whitespace(sheet.columns[quality].take(rows).cast(pa.string()))
        good = np.asarray(
            pc.fill_null(pc.match_substring_regex(cells, GOOD, ignore_case=True), True)
        )
        if not good.any() and first_match(cells, BAD) is None:
            raise UserError(
                f"{sheet.where(rows[0])}: no sample of {name} has a good {quality}; "
                f"if {cells[0].as_py()[:40]!r} means good, write Good or remove that column"
            )
        values = np.where(good, values, np.nan)
        filled = np.ones_like(filled)
    chosen = np.flatnonzero(filled) if rows is None else rows[filled]
    times = clock[chosen]
    with np.errstate(over="ignore"):
        samples = values[filled].astype(np.float32)
    samples[np.isinf(samples)] = np.nan
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        times = times[order]
        samples = samples[order]
        chosen = chosen[order]
    again = np.append(False, times[1:] == times[:-1])
    if again.any():
        clash = again & (np.abs(np.diff(samples, prepend=samples[:1])) > 0)
        if not _are_few(again, clash):
            raise UserError(
                f"{sheet.where(chosen[clash.argmax()])}: {name} has another value at this same "
                "time; the times are too coarse for its rate, or the clock was set back"
            )
        is_last = np.append(~again[1:], True)  # The last value at a time wins, as in the daemon.
        return Series(times[is_last], samples[is_last])
    return Series(times, samples)


def _are_few(again: Flags, clash: Flags) -> bool:
    """`again` tells the samples that repeat a time, and `clash` those with another value too."""
    if not clash.any():
        return True
    if np.count_nonzero(again) > max(MAX_REPEATS, MAX_REPEATED_SHARE * len(again)):
        return False
    clashing_times = np.unique(np.cumsum(~again)[clash])
    apart: Integers = clashing_times[MAX_CLASHES_IN_A_ROW:] - clashing_times[:-MAX_CLASHES_IN_A_ROW]
    return not (apart == MAX_CLASHES_IN_A_ROW).any()
