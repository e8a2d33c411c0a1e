"""Times the cycles to the sample, if their movements keep their distance from one another.

A fault may delay a movement, and a start that followed it would hide the fault. So each movement
is timed by itself, and the start goes by most of them, or by a clock that they keep to.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.training.starts.movements import Movement
from edge_monitor.training.starts.outline import MAIN_WEIGHT, Signal, Timeline

# These are in points of the outline.
SAME_DISTANCE = 1.5
REACH = 3  # A movement is looked for this far from where it seemed to be.
MAX_MOVEMENT = 20  # No more of a movement than this is compared.
MAX_DELAY = 6  # A first movement that is further from the others belongs to another recipe.
MIN_SHARE_FIXED = 0.8
SPREAD_DEVIATIONS = 3
MIN_CLOCK_CYCLES = 8
MIN_SHARE_ON_CLOCK = 0.95
MIN_SHARE_ON_TIME = 0.25
MIN_MOVING = 0.35  # A cycle moves some sensor by this share of what is usual.
TIMING_WEIGHT = 0.25  # The fastest of the sensors with this weight tell the time.
USUAL_OF = 200  # A movement's usual shape is the median of this many.
SAMPLES_AT_ONCE = 1_000_000


def exact_begins(
    movements: list[Movement], signals: list[Signal], timeline: Timeline
) -> Doubles | None:
    """When the first movement was due in each cycle, or None if the cycles vary.

    The movements are in the order of the cycle, and a round is one cycle.
    """
    rough = movements[0].begins
    is_fixed = np.array([_is_constant(each.begins - rough) for each in movements])
    if is_fixed.mean() <= 0.5 and not _is_constant(np.diff(rough)):
        return None
    main = [signal for signal in signals if signal.weight >= TIMING_WEIGHT]
    hz = max(timeline.rates[signal.sensor] for signal in main)
    main = [signal for signal in main if timeline.rates[signal.sensor] == hz]
    samples = _Samples(timeline, main, hz)

    # From here on, each movement's times are in samples, and stand for the first movement's.
    seen = np.isfinite(rough)
    rough = rough[seen]
    stretch = timeline.stretch_at(rough + REACH)
    rough_samples = samples.index(rough, stretch)
    times = np.array([samples.time(each)[seen] for each in movements])
    reference = times[is_fixed][np.isfinite(times[is_fixed]).sum(axis=1).argmax()]
    reference = reference - np.round(_median(reference - rough_samples))
    times -= np.round([[_median(each - reference)] for each in times])
    # A fault makes a movement later, so of two middle ones the earlier is taken.
    middle = (np.isfinite(times[is_fixed]).sum(axis=0) - 1).clip(0) // 2
    agreed = np.sort(times[is_fixed], axis=0)[middle, np.arange(len(rough))]
    reach = MAX_DELAY * samples.per_point
    agreed = np.where(np.abs(agreed - rough_samples) <= reach, agreed, rough_samples)

    begins = []
    for own in np.split(np.arange(len(rough)), np.flatnonzero(np.diff(stretch)) + 1):
        clocks = (_clock(each[own], times[:, own], reach) for each in (agreed, *times))
        clock = next((each for each in clocks if each), None)
        due = clock.ticks(agreed[own], reach) if clock else agreed[own]
        number = np.full(len(due), stretch[own[0]])
        points = timeline.to_points((due - samples.firsts[number]) / hz, number)
        begins.append(points[_moves_after(points, signals, timeline.cycle)] if clock else points)
    return np.concatenate(begins)


def _median(values: Doubles) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def _spread(values: Doubles) -> float:
    """Nearly all errors are within this, if the values are differences of two errors."""
    return SPREAD_DEVIATIONS * float(np.nan_to_num(_median(np.abs(values - _median(values)))))


def _is_constant(values: Doubles) -> bool:
    off = np.abs(values[np.isfinite(values)] - _median(values))
    return len(off) > 0 and bool(np.mean(off <= SAME_DISTANCE) >= MIN_SHARE_FIXED)


def _moves_after(points: Doubles, signals: list[Signal], cycle: int) -> Flags:
    """A clock goes on while the machine rests."""
    moves = np.zeros(len(points), bool)
    places = (points.astype(int)[:, None] + np.arange(cycle)).clip(0, len(signals[0].values) - 1)
    for signal in signals:
        if signal.weight >= MAIN_WEIGHT:
            deviations = signal.values[places].std(axis=1)
            moves |= deviations > MIN_MOVING * np.median(deviations)
    return moves


class _Clock(NamedTuple):
    origin: float
    period: float

    def ticks(self, times: Doubles, reach: float) -> Doubles:
        """All of them from the first time to the last, so also those of cycles that were missed."""
        first = np.ceil((times[0] - reach - self.origin) / self.period)
        last = np.floor((times[-1] + reach - self.origin) / self.period)
        ticks: Doubles = np.round(self.origin + self.period * np.arange(first, last + 1))
        return ticks


def _clock(times: Doubles, by_movement: Doubles, reach: float) -> _Clock | None:
    """Nearly all times must be within their error of it, or else be late through a fault.

    A cycle that is late as a whole, with its movements as far apart as ever, has no fault.
    """
    known = np.isfinite(times)
    times = times[known]
    if len(times) < MIN_CLOCK_CYCLES:
        return None
    by_movement = by_movement[:, known]
    intervals = np.diff(times)
    # A gentle edge cannot be timed to the sample. That shows in its distance from the others.
    distances = [_spread(np.diff(each - by_movement[0])) for each in by_movement[1:]]
    error = max(1.0, min(_spread(intervals), min(distances, default=0)))
    is_usual = np.abs(intervals - np.quantile(intervals, 0.5, method="lower")) <= 2 * error
    measured = float(intervals[is_usual].mean())
    if measured <= 2 * reach:
        return None
    anchor = times[is_usual.argmax()]
    for period in (round(measured), measured):
        off = (times - anchor + period / 2) % period - period / 2
        earliest = np.quantile(off, 1 - MIN_SHARE_ON_CLOCK, method="higher")
        shift = float(np.median(off[np.abs(off - earliest) <= 2 * error]))
        on_time = np.abs(off - shift) <= error
        late = (off > shift + error) & (off < shift + reach)
        on_clock = on_time | (late & _is_deformed(by_movement, late, on_time))
        if on_time.mean() >= MIN_SHARE_ON_TIME and on_clock.mean() >= MIN_SHARE_ON_CLOCK:
            return _Clock(anchor + shift, period)
    return None


def _is_deformed(by_movement: Doubles, late: Flags, on_time: Flags) -> bool:
    """A cycle with a single movement cannot show it, and is given the benefit of the doubt."""
    distances = by_movement[1:] - by_movement[0]
    changes = [abs(_median(each[late]) - _median(each[on_time])) for each in distances]
    return not changes or any(change > 1 for change in changes)


class _Samples:
    """The stretches of some sensors end to end, at their own rate."""

    def __init__(self, timeline: Timeline, signals: list[Signal], hz: float) -> None:
        sensors = [signal.sensor for signal in signals]
        self._timeline = timeline
        self._hz = hz
        self.per_point = hz * timeline.seconds / timeline.cycle
        self._streams = [
            np.concatenate([stretch.streams[sensor] for stretch in timeline.stretches])
            for sensor in sensors
        ]
        self._scales = [signal.swing for signal in signals]
        self._counts = np.array([len(each.streams[sensors[0]]) for each in timeline.stretches])
        self.firsts = np.cumsum(self._counts) - self._counts

    def index(self, points: Doubles, stretch: Integers) -> Doubles:
        seconds = self._timeline.to_seconds(points, stretch)
        index: Doubles = self.firsts[stretch] + np.round(seconds * self._hz)
        return index

    def time(self, movement: Movement) -> Doubles:
        """For each round, the sample at which the movement is most like its usual self."""
        reach = int(np.ceil(REACH * self.per_point))
        length = int(np.ceil(min(movement.length, MAX_MOVEMENT) * self.per_point)) + reach
        stretch = self._timeline.stretch_at(np.nan_to_num(movement.begins))
        rough = self.index(movement.begins, stretch) - reach // 2
        within = rough - self.firsts[stretch]
        inside = (within >= reach) & (within + length + reach <= self._counts[stretch])
        times = np.full(len(rough), np.nan)
        if not inside.any():
            return times
        firsts = rough[inside].astype(int)
        few = firsts[:: len(firsts) // USUAL_OF + 1]
        usual = np.median(self._windows(few, length), axis=1)
        usual = np.median(self._windows(few + self._lags(few, usual, reach), length), axis=1)
        batches = np.array_split(firsts, len(firsts) * length // SAMPLES_AT_ONCE + 1)
        times[inside] = firsts + np.concatenate([self._lags(b, usual, reach) for b in batches])
        return times

    def _windows(self, firsts: Integers, length: int) -> Doubles:
        """Its axes are the sensor, the window and the sample. Each window has a mean of zero."""
        index = firsts[:, None] + np.arange(length)
        parts: list[Floats] = [stream[index] for stream in self._streams]
        windows = np.array(parts, float) / np.array(self._scales)[:, None, None]
        present = np.isfinite(windows)
        means = np.nansum(windows, axis=2) / present.sum(axis=2).clip(1)
        return np.where(present, windows - means[:, :, None], 0)

    def _lags(self, firsts: Integers, usual: Doubles, reach: int) -> Integers:
        """Where the correlation with the usual shape is greatest."""
        length = usual.shape[1]
        size = length + 2 * reach
        windows = self._windows(firsts - reach, size)
        shape = np.fft.rfft(usual - usual.mean(axis=1, keepdims=True), size).conj()
        products = np.fft.irfft((np.fft.rfft(windows) * shape[:, None]).sum(axis=0), size)

        def sums(values: Doubles) -> Doubles:
            running = np.pad(np.cumsum(values, axis=2), [(0, 0), (0, 0), (1, 0)])
            return running[:, :, length:] - running[:, :, :-length]

        spread = (sums(windows**2) - sums(windows) ** 2 / length).sum(axis=0)
        likeness = products[:, : 2 * reach + 1] / np.sqrt(spread.clip(1e-9))
        lags: Integers = likeness.argmax(axis=1) - reach
        return lags
