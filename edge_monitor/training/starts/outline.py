"""A recording's stretches end to end, in a form that hides levels, drift and the length of rests.

Times in this package are in points of the outline, counted through all the stretches.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.kernel import kernel
from edge_monitor.recordings.unmarked import POINTS, Stretch, pooled

MIN_SAMPLES = 4  # A sensor needs this many in a cycle to show anything of it.
# A sensor's swing is its range within this many cycles, while the machine runs.
SWING_CYCLES = 1.5
# The widest ranges may be spikes: this share of them, or so many in a short recording.
SPIKED_SHARE = 0.02
SPIKED_SPANS = 4
MAX_SWINGS = 3  # A point this many swings from its neighbours is a spike.
SPIKE_REACH = 4  # In points.
MIN_RUNNING_SWING = 0.2  # This is a share of a large range.
# Cycles come back to the same level, and noise and drift do not. A sensor whose lowest and highest
# levels both wander by this share of its swing counts half.
WANDER = 0.05
# A swing of this many times the noise counts for nothing, and one of that many for a quarter.
NOISE_SWING = 6
CLEAR_SWING = 30
MIN_WEIGHT = 0.1  # This is a share of the greatest weight, and so is the next.
MAIN_WEIGHT = 0.5
# A slope counts as a movement above this share of the swing in a point, and above its noise.
MIN_SLOPE = 0.007
SLOPE_NOISES = 4
MAX_SLOPE_REACH = 4  # The slope of a noisy sensor is taken over up to so many points either way.
SLOPE_WEIGHT = 0.6  # This is against the level, which lies between 0 and 1.
# A standstill is cut down to this share of a cycle at either end.
STANDSTILL_END = 0.25
STANDSTILL_RANGE = 0.12  # This is a share of the swing.
STANDSTILL_NOISES = 3
MEDIAN_BEND = 1.65  # White noise of deviation 1 has second differences of this median size.


class Signal(NamedTuple):
    sensor: str
    swing: float
    values: Doubles  # They are in units of the swing, as are the next two.
    noise: float
    wander: float
    weight: float


class Outline(NamedTuple):
    """The points that are left once the standstills have been shortened."""

    features: Floats  # Its axes are the point, and each signal's level followed by each's slope.
    weights: Doubles  # The features of each signal have been multiplied by the root of its weight.
    points: Integers  # When each point is.
    after_pause: Flags


class Timeline:
    """Converts between the outline's points and the stretches' own times."""

    def __init__(self, stretches: list[Stretch], rates: dict[str, float], seconds: float) -> None:
        self.stretches = stretches
        self.rates = rates
        self.seconds = seconds
        self.cycle = max(1, min(POINTS, round(seconds * max(rates.values()))))  # In points.
        lengths = np.array([stretch.seconds for stretch in stretches])
        self.counts = np.rint(lengths * self.cycle / seconds).astype(int).clip(1)
        self.firsts = np.cumsum(self.counts) - self.counts
        self.steps = lengths / self.counts  # Each stretch has a whole number of points.

    def stretch_at(self, points: Doubles) -> Integers:
        return (np.searchsorted(self.firsts, points, side="right") - 1).clip(0)

    def to_seconds(self, points: Doubles, stretch: Integers) -> Doubles:
        """Counted from the start of the stretch."""
        seconds: Doubles = (points - self.firsts[stretch]) * self.steps[stretch]
        return seconds

    def to_points(self, seconds: Doubles, stretch: Integers) -> Doubles:
        points: Doubles = self.firsts[stretch] + seconds / self.steps[stretch]
        return points


def moving_signals(timeline: Timeline) -> list[Signal]:
    """The sensors that move by more than noise within a cycle, and come back."""
    signals = []
    for sensor, hz in timeline.rates.items():
        if hz * timeline.seconds < MIN_SAMPLES:
            continue
        parts = zip(timeline.stretches, timeline.counts.tolist(), strict=True)
        values = np.concatenate([pooled(each.streams[sensor], count) for each, count in parts])
        known = np.flatnonzero(np.isfinite(values))
        if len(known) < SWING_CYCLES * timeline.cycle + MIN_SAMPLES:
            continue
        swing, wander = _swing(values[known], round(SWING_CYCLES * timeline.cycle))
        if not swing:
            continue
        values = np.interp(np.arange(len(values)), known, values[known]) / swing
        values = _without_spikes(values)
        # The points between a slow sensor's samples are interpolated, and so show no noise.
        every = max(1, round(timeline.cycle / (hz * timeline.seconds)))
        noise = float(np.median(np.abs(np.diff(values[known[::every]], 2)))) / MEDIAN_BEND
        clarity = max(0.0, 1 - NOISE_SWING * noise) / (1 + (CLEAR_SWING - 2 * NOISE_SWING) * noise)
        weight = clarity**2 / (1 + (wander / WANDER) ** 2)
        signals.append(Signal(sensor, swing, values, noise, wander, weight))
    return weighed(signals, np.array([signal.weight for signal in signals]))


def weighed(signals: list[Signal], weights: Doubles) -> list[Signal]:
    """The signals that count for something, with weights of at most 1."""
    greatest = weights.max(initial=0)
    return [
        signal._replace(weight=weight / greatest)
        for signal, weight in zip(signals, weights.tolist(), strict=True)
        if weight > MIN_WEIGHT * greatest
    ]


def _swing(values: Doubles, span: int) -> tuple[float, float]:
    """The swing, and the share of it by which the steadier extreme changes from span to span."""
    spans = values[: len(values) // span * span].reshape(-1, span)
    extremes = np.array([spans.min(axis=1), spans.max(axis=1)])
    ranges = extremes[1] - extremes[0]
    # The very largest may be spikes, while most may be of a machine at rest.
    large = np.sort(ranges[ranges > 0])[::-1]
    if len(large) < 2:
        return 0.0, 0.0
    spikes = max(round(SPIKED_SHARE * len(large)), min(SPIKED_SPANS, len(large) // 3))
    running = ranges >= MIN_RUNNING_SWING * large[spikes]
    swing = float(np.median(ranges[running]))
    return swing, float(np.median(np.abs(np.diff(extremes[:, running])), axis=1).min()) / swing


def _without_spikes(values: Doubles) -> Doubles:
    low, high = _bounds(values, 1)
    suspects = np.flatnonzero(high - low > MAX_SWINGS)
    around = (suspects[:, None] + np.arange(-SPIKE_REACH, SPIKE_REACH + 1)).clip(0, len(values) - 1)
    usual = np.median(values[around], axis=1)
    result = values.copy()
    is_spike = np.abs(values[suspects] - usual) > MAX_SWINGS
    result[suspects[is_spike]] = usual[is_spike]
    return result


def make_outline(signals: list[Signal], timeline: Timeline) -> Outline:
    reach = max(2, round(STANDSTILL_END * timeline.cycle))
    keep = np.zeros(len(signals[0].values), bool)
    keep[timeline.firsts] = True
    for signal in signals:
        if signal.weight >= MAIN_WEIGHT:
            smooth = np.convolve(np.pad(signal.values, 2, "edge"), np.full(5, 1 / 5), "valid")
            low, high = _bounds(smooth, reach)
            keep |= high - low > max(STANDSTILL_RANGE, STANDSTILL_NOISES * signal.noise)
    points = np.flatnonzero(keep)
    stretch = timeline.stretch_at(points.astype(float))
    first = timeline.firsts[stretch]
    last = first + timeline.counts[stretch] - 1

    weights = np.array([signal.weight for signal in signals])
    weights /= weights.sum()
    features = np.empty((len(points), 2, len(signals)), np.float32)
    for number, signal in enumerate(signals):
        values = signal.values[points]
        low, high = _bounds(values, timeline.cycle)
        features[:, 0, number] = (values - low) / np.maximum(high - low, MIN_RUNNING_SWING)
        features[:, 1, number] = SLOPE_WEIGHT * _slope(signal, points, first, last, timeline.cycle)
    features *= np.sqrt(weights)
    return Outline(features.reshape(len(points), -1), weights, points, points == first)


def _slope(
    signal: Signal, points: Integers, first: Integers, last: Integers, cycle: int
) -> Doubles:
    """It tends to 1 or -1 for any clear movement, so that recipes of all sizes look alike."""
    least = MIN_SLOPE * POINTS / cycle
    noise = SLOPE_NOISES * signal.noise / np.sqrt(2)
    reach = int(np.clip(noise / least / SLOPE_NOISES, 1, max(1, MAX_SLOPE_REACH * cycle / POINTS)))
    after = signal.values[np.minimum(points + reach, last)]
    before = signal.values[np.maximum(points - reach, first)]
    slope = (after - before) / (2 * reach)
    squashed: Doubles = np.tanh(slope * np.abs(slope) / max(least, noise / reach) ** 2)
    return squashed


@kernel
def _bounds(values: Doubles, reach: int) -> tuple[Doubles, Doubles]:
    """The least and the greatest value within reach of each point."""
    low = np.empty_like(values)
    high = np.empty_like(values)
    least = greatest = values[0]
    for point in range(len(values)):
        first = max(0, point - reach)
        stop = min(len(values), point + reach + 1)
        gone = values[max(0, first - 1)]
        if point == 0 or (first > 0 and gone != values[first] and gone in (least, greatest)):
            least = greatest = values[first]
            for other in range(first, stop):
                least = min(least, values[other])
                greatest = max(greatest, values[other])
        low[point] = least = min(least, values[stop - 1])
        high[point] = greatest = max(greatest, values[stop - 1])
    return low, high
