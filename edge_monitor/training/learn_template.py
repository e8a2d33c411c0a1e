"""Learns the template by which the cycle lock finds a cycle's start."""

import numpy as np
from numpy.typing import ArrayLike

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import offsets, pool
from edge_monitor.windows.template import (
    EDGE_POINTS,
    POINTS,
    USED,
    Template,
    best_start,
    consensus,
    outline_mismatch,
    running_sums,
)

MAX_SENSORS = 7
MAX_MODES = 4
MAX_EDGES = 200
PATTERN = 0.9  # a sensor's correlation with its typical outline, in most cycles
TRIALS = 300  # cycles on which the template is tried


def learn_template(inputs: list[Input], values: Floats, labels: Integers) -> Template | None:
    """None if the signals cannot tell the start reliably. Marks are then needed."""
    streams = np.split(values, offsets(inputs)[1:-1], axis=1)
    outlines = {i: _outline(s) for i, s in enumerate(streams) if s.shape[1] >= POINTS}
    likeness = {i: np.median(o @ _unit(np.median(o, 0))) for i, o in outlines.items()}
    sensors = [i for i in outlines if likeness[i] > PATTERN]
    if not sensors:
        return None
    modes = _modes(np.concatenate([outlines[i] for i in sensors], 1) / np.sqrt(len(sensors)))
    members = [modes == mode for mode in np.unique(modes)]
    modes = np.unique(modes, return_inverse=True)[1]
    usual = max(members, key=np.count_nonzero)
    tried = np.arange(0, len(values), len(values) // TRIALS + 1)

    edges, slopes, errors = {}, {}, {}
    for i in sensors:
        points = min(inputs[i].points, EDGE_POINTS)
        slope = np.diff(pool(streams[i], points)[:, : points * USED // POINTS], axis=1)
        typical = np.array([np.median(slope[member], 0) for member in members], float)
        edges[i] = _steady_edges(slope[usual], typical, labels[usual])
        slopes[i] = typical[:, edges[i]]
        errors[i] = _timing_error(streams[i][tried], edges[i], slopes[i][modes[tried]])
    sensors = [i for i in sensors if errors[i] < 1]
    if not sensors:
        return None
    sensors.sort(key=lambda i: (-inputs[i].points, errors[i], -likeness[i]))
    del sensors[MAX_SENSORS:]

    shapes = np.array([[outlines[i][member].mean(0) for member in members] for i in sensors])
    worst = max(_mismatch([streams[i][row] for i in sensors], shapes, [0])[0] for row in tried)
    limit = max(0.08, 2 * worst)
    # A pattern that repeats within the cycle would match at more than one place.
    wrong = np.arange(3, POINTS - 2)
    if (
        min(_mismatch([streams[i][r] for i in sensors], shapes, wrong).min() for r in tried[::10])
        < limit
    ):
        return None
    return Template(
        np.array(sensors),
        shapes,
        np.array(limit),
        np.array([inputs[i].points for i in sensors]),
        np.array(
            [np.pad(edges[i], (0, MAX_EDGES - len(edges[i])), constant_values=-1) for i in sensors]
        ),
        np.array([np.pad(slopes[i], ((0, 0), (0, MAX_EDGES - len(edges[i])))) for i in sensors]),
    )


def _outline(stream: Floats) -> Doubles:
    return _unit(pool(stream, POINTS)[:, :USED].astype(float))


def _unit(outline: Doubles) -> Doubles:
    centred = outline - outline.mean(-1, keepdims=True)
    unit: Doubles = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)
    return unit


def _modes(outlines: Doubles) -> Integers:
    """Number each cycle by its mode. The cycle least like any mode so far founds the next."""
    centres = [_unit(np.median(outlines, 0))]
    while (
        len(centres) < MAX_MODES
        and (match := (outlines @ np.transpose(centres)).max(1)).min() < 0.95
    ):
        centres.append(outlines[match.argmin()])
    modes: Integers = (outlines @ np.transpose(centres)).argmax(1)
    return modes


def _steady_edges(slope: Floats, typical: Doubles, labels: Integers) -> Integers:
    """The points in and around the edges whose timing is the same in every state."""
    size = np.abs(typical).max(0)
    reach = max(1, round(slope.shape[1] / USED / 2))  # half a point of the outline
    # A moved edge leaves its point altogether in a fast stream, and only partly in a slow one.
    change = 0.6 if reach > 1 else 0.2
    moved = np.zeros(len(size), bool)
    for column in labels.T:
        by_state = np.array([np.median(slope[column == state], 0) for state in np.unique(column)])
        height = _spread(np.abs(by_state).max(0), reach)
        moved |= np.ptp(by_state, axis=0) > np.maximum(change * height, 0.03 * size.max())
    nearness = np.where(_spread(moved * 1.0, reach if reach > 1 else 0), 0, _spread(size, reach))
    chosen = np.argsort(-nearness)[:MAX_EDGES]
    return np.sort(chosen[nearness[chosen] > 0.1 * nearness.max()])


def _spread(curve: Doubles, reach: int) -> Doubles:
    """Each point takes the largest value within reach."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(curve, reach), 2 * reach + 1)
    largest: Doubles = windows.max(1)
    return largest


def _timing_error(cycles: Floats, edges: Integers, slopes: Doubles) -> float:
    """Infinite if over 1% of the cycles lock more than 1/2000 of a cycle off."""
    points = cycles.shape[1]
    reach, width = max(2, points // POINTS), max(1.0, points / EDGE_POINTS)
    errors = [
        best_start(running_sums(np.pad(cycle, reach, "wrap")), 2 * reach + 1, width, edges, slope)[
            0
        ]
        for cycle, slope in zip(cycles, np.ascontiguousarray(slopes), strict=True)
    ]
    off = np.abs(np.array(errors) - reach)
    return float(np.inf if (off > points / 2000).mean() > 0.01 else off.mean() / reach)


def _mismatch(streams: list[Floats], shapes: Doubles, starts: ArrayLike) -> Doubles:
    """Of one cycle that is run twice over, at starts given in points of the outline."""
    found = [
        outline_mismatch(
            running_sums(np.tile(s, 2)), np.multiply(starts, len(s) / POINTS), float(len(s)), modes
        )
        for s, modes in zip(streams, shapes, strict=True)
    ]
    least: Doubles = consensus(np.array(found)).min(1)
    return least
