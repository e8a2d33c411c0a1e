"""Notices when two publishers send the same sensors, with clocks that nearly agree.

Their samples either fall on the same instants and overwrite each other, or fall between each
other. The second looks like twice the rate, but for one thing: every sample is more like the next
but one than like the next, in its spacing or its value.
"""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.windows.grid import FASTEST, SLOWEST
from edge_monitor.windows.ring import Ring
from edge_monitor.windows.schedule import Span

# These two are shares of a window's samples. Coarse timestamps overwrite more than two publishers.
MIN_CONTESTED = 0.2
MAX_OVERWRITTEN = 2.5
DOUBLED = 1.5  # Two publishers together send at least this multiple of the model's rate.
MIN_SAMPLES = 10
MAX_SAMPLES = 512  # No more of a window are looked at.
ROUNDING = 1.5e-3  # Seconds. Timestamps in whole milliseconds alternate by less.


class TwoSources:
    def __init__(self, rings: list[Ring], seconds: float) -> None:
        self._rings = rings
        self._seconds = seconds
        # One odd sensor is a fault of that sensor, and up to a quarter of them can be left out.
        self._quorum = min(len(rings), max(2, len(rings) // 4 + 1))
        self._looked_at = -math.inf  # The window of the last look began here,
        self._counts = [0] * len(rings)  # and each ring had had so many samples by then.
        self._found = False

    def are_in(self, span: Span) -> bool:
        """Call it for each window in turn. Windows that overlap by over half share an answer."""
        passed = min(span.start - self._looked_at, self._seconds)
        if passed < self._seconds / 2:
            return self._found
        mixed = 0
        for ring, count in zip(self._rings, self._counts, strict=True):
            # Nearly always, a sensor has sent what it declares, and needs no closer look.
            is_usual = SLOWEST < (ring.count - count) / passed / ring.hz < FASTEST
            if ring.overlaps.replaced and self._is_contested(ring):
                mixed += 1
            elif self._found or not is_usual:
                mixed += self._is_interleaved(ring, span.start)
        self._looked_at = span.start
        self._counts = [ring.count for ring in self._rings]
        self._found = mixed >= self._quorum
        return self._found

    def _is_contested(self, ring: Ring) -> bool:
        replaced, contested = ring.overlaps.take_counts()
        if contested <= MIN_CONTESTED * ring.least_hz * self._seconds:
            return False
        samples = max(ring.rates(ring.end - self._seconds, self._seconds)) * self._seconds
        return contested > MIN_CONTESTED * samples and replaced < MAX_OVERWRITTEN * samples

    def _is_interleaved(self, ring: Ring, start: float) -> bool:
        """The window before counts too, since a publisher's long block may come after it closed."""
        starts = (start - self._seconds, start)
        for first, rate in zip(starts, ring.rates(start, self._seconds), strict=True):
            # Changes alone come at any rate below the declared one, and often flicker.
            is_declared = rate < FASTEST * ring.hz and (ring.hold or rate > SLOWEST * ring.hz)
            if is_declared or rate < DOUBLED * ring.least_hz:
                continue
            times, values = ring.samples(first, first + self._seconds)
            if _take_turns(times[-MAX_SAMPLES:], values[-MAX_SAMPLES:]):
                return True
        return False


def _take_turns(times: Doubles, values: Floats) -> bool:
    present = np.isfinite(values)
    levels = values[present].astype(np.float64)
    if len(levels) < MIN_SAMPLES:
        return False
    if _alternates(levels, 0.0):
        return True
    # The same values sent twice, a little apart, mislead nobody.
    pairs_differ = all((levels[odd:-1:2] != levels[odd + 1 :: 2]).any() for odd in (0, 1))
    spacings = np.diff(times[present])
    return pairs_differ and _alternates(spacings, max(ROUNDING, 0.1 * float(spacings.mean())))


def _alternates(series: Doubles, least_step: float) -> bool:
    """Whether most steps to the next item are much larger than most to the next but one."""
    to_next = np.sort(np.abs(series[1:] - series[:-1]))
    to_second = np.sort(np.abs(series[2:] - series[:-2]))
    small_step = to_next[len(to_next) // 4]
    large_second_step = to_second[3 * len(to_second) // 4]
    return bool(small_step > max(least_step, 2 * large_second_step))
