"""Cuts a table's signals into the even rows of a recording, and keeps what lies between them."""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.payloads.limits import PER_SECOND
from edge_monitor.recordings.layout import (
    Leftover,
    RowLayout,
    Stretches,
    cycle_starts,
    find_leftovers,
    join_over_holes,
    lay_out_marked,
    lay_out_slices,
    lay_out_unmarked,
)
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import Piece, Recording
from edge_monitor.recordings.resample import resample
from edge_monitor.recordings.signals import Series, Signals
from edge_monitor.windows.grid import slow_hold
from edge_monitor.windows.timeline import REACH

MAX_SAMPLES = 2e9
# Samples are taken to be at the native rate if their spacing is within these multiples of its own.
MIN_NATIVE_SPACING = 0.75
MAX_NATIVE_SPACING = 1.33
# Without marks, a silence of all sensors is a pause if it lasts longer than either of these.
PAUSE_SECONDS = 1.0
PAUSE_SHARE = 0.25  # This is a share of a window.
MIN_PAUSE_SAMPLES = 3  # No silence counts that is shorter than this.

SensorSeries = dict[str, Series]


class TableCutter:
    """The first table settles each sensor's rate, which is never above the native one."""

    def __init__(self, machine: Machine, options: Options) -> None:
        self._machine = machine
        self._hold = options.hold
        self._every_sample = options.every_sample
        self._rates: dict[str, float] = {}
        self._slow_holds: dict[str, float] = {}
        self._step = math.inf  # The fastest sensor's samples are so many seconds apart.
        self._found: set[str] = set()  # These sensors were in some table.

    def cut(
        self, signals: Signals, is_one_cycle: bool = False, found: Doubles | None = None
    ) -> Recording:
        """The recording's starts are in the table's own time.

        `is_one_cycle` says that a table with no marks holds one cycle, even if it is long.
        `found` are starts in seconds, which stand in for marks.
        """
        name = signals.sheet.name
        window = self._machine.window
        series, marks = self._read_in_seconds(signals)
        marks = marks if found is None else found
        if not self._rates:
            self._settle_rates(series)
        seconds = self._row_seconds()
        stretches = self._stretches(series, self._pause())

        warnings = []
        if window.hop:
            lengths = stretches.ends - stretches.starts + self._step / 2
            if too_short := np.count_nonzero(lengths < window.seconds):
                warnings.append(
                    f"{name}: {too_short} of {len(lengths)} unbroken stretches are shorter than "
                    f"a window of {window.seconds:g} s"
                )
            fills_a_row = lengths >= seconds
            stretches = Stretches(stretches.starts[fills_a_row], stretches.ends[fills_a_row])
            layout = lay_out_slices(stretches, seconds)
        elif len(starts := cycle_starts(stretches, marks, seconds, is_one_cycle)):
            stretches = join_over_holes(self._stretches(series, 0), starts, seconds)
            layout = lay_out_marked(stretches, starts, seconds, held=bool(self._hold))
        else:
            layout = lay_out_unmarked(stretches, seconds)
        leftovers = find_leftovers(layout, stretches, longest=seconds, shortest=self._step / 2)
        self._check_size(name, len(layout.starts) * seconds, leftovers)

        streams = {
            sensor: self._rows(sensor, each, layout.starts, seconds)
            for sensor, each in series.items()
        }
        return Recording(
            seconds,
            streams,
            starts=layout.starts,
            marked=layout.marked,
            stretch=layout.stretch,
            lasted=layout.lasted,
            outside=self._outside(series, layout, leftovers, seconds),
            holds=self._slow_holds,
            warnings=tuple(warnings),
        )

    def _settle_rates(self, series: SensorSeries) -> None:
        self._rates = {sensor: self._rate(sensor, each) for sensor, each in series.items()}
        self._slow_holds = self._holds_of_slow_sensors(series)
        present = [self._rates[sensor] for sensor, each in series.items() if len(each.times)]
        self._step = 1 / max(present or self._rates.values())

    def _rows(self, sensor: str, series: Series, starts: Doubles, seconds: float) -> Floats:
        points = max(1, round(seconds * self._rates[sensor]))
        offsets = seconds / points * np.arange(points, dtype=np.float64)
        hold = max(self._hold, self._slow_holds.get(sensor, 0.0))
        return resample(series, starts, offsets, points / seconds, hold)

    def _read_in_seconds(self, signals: Signals) -> tuple[SensorSeries, Doubles | None]:
        """Each sensor's series, and the marks."""
        series = {sensor: self._read(signals, sensor) for sensor in self._machine.sensors}
        marks = None if self._machine.window.hop else signals.marks()
        if signals.kind != "counted":
            return series, marks
        unit = self._unit(signals.sheet.name, series)
        series = {sensor: Series(each.times * unit, each.values) for sensor, each in series.items()}
        return series, None if marks is None else marks * unit

    def _read(self, signals: Signals, sensor: str) -> Series:
        column = self._machine.sensors[sensor].column
        if name := signals.name_of(sensor, column):
            self._found.add(sensor)
            return signals.readers[name]()
        # A sensor may be absent from a later file, or have no row in a long table. Otherwise, its
        # name is more likely to be wrong.
        if sensor in self._found or (signals.is_long and self._finds_any(signals)):
            return Series(np.empty(0), np.empty(0, np.float32))
        raise UserError(
            f"{signals.sheet.name} has no {column or sensor}, which {self._machine.name} "
            f"needs; {suggest(column or sensor, [*signals.readers][:100])}"
        )

    def _finds_any(self, signals: Signals) -> bool:
        sensors = self._machine.sensors.items()
        return any(signals.name_of(name, sensor.column) for name, sensor in sensors)

    def _unit(self, name: str, series: SensorSeries) -> float:
        """Bare numbers are times in whichever unit gives the fastest sensor its native rate."""
        fastest = min(series, key=lambda sensor: series[sensor].step)
        step = series[fastest].step
        hz = self._machine.sensors[fastest].hz
        for per_second in (*PER_SECOND.values(), hz):
            if MIN_NATIVE_SPACING < step / per_second * hz < MAX_NATIVE_SPACING:
                return 1 / per_second
        if step != round(step):
            return 1.0
        raise UserError(
            f"{name}: the times go in steps of {step:g}, which fits {fastest}'s {hz:g} Hz in no "
            "unit; put the unit in their heading, as in 'time [ms]'"
        )

    def _rate(self, sensor: str, series: Series) -> float:
        native = self._machine.sensors[sensor].hz
        if self._hold or len(series.times) < 2 or series.step * native < MAX_NATIVE_SPACING:
            return native
        seconds = self._machine.window.seconds
        hz = native if series.ticks_at(native) else 1 / series.step
        return max(1, round(seconds * hz)) / seconds

    def _holds_of_slow_sensors(self, series: SensorSeries) -> dict[str, float]:
        holds = {}
        for sensor, each in series.items():
            period = 1 / self._machine.sensors[sensor].hz
            if len(each.times) > 1 and not self._hold:
                period = max(period, each.step)
            holds[sensor] = slow_hold(period, self._machine.window.seconds)
        return {sensor: hold for sensor, hold in holds.items() if hold}

    def _pause(self) -> float:
        """A sliding window bridges a longer silence, as long as the daemon takes it for no jump."""
        window = self._machine.window
        share = PAUSE_SHARE * window.seconds
        return max(PAUSE_SECONDS, min(share, REACH)) if window.hop else min(PAUSE_SECONDS, share)

    def _row_seconds(self) -> float:
        """A row for sliding windows is as short as leaves each sensor a whole number of samples."""
        window = self._machine.window
        if not window.hop:
            return window.seconds
        for seconds in sorted({1.0, window.hop}):
            counts = [seconds * hz for hz in self._rates.values()]
            if seconds < window.seconds and all(math.isclose(n, round(n)) for n in counts):
                return seconds
        return window.seconds

    def _stretches(self, series: SensorSeries, pause: float) -> Stretches:
        pause = max(pause, MIN_PAUSE_SAMPLES * self._step, self._hold)
        # A slow sensor cannot show a pause, since it is silent for most of the time.
        telling = [
            each.times
            for sensor, each in series.items()
            if len(each.times) and sensor not in self._slow_holds
        ]
        if not telling:
            telling = [each.times for each in series.values() if len(each.times)]
            pause = max(pause, min(self._slow_holds.values(), default=0))
        # Each sensor's own unbroken spans are found first, and then merged with the others'.
        spans = []
        for times in telling:
            gaps = np.flatnonzero(np.diff(times) > pause)
            spans.append([times[np.append(0, gaps + 1)], times[np.append(gaps, -1)]])
        if not spans:
            raise UserError("the recording has no samples of the machine's sensors")
        all_spans = np.concatenate(spans, axis=1)
        firsts, lasts = all_spans[:, np.argsort(all_spans[0])]
        lasts = np.maximum.accumulate(lasts)
        gaps = np.flatnonzero(firsts[1:] - lasts[:-1] > pause)
        return Stretches(firsts[[0, *gaps + 1]], lasts[[*gaps, -1]] + self._step)

    def _check_size(self, name: str, seconds: float, leftovers: list[Leftover]) -> None:
        seconds += sum(leftover.seconds for leftover in leftovers if self._is_read(leftover))
        if seconds * sum(self._rates.values()) > MAX_SAMPLES:
            raise UserError(f"{name} spans over {MAX_SAMPLES:.0e} samples; export a shorter time")

    def _is_read(self, leftover: Leftover) -> bool:
        return self._every_sample or (leftover.in_cycle and not self._machine.window.hop)

    def _outside(
        self, series: SensorSeries, layout: RowLayout, leftovers: list[Leftover], row_seconds: float
    ) -> list[list[Piece]]:
        streams: list[dict[str, Floats]] = [{} for _ in leftovers]
        read = [number for number, leftover in enumerate(leftovers) if self._is_read(leftover)]
        starts = np.array([leftovers[number].start for number in read])
        for sensor, each in series.items():
            rows = self._rows(sensor, each, starts, row_seconds)
            for number, row in zip(read, rows, strict=True):
                points = round(leftovers[number].seconds / row_seconds * len(row))
                streams[number][sensor] = row[:points].copy()  # A view would keep the whole row.
        outside: list[list[Piece]] = [[] for _ in layout.starts]
        for leftover, stream in zip(leftovers, streams, strict=True):
            offset = float(leftover.start - layout.starts[leftover.row])
            outside[leftover.row].append(
                Piece(offset, leftover.seconds, stream, in_cycle=leftover.in_cycle and bool(stream))
            )
        return outside
