"""Learns the template by which the cycle lock finds a cycle's start.

It picks the sensors whose outline repeats, sorts the cycles into variants, finds each sensor's
edges that no fault moves, and keeps the sensors that tell the time by those. Last, it makes sure
that the outlines match at one place only.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import offsets, pool
from edge_monitor.windows.template import (
    EDGE_POINTS,
    NO_EDGE,
    POINTS,
    USED,
    Template,
    best_start,
    consensus,
    outline_mismatch,
    running_sums,
)

MAX_SENSORS = 7
MAX_VARIANTS = 4
MAX_EDGES = 200  # These are points in and around the edges.
TRIALS = 300  # The template is tried on this many cycles.
LEAST_LIKENESS = 0.9  # In most cycles, a sensor must correlate so well with its typical outline.
SAME_VARIANT = 0.95  # This is a correlation too.
LEAST_LIMIT = 0.08  # A cycle may always mismatch the outlines by this much.
WRONG_STARTS = np.arange(3, POINTS - 2)  # These are points of the outline.
# A sensor tells the time unless over this share of the cycles lock further off than this.
MAX_SHARE_OFF = 0.01
MAX_ERROR = 1 / 2000  # This is a share of a cycle.
# A moved edge leaves its point altogether in a fast stream, and only partly in a slow one. It has
# moved if the slope differs between states by this share of its height.
MOVED_IF_FAST = 0.6
MOVED_IF_SLOW = 0.2
# These are shares of the sensor's steepest slope.
LEAST_MOVE = 0.03
LEAST_EDGE = 0.1


class Edges(NamedTuple):
    """The steady edges of one sensor."""

    points: Integers
    slopes: Doubles  # Its axes are the variant and the point.
    error: float  # It is below 1 if the sensor tells the time.


def learn_template(inputs: list[Input], values: Floats, labels: Integers) -> Template | None:
    """Returns None if the signals cannot tell the start reliably. Marks are then needed."""
    streams = np.split(values, offsets(inputs)[1:-1], axis=1)
    outlines = {i: _outline(each) for i, each in enumerate(streams) if each.shape[1] >= POINTS}
    likeness = {i: np.median(each @ _unit(np.median(each, 0))) for i, each in outlines.items()}
    sensors = [i for i in outlines if likeness[i] > LEAST_LIKENESS]
    if not sensors:
        return None

    side_by_side = np.concatenate([outlines[i] for i in sensors], 1) / np.sqrt(len(sensors))
    variants = _variants(side_by_side)
    tried = np.arange(0, len(values), len(values) // TRIALS + 1)
    edges = {i: _learn_edges(streams[i], variants, labels, tried) for i in sensors}
    sensors = [i for i in sensors if edges[i].error < 1]
    sensors.sort(key=lambda i: (-inputs[i].points, edges[i].error, -likeness[i]))
    del sensors[MAX_SENSORS:]
    if not sensors:
        return None

    shapes = np.array([[outlines[i][rows].mean(0) for rows in _members(variants)] for i in sensors])
    cycles = [[streams[i][row] for i in sensors] for row in tried]
    limit = max(LEAST_LIMIT, 2 * max(_mismatch(cycle, shapes, [0])[0] for cycle in cycles))
    # A pattern that repeats within the cycle would match at more than one place.
    if any(_mismatch(cycle, shapes, WRONG_STARTS).min() < limit for cycle in cycles[::10]):
        return None

    points = np.full((len(sensors), MAX_EDGES), NO_EDGE)
    slopes = np.zeros((*shapes.shape[:2], MAX_EDGES))
    for row, sensor in enumerate(sensors):
        count = len(edges[sensor].points)
        points[row, :count] = edges[sensor].points
        slopes[row, :, :count] = edges[sensor].slopes
    return Template(
        sensors=np.array(sensors),
        outlines=shapes,
        limit=np.array(limit),
        points=np.array([inputs[i].points for i in sensors]),
        edges=points,
        slopes=slopes,
    )


def _outline(stream: Floats) -> Doubles:
    return _unit(pool(stream, POINTS)[:, :USED].astype(float))


def _unit(outline: Doubles) -> Doubles:
    """Scaled so that the product of two is their correlation."""
    centred = outline - outline.mean(-1, keepdims=True)
    unit: Doubles = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)
    return unit


def _variants(outlines: Doubles) -> Integers:
    """Numbers each cycle by its variant. The cycle least like any so far founds the next."""
    centres = [_unit(np.median(outlines, 0))]
    while len(centres) < MAX_VARIANTS:
        best_match = (outlines @ np.transpose(centres)).max(1)
        if best_match.min() >= SAME_VARIANT:
            break
        centres.append(outlines[best_match.argmin()])
    nearest = (outlines @ np.transpose(centres)).argmax(1)
    variants: Integers = np.unique_inverse(nearest).inverse_indices
    return variants


def _members(variants: Integers) -> list[Flags]:
    return [variants == variant for variant in range(variants.max() + 1)]


def _learn_edges(stream: Floats, variants: Integers, labels: Integers, tried: Integers) -> Edges:
    points = min(stream.shape[1], EDGE_POINTS)
    slope = np.diff(pool(stream, points)[:, : points * USED // POINTS], axis=1)
    members = _members(variants)
    typical = np.array([np.median(slope[rows], 0) for rows in members], float)
    commonest = max(members, key=np.count_nonzero)
    steady = _steady_points(slope[commonest], typical, labels[commonest])
    slopes = typical[:, steady]
    return Edges(steady, slopes, _timing_error(stream[tried], steady, slopes[variants[tried]]))


def _steady_points(slope: Floats, typical: Doubles, labels: Integers) -> Integers:
    """The points in and around the edges whose timing is the same in every state."""
    size = np.abs(typical).max(0)
    reach = max(1, round(slope.shape[1] / USED / 2))  # This is half a point of the outline.
    is_fast = reach > 1
    share = MOVED_IF_FAST if is_fast else MOVED_IF_SLOW
    moved = np.zeros(len(size))
    for column in labels.T:
        by_state = np.array([np.median(slope[column == state], 0) for state in np.unique(column)])
        height = _largest_nearby(np.abs(by_state).max(0), reach)
        moved[np.ptp(by_state, axis=0) > np.maximum(share * height, LEAST_MOVE * size.max())] = 1
    near_moved = _largest_nearby(moved, reach) if is_fast else moved
    weight = np.where(near_moved, 0, _largest_nearby(size, reach))
    chosen = np.argsort(-weight)[:MAX_EDGES]
    return np.sort(chosen[weight[chosen] > LEAST_EDGE * weight.max()])


def _largest_nearby(curve: Doubles, reach: int) -> Doubles:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(curve, reach), 2 * reach + 1)
    largest: Doubles = windows.max(1)
    return largest


def _timing_error(cycles: Floats, edges: Integers, slopes: Doubles) -> float:
    """The mean error as a share of the search's reach, or infinite if too many are off."""
    points = cycles.shape[1]
    reach = max(2, points // POINTS)
    width = max(1.0, points / EDGE_POINTS)
    errors = np.zeros(len(cycles))
    for row, slope in enumerate(np.ascontiguousarray(slopes)):
        sums = running_sums(np.pad(cycles[row], reach, "wrap"))
        start, _ = best_start(sums, 2 * reach + 1, width, edges, slope)
        errors[row] = abs(start - reach)
    if (errors > MAX_ERROR * points).mean() > MAX_SHARE_OFF:
        return np.inf
    return float(errors.mean() / reach)


def _mismatch(streams: list[Floats], shapes: Doubles, starts: ArrayLike) -> Doubles:
    """Of one cycle that is run twice over, at starts given in points of the outline."""
    by_sensor = []
    for stream, outlines in zip(streams, shapes, strict=True):
        sums = running_sums(np.tile(stream, 2))
        in_samples = np.multiply(starts, len(stream) / POINTS)
        by_sensor.append(outline_mismatch(sums, in_samples, float(len(stream)), outlines))
    least: Doubles = consensus(np.array(by_sensor)).min(1)
    return least
