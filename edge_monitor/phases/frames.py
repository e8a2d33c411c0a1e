"""A coarse view of a cycle: the level and the slope of each guiding sensor, frame by frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.kernel import checked_kernel

SLOPE_FRAMES = 2  # A step may be split between two frames, so a slope is taken over both.
HELD_PERIODS = 2.5  # A sample stands for this many of its periods, or of frames if that is longer.
# A time half way between two samples takes the earlier, whatever the rounding of timestamps.
NEARLY_HALF = 0.49
ROUNDING = 1e-3  # A sample this share of a frame before a frame's start belongs to that frame.


class Signal(NamedTuple):
    """One sensor's evenly spaced samples, with NaN in their holes."""

    values: Floats
    hz: float
    start: float = 0.0  # The first sample comes so many seconds after the cycle's start.

    @property
    def end(self) -> float:
        return self.start + len(self.values) / self.hz

    def at(self, times: Doubles) -> Floats:
        """The nearest samples. Beyond either end, the sample at that end stands."""
        if not len(self.values):
            return np.full(times.shape, np.nan, np.float32)
        return self.values[self.places(times)]

    def places(self, times: Doubles) -> Integers:
        return (
            ((times - self.start) * self.hz + NEARLY_HALF).astype(int).clip(0, len(self.values) - 1)
        )


def holes_of(signal: Signal) -> Doubles:
    """A row for each, with its start and its end."""
    ends = np.flatnonzero(np.diff(np.isnan(signal.values), prepend=False, append=False))
    return signal.start + ends.reshape(-1, 2) / signal.hz


class Guides(NamedTuple):
    """The sensors that show where in its cycle a machine is. All of its modes share them."""

    sensors: Integers  # They are numbered as the model's inputs are.
    swings: Doubles  # Each usually moves this far within a cycle, in its own unit.
    frame: float  # A frame lasts this many seconds.
    step: float  # An edge is timed to this many seconds.

    def levels(self, signals: Sequence[Signal], start: float, end: float) -> Floats:
        """(frame, guide), in swings. `signals` has one for each guide."""
        levels = np.empty((max(1, round((end - start) / self.frame)), len(signals)), np.float32)
        for guide, signal in enumerate(signals):
            times = signal.start + np.arange(len(signal.values)) / signal.hz
            self.fill(levels, guide, times, signal.values, start, self.reach(signal.hz))
        return levels

    def reach(self, hz: float) -> float:
        """Seconds for which a sample stands, if no other follows."""
        return HELD_PERIODS * max(1 / hz, self.frame)

    def fill(
        self, levels: Floats, guide: int, times: Doubles, values: Floats, start: float, reach: float
    ) -> None:
        _fill(levels, guide, times, values, start, self.frame, reach, self.swings[guide])


def with_slopes(levels: Floats) -> Floats:
    """(frame, feature): the levels, and then their slopes, which the first frames lack."""
    slopes = np.full(levels.shape, np.nan, np.float32)
    slopes[SLOPE_FRAMES:] = levels[SLOPE_FRAMES:] - levels[:-SLOPE_FRAMES]
    return np.concatenate([levels, slopes], axis=1)


def without_levels(features: Floats) -> Floats:
    """A fault may shift every level. The slopes alone then still show the cycle."""
    slopes = features.copy()
    slopes[:, : features.shape[1] // 2] = np.nan
    return slopes


@checked_kernel
def _fill(
    levels: Floats,
    guide: int,
    times: Doubles,
    values: Floats,
    start: float,
    frame: float,
    reach: float,
    swing: float,
) -> None:
    """A frame has the mean of its samples, or else the latest sample that still stands."""
    at = 0
    latest = -1
    for row in range(len(levels)):
        begin = start + (row - ROUNDING) * frame
        total = 0.0
        count = 0
        while at < len(times) and times[at] < begin + frame:
            if math.isfinite(values[at]):
                latest = at
                if times[at] >= begin:
                    total += values[at]
                    count += 1
            at += 1
        if count:
            levels[row, guide] = total / count / swing
        elif latest >= 0 and begin - times[latest] < reach:
            levels[row, guide] = values[latest] / swing
        else:
            levels[row, guide] = np.nan
