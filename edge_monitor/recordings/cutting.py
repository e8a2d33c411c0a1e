"""Cuts a table's signals into the even rows of a recording."""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.payloads.limits import PER_SECOND
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.signals import Series, Signals

MAX_SAMPLES = 2e9


class Cutter:
    """The first table settles each sensor's rate, which is never above the native one."""

    def __init__(self, machine: Machine, hold: float) -> None:
        self._machine, self._hold = machine, hold
        self._rates: dict[str, float] = {}

    def cut(self, signals: Signals) -> Recording:
        """Its starts are in the table's own time."""
        name, window = signals.sheet.name, self._machine.window
        series = {sensor: self._read(signals, sensor) for sensor in self._machine.sensors}
        marks = None if window.hop else signals.marks()
        if signals.kind == "counted":
            unit = self._unit(name, series)
            series = {sensor: s._replace(times=s.times * unit) for sensor, s in series.items()}
            marks = None if marks is None else marks * unit
        self._rates = self._rates or {s: self._rate(s, each) for s, each in series.items()}
        seconds, spans = self._row_seconds(), self._stretches(series)
        stretch, marked = None, True
        if marks is not None and len(marks):
            # One that the next mark or the end of the data cuts short is no cycle.
            ends = np.minimum(np.append(marks[1:], np.inf), spans[-1, 1])
            starts = marks[ends - marks > 0.9 * seconds]
        elif not window.hop and spans[-1, 1] - spans[0, 0] < 1.5 * seconds:
            starts = spans[:1, 0]
        else:
            lengths = (spans[:, 1] - spans[:, 0]) / seconds
            marked = bool(window.hop) or bool(np.allclose(lengths, lengths.round(), 0, 1e-3))
            counts = (lengths + 1e-3 if marked else np.ceil(lengths)).astype(int)
            starts = np.concatenate(
                [a + seconds * np.arange(n) for a, n in zip(spans[:, 0], counts, strict=True)]
            )
            stretch = np.repeat(np.arange(len(counts)), counts) if window.hop else None
        if len(starts) * seconds * sum(self._rates.values()) > MAX_SAMPLES:
            raise UserError(f"{name} spans over {MAX_SAMPLES:.0e} samples; export a shorter time")
        streams = {
            s: self._on_grid(each, starts, seconds, self._rates[s]) for s, each in series.items()
        }
        return Recording(seconds, streams, starts=starts, marked=marked, stretch=stretch)

    def _read(self, signals: Signals, sensor: str) -> Series:
        column = self._machine.sensors[sensor].column
        if not (name := signals.name_of(sensor, column)):
            raise UserError(
                f"{signals.sheet.name} has no {column or sensor}, which {self._machine.name} "
                f"needs; {suggest(column or sensor, [*signals.readers][:100])}"
            )
        return signals.readers[name]()

    def _unit(self, name: str, series: dict[str, Series]) -> float:
        """Of times that are bare numbers: whatever gives the fastest sensor its native rate."""
        fastest = min(series, key=lambda sensor: series[sensor].step)
        step, hz = series[fastest].step, self._machine.sensors[fastest].hz
        for unit in (*(1 / n for n in PER_SECOND.values()), 1 / hz):
            if 0.75 < step * unit * hz < 1.33:
                return unit
        if step != round(step):
            return 1.0
        raise UserError(
            f"{name}: the times go in steps of {step:g}, which fits {fastest}'s {hz:g} Hz in no "
            "unit; put the unit in their heading, as in 'time [ms]'"
        )

    def _rate(self, sensor: str, series: Series) -> float:
        native, seconds = self._machine.sensors[sensor].hz, self._machine.window.seconds
        if self._hold or len(series.times) < 2 or series.step * native < 1.33:
            return native
        return max(1, round(seconds / series.step)) / seconds

    def _row_seconds(self) -> float:
        """For sliding windows, as short as leaves each sensor a whole number of samples."""
        window = self._machine.window
        for seconds in sorted({1.0, window.hop or 1.0}) if window.hop else ():
            if seconds < window.seconds and all(
                math.isclose(seconds * hz, round(seconds * hz)) for hz in self._rates.values()
            ):
                return seconds
        return window.seconds

    def _stretches(self, series: dict[str, Series]) -> Doubles:
        """(stretch, start and end), between the pauses in which all sensors were silent."""
        step = 1 / max(self._rates.values())
        longest, spans = max(1.0, 3 * step, self._hold), list[tuple[float, float]]()
        for times, _ in series.values():
            gaps = np.flatnonzero(np.diff(times) > longest)
            spans += zip([*times[:1], *times[gaps + 1]], [*times[gaps], *times[-1:]], strict=True)
        if not spans:
            raise UserError("the recording has no samples of the machine's sensors")
        firsts, lasts = np.array(sorted(spans)).T
        lasts = np.maximum.accumulate(lasts)
        gaps = np.flatnonzero(firsts[1:] - lasts[:-1] > longest)
        return np.column_stack([firsts[[0, *gaps + 1]], lasts[[*gaps, -1]] + step])

    def _on_grid(self, series: Series, starts: Doubles, seconds: float, hz: float) -> Floats:
        points = max(1, round(seconds * hz))
        fine = 1 if self._hold else max(1, round(seconds / points / series.step))
        step, rows = seconds / points / fine, np.full((len(starts), points), np.nan, np.float32)
        at_once = 1_000_000 // (points * fine) + 1
        for first in range(0, len(starts) if len(series.times) else 0, at_once):
            slots = starts[first : first + at_once, None] + step * np.arange(points * fine)
            nearest = self._nearest(series.times, slots, step)
            taken = np.where(nearest < 0, np.nan, series.values[nearest])
            taken = taken.reshape(-1, points, fine)
            present = np.count_nonzero(~np.isnan(taken), 2)
            enough = np.where(present >= 0.75 * fine, present, np.nan)
            rows[first : first + at_once] = np.nansum(taken, 2) / enough
        return rows

    def _nearest(self, times: Doubles, slots: Doubles, step: float) -> Integers:
        """For each slot a sample, or -1."""
        before = np.searchsorted(times, slots + step / 2) - 1
        after = np.minimum(before + 1, len(times) - 1)
        recent = (before >= 0) & (slots - times[before] <= max(0.75 * step, self._hold))
        return np.where(
            recent, before, np.where(np.abs(times[after] - slots) < 0.75 * step, after, -1)
        )
