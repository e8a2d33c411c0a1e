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

POINTS = 60  # An outline divides a cycle into this many.
USED = 51  # Only these count, so that the start is known before the cycle's last sample comes.
EDGE_POINTS = 600  # Slopes are taken at this many points at most; finer ones would be mostly noise.
NO_EDGE = -1
LEAST_PRESENT = 0.8  # A comparison needs this share of its points.
LEAST_FILLED = 0.75  # A point needs this share of its samples.
GOOD_EDGES = 0.7  # This is a correlation.
SUM, COUNT = range(2)  # These are the columns of `running_sums`.


class Template(NamedTuple):
    """A variant is one of the shapes that the machine's cycles had in training."""

    sensors: Integers  # These inputs carry a pattern, and the best for timing comes first.
    outlines: Doubles  # Its axes are the sensor, the variant and `USED` points.
    limit: NDArray[Any]  # This is the largest mismatch that is still a cycle.
    points: Integers  # Each sensor has so many per cycle, at the model's rate.
    edges: Integers  # Each sensor's slope is compared at these points. `NO_EDGE` pads its row.
    slopes: Doubles  # Its axes are the sensor, the variant and the edge.

    def match_edges(
        self, sensor: int, variant: int, sums: Doubles, count: int, per_cycle: float
    ) -> int | None:
        """Which of the first `count` samples starts the cycle, if the edges match at any."""
        used = self.edges[sensor] != NO_EDGE
        width = per_cycle / min(self.points[sensor], EDGE_POINTS)
        start, match = best_start(
            sums, count, width, self.edges[sensor, used], self.slopes[sensor, variant, used]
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
        sums[i + 1, SUM] = sums[i, SUM] + (stream[i] if present else 0.0)
        sums[i + 1, COUNT] = sums[i, COUNT] + present
    return sums


@kernel
def _mean(sums: Doubles, at: float, width: float) -> float:
    first = int(at + 0.5)
    stop = max(int(at + width + 0.5), first + 1)
    if at < -0.5 or stop >= len(sums):
        return math.nan
    present = sums[stop, COUNT] - sums[first, COUNT]
    if present < LEAST_FILLED * (stop - first):
        return math.nan
    return float((sums[stop, SUM] - sums[first, SUM]) / present)


@summing_kernel
def _correlation(seen: Doubles, expected: Doubles) -> float:
    """It is NaN if too much is missing, and 0 for a flat signal."""
    count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for i in range(len(seen)):
        present = not math.isnan(seen[i])
        x = seen[i] if present else 0.0
        y = expected[i] * present
        count += present
        sum_x += x
        sum_y += y
        sum_xx += x * x
        sum_yy += y * y
        sum_xy += x * y
    if count < 2 or count < LEAST_PRESENT * len(seen):
        return math.nan
    spread_x = sum_xx - sum_x * sum_x / count
    spread_y = sum_yy - sum_y * sum_y / count
    if spread_x <= 1e-12 * sum_xx or spread_y <= 0:
        return 0.0
    return (sum_xy - sum_x * sum_y / count) / math.sqrt(spread_x * spread_y)


@kernel
def outline_mismatch(
    sums: Doubles, starts: Doubles, per_cycle: float, outlines: Doubles
) -> Doubles:
    """(start, variant): 0 for a perfect match, 1 for none, and NaN for no data.

    `starts` and `per_cycle` are in samples.
    """
    result = np.empty((len(starts), len(outlines)))
    seen = np.empty(USED)
    width = per_cycle / POINTS
    for row, start in enumerate(starts):
        for point in range(USED):
            seen[point] = _mean(sums, start + point * width, width)
        for variant in range(len(outlines)):
            result[row, variant] = 1 - _correlation(seen, outlines[variant])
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
    step = int(width + 0.5)
    places = (edges * width + 0.5).astype(np.uint32)
    means = np.empty(places.max() + count + step)
    for at in range(len(means)):
        means[at] = _mean(sums, at, width)
    best = 0
    match = -1.0
    seen = np.empty(len(edges))
    for start in range(count):
        before = means[start:]
        after = means[start + step :]
        for i in range(len(edges)):
            seen[i] = after[places[i]] - before[places[i]]
        correlation = _correlation(seen, slopes)
        if correlation > match:
            best = start
            match = correlation
    return best, match


def consensus(mismatches: Doubles) -> Doubles:
    """From (sensor, ...) to the median over those that have data, so a bad one is outvoted."""
    ordered = np.sort(mismatches, axis=0)  # NaN goes last.
    middle = np.maximum((~np.isnan(ordered)).sum(0, keepdims=True) - 1, 0) // 2
    median: Doubles = np.take_along_axis(ordered, middle, 0)[0]
    return np.where(np.isnan(median), 1.0, median)
