"""What a cycle looks like, and how well a stretch of signal matches that.

The outline of several sensors finds a cycle to within a second or so. Then the edges of one sensor
give the start, using only those that no fault moves: locking on a valve's edge would erase its lag.
Both compare by correlation, so a sensor in the wrong unit still matches.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.kernel import kernel, summing_kernel
from edge_monitor.config.bundle import Bundle

POINTS = 60  # of an outline, per cycle
USED = 51  # of them, so that the start is known before the cycle's last sample comes
EDGE_POINTS = 600  # per cycle at most; finer slopes would be mostly noise
LEAST_PRESENT = 0.8
GOOD_EDGES = 0.7  # correlation


class Template(NamedTuple):
    """A mode is one of the ways in which the machine has been seen to run a cycle."""

    sensors: Integers  # the inputs that carry a pattern, the best for timing first
    outlines: Doubles  # (sensor, mode, USED)
    limit: NDArray[Any]  # the largest mismatch that is still a cycle
    points: Integers  # (sensor): per cycle, at the model's rate
    edges: Integers  # (sensor, edge): where the slope is compared, padded with -1
    slopes: Doubles  # (sensor, mode, edge)

    def match_edges(
        self, sensor: int, mode: int, sums: Doubles, count: int, per_cycle: float
    ) -> int | None:
        """Which of the first `count` samples starts the cycle, if the edges match at any."""
        used = self.edges[sensor] >= 0
        width = per_cycle / min(self.points[sensor], EDGE_POINTS)
        start, match = best_start(
            sums, count, width, self.edges[sensor, used], self.slopes[sensor, mode, used]
        )
        return start if match >= GOOD_EDGES else None


def load_template(bundle: Bundle) -> Template | None:
    """None for sliding windows, and for cycles that only marks can find."""
    return Template(**arrays) if (arrays := bundle.part("template")) else None


@kernel
def running_sums(stream: Floats) -> Doubles:
    """The sum and the number of the samples before each place, for quick means."""
    sums = np.zeros((len(stream) + 1, 2))
    for i in range(len(stream)):
        present = math.isfinite(stream[i])
        sums[i + 1, 0] = sums[i, 0] + (stream[i] if present else 0.0)
        sums[i + 1, 1] = sums[i, 1] + present
    return sums


@kernel
def _mean(sums: Doubles, at: float, width: float) -> float:
    first = int(at + 0.5)
    stop = max(int(at + width + 0.5), first + 1)
    if at < -0.5 or stop >= len(sums) or sums[stop, 1] - sums[first, 1] < 0.75 * (stop - first):
        return math.nan
    return float((sums[stop, 0] - sums[first, 0]) / (sums[stop, 1] - sums[first, 1]))


@summing_kernel
def _correlation(seen: Doubles, expected: Doubles) -> float:
    """NaN if too much is missing, and 0 for a flat signal."""
    n = sx = sy = sxx = syy = sxy = 0.0
    for i in range(len(seen)):
        present = not math.isnan(seen[i])
        x, y = seen[i] if present else 0.0, expected[i] * present
        n, sx, sy = n + present, sx + x, sy + y
        sxx, syy, sxy = sxx + x * x, syy + y * y, sxy + x * y
    if n < 2 or n < LEAST_PRESENT * len(seen):
        return math.nan
    spread_x, spread_y = sxx - sx * sx / n, syy - sy * sy / n
    if spread_x <= 1e-12 * sxx or spread_y <= 0:
        return 0.0
    return (sxy - sx * sy / n) / math.sqrt(spread_x * spread_y)


@kernel
def outline_mismatch(sums: Doubles, starts: Doubles, per_cycle: float, modes: Doubles) -> Doubles:
    """(start, mode): 0 for a perfect match, 1 for none, NaN for no data. Starts are in samples."""
    result, seen = np.empty((len(starts), len(modes))), np.empty(USED)
    width = per_cycle / POINTS
    for s in range(len(starts)):
        for point in range(USED):
            seen[point] = _mean(sums, starts[s] + point * width, width)
        for mode in range(len(modes)):
            result[s, mode] = 1 - _correlation(seen, modes[mode])
    return result


@kernel
def best_start(
    sums: Doubles, count: int, width: float, edges: Integers, slopes: Doubles
) -> tuple[int, float]:
    """Which of the first `count` samples starts the cycle, and how well the edges match there.

    `width` is the number of samples in a point.
    """
    if not len(edges):
        return 0, -1.0
    # Neighbouring starts and edges meet at the same samples, so each mean is worked out once.
    step, places = int(width + 0.5), (edges * width + 0.5).astype(np.uint32)
    means = np.empty(places.max() + count + step)
    for at in range(len(means)):
        means[at] = _mean(sums, at, width)
    best, match, seen = 0, -1.0, np.empty(len(edges))
    for start in range(count):
        before, after = means[start:], means[start + step :]
        for i in range(len(edges)):
            seen[i] = after[places[i]] - before[places[i]]
        correlation = _correlation(seen, slopes)
        if correlation > match:
            best, match = start, correlation
    return best, match


def consensus(mismatches: Doubles) -> Doubles:
    """From (sensor, ...) to the median over those that have data, so a bad one is outvoted."""
    ordered = np.sort(mismatches, axis=0)  # NaN goes last
    middle = np.maximum((~np.isnan(ordered)).sum(0, keepdims=True) - 1, 0) // 2
    median: Doubles = np.take_along_axis(ordered, middle, 0)[0]
    return np.where(np.isnan(median), 1.0, median)
