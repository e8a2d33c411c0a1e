"""Tells whether a cycle ran shorter or longer than those of training.

The model compares cycles moment by moment, so a change of timing would pass for a lagging valve or
worse. Each edge of the typical cycle is looked for in the window. A fault moves an edge or two and
leaves the later ones in place. A step of another length moves all that follow it, and another pace
moves each a little further than the one before.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import kernel
from edge_monitor.inference.profile import LeftOut, Profile

# The typical cycle is divided into parts, and a part has an edge if it changes by all of these.
PARTS = 60
LEAST_HEIGHT = 8  # This multiplies the sensor's noise.
LEAST_SHARPNESS = 4  # This multiplies the sensor's median change within a part.
LEAST_SHARE = 0.04  # This multiplies the sensor's whole swing.
EDGE_PARTS = 3  # So many parts on either side belong to the same edge.

# A stretch around each edge is compared with the window at each shift. Both are shares of a cycle.
HALF_EDGE = 2 / 60
SHIFTS = np.arange(-100, 101) / 1200
GOOD_MATCH = 0.8  # This is a correlation.
LEAST_SIZE = 0.25  # The edge must have this share of its typical size.
FAR_PENALTY = 0.1  # A shift costs this much per cycle, so the nearer of two like edges wins.

# An edge may move by the larger of these without any change of timing.
FAULT_ALLOWANCE = 3  # This multiplies how far the faults of training moved it.
SCATTER = 3  # This multiplies its standard deviation in made-up windows.
DRAWS = 32  # So many windows are made up.

# These are shares of a cycle.
LEAST_STEP_CHANGE = 0.25 / 60
LEAST_PACE_CHANGE = 0.1 / 60
STEADY_ALLOWANCE = 0.5 / 60  # An edge that may move further says nothing of the pace.
EDGES_FOR_PACE = 4  # With fewer edges, one that a fault has moved is not outvoted.


class Edge(NamedTuple):
    at: float  # This is a share of the cycle.
    sensors: list[int]  # These show the edge.


class FoundEdge(NamedTuple):
    at: float
    delay: float
    allowance: float  # A fault or everyday scatter could account for this much delay.


class Timing:
    def __init__(self, profile: Profile) -> None:
        self._features = profile.features
        self._edges = _find_edges(self._features.typicals, self._features.noises)
        self._profile = profile
        self._allowances = lru_cache(32)(self._measure_allowances)

    def lengthening(self, values: Floats, left_out: LeftOut) -> float:
        """By what share of a cycle this one is longer, or 0 if no change can be told."""
        delays = self._delays(self._features.shapes(values), left_out)
        allowances = self._allowances(left_out)
        found = [
            FoundEdge(edge.at, delay, allowance)
            for edge, delay, allowance in zip(self._edges, delays, allowances, strict=True)
            if not math.isnan(delay)
        ]
        return _step_change(found) or _pace_change(found)

    def _measure_allowances(self, left_out: LeftOut) -> list[float]:
        """How far each edge may move for other reasons: a known fault, or everyday scatter."""
        profile = self._profile
        by_state = self._delays_of(profile.state_means[profile.is_trained], left_out)
        drawn = self._delays_of(profile.draw(DRAWS), left_out)
        scatter = (drawn - np.median(drawn, axis=1, keepdims=True)).std(0)
        allowances = np.maximum(FAULT_ALLOWANCE * np.ptp(by_state, axis=0), SCATTER * scatter)
        return list(allowances)

    def _delays_of(self, described: Doubles, left_out: LeftOut) -> Doubles:
        """(window, edge), with 0 for an edge that is not found."""
        delays = [self._delays(self._profile.shapes(window), left_out) for window in described]
        return np.nan_to_num(delays)

    def _delays(self, shapes: Sequence[Floats], left_out: LeftOut) -> list[float]:
        """How late each edge is, or NaN where it is not found."""
        typicals = self._features.typicals
        delays = []
        for edge in self._edges:
            sensors = [sensor for sensor in edge.sensors if sensor not in left_out]
            # A slow sensor can hardly tell a later edge from a softer one, so the fastest count.
            finest = max((len(typicals[sensor]) for sensor in sensors), default=0)
            matches = [
                _match(shapes[sensor], typicals[sensor], edge.at, SHIFTS)
                for sensor in sensors
                if len(typicals[sensor]) == finest
            ]
            delays.append(_best_shift(np.mean(matches, 0)) if matches else math.nan)
        return delays


def _step_change(edges: list[FoundEdge]) -> float:
    """The furthest that two edges have drifted apart, not counting one that moved by itself."""
    steadied = edges.copy()
    for middle in range(1, len(edges) - 1):
        neighbours = edges[middle - 1 : middle + 2]
        steadied[middle] = sorted(neighbours, key=lambda edge: edge.delay)[1]
    drifts = [
        later.delay - earlier.delay
        for earlier, later in itertools.combinations(steadied, 2)
        if abs(later.delay - earlier.delay)
        > LEAST_STEP_CHANGE + earlier.allowance + later.allowance
    ]
    return max(drifts, key=abs, default=0.0)


def _pace_change(edges: list[FoundEdge]) -> float:
    """The slope of the delays, as a median of medians so that moved edges are outvoted."""
    edges = [edge for edge in edges if edge.allowance < STEADY_ALLOWANCE]
    if len(edges) < EDGES_FOR_PACE:
        return 0.0
    slope = statistics.median(
        statistics.median((b.delay - a.delay) / (b.at - a.at) for b in edges if b is not a)
        for a in edges
    )
    return slope if abs(slope) >= LEAST_PACE_CHANGE else 0.0


def _find_edges(typicals: Sequence[Floats], noises: Floats) -> list[Edge]:
    """The moments at which the typical cycle changes sharply, in the order of time."""
    heights = np.zeros((len(typicals), PARTS))
    for sensor, typical in enumerate(typicals):
        if len(typical) < PARTS or not np.ptp(typical):
            continue
        bounds = np.arange(PARTS + 1) * len(typical) // PARTS
        for at, (first, stop) in enumerate(itertools.pairwise(bounds)):
            # Each part is taken with the last point before it, so that no step falls between two.
            heights[sensor, at] = np.ptp(typical[np.arange(first - 1, stop)])
        sharp = max(LEAST_HEIGHT * noises[sensor], LEAST_SHARPNESS * np.median(heights[sensor]))
        heights[sensor, heights[sensor] < max(sharp, LEAST_SHARE * np.ptp(typical))] = 0
        heights[sensor] /= np.ptp(typical)
    edges = []
    while heights.any():
        at = int(heights.sum(0).argmax())
        showing = np.flatnonzero(heights[:, at]).tolist()
        edges.append(Edge((at + 0.5) / PARTS, showing))
        heights[:, max(0, at - EDGE_PARTS) : at + EDGE_PARTS + 1] = 0
    # A cycle that ends early leaves room for the first edge of the next.
    following = [edge._replace(at=edge.at + 1) for edge in edges if edge.at < HALF_EDGE]
    return sorted(edges + following)


def _best_shift(match: Doubles) -> float:
    """The top of the parabola through the best match and its neighbours. NaN if none is good."""
    best = int((match - FAR_PENALTY * np.abs(SHIFTS)).argmax())
    if match[best] < GOOD_MATCH or not 0 < best < len(SHIFTS) - 1:
        return math.nan
    before, peak, after = match[best - 1 : best + 2].tolist()
    curvature = 2 * peak - before - after
    between = np.clip((after - before) / (2 * curvature), -1, 1) if curvature > 0 else 0
    return float(SHIFTS[best] + between * (SHIFTS[1] - SHIFTS[0]))


@kernel
def _match(stream: Floats, typical: Floats, edge: float, shifts: Doubles) -> Doubles:
    """For each shift, how well the stream correlates with the typical edge moved by it."""
    points = len(typical)
    result = np.zeros(len(shifts))
    for number, shift in enumerate(shifts):
        centre = edge + round(shift * PARTS) / PARTS
        first = max(0, round((centre - HALF_EDGE) * points))
        stop = min(points, round((centre + HALF_EDGE) * points) + 1)
        count = stop - first
        if count < max(3, HALF_EDGE * points):
            continue
        sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for at in range(first, stop):
            source = at - shift * points
            left = math.floor(source)
            before = typical[left % points]
            x = before + (typical[(left + 1) % points] - before) * (source - left)
            y = np.float64(stream[at])
            sum_x += x
            sum_y += y
            sum_xx += x * x
            sum_yy += y * y
            sum_xy += x * y
        expected = sum_xx - sum_x * sum_x / count
        seen = sum_yy - sum_y * sum_y / count
        # Correlation takes no notice of size, and would find an edge in mere noise.
        if expected > 1e-9 and seen > LEAST_SIZE**2 * expected:
            result[number] = (sum_xy - sum_x * sum_y / count) / math.sqrt(expected * seen)
    return result
