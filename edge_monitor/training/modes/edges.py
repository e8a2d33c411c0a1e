"""Finds the edges of a pattern, and learns the shape by which each is timed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.phases.edges import HALF_WIDTH, REACH, around, misfits, time_edges
from edge_monitor.phases.frames import Guides
from edge_monitor.phases.pattern import Edges, Places
from edge_monitor.training.modes.guides import Cycle

MAX_EDGES = 16
BEND_PLACES = 3  # A straight line is fitted through so many places on either side of each.
LEAST_APART = 5  # Edges lie so many places apart.
# A bend is an edge if it is this large in spreads, and this share of the sharpest.
LEAST_BEND = 0.7
LEAST_SHARE = 0.08
ROUNDS = 3
# Some guide must usually misfit an edge's shape by less than this, and far more when shifted.
CLEAR = 0.25
SHARP = 3
LEAST_RISE = 0.03


def learn_edges(
    guides: Guides, cycles: Sequence[Cycle], places: Places, times: Doubles
) -> tuple[Edges, Doubles]:
    """`times` is (cycle, place). Returns the edges, and their times as (cycle, edge)."""
    chosen = _bends(places)
    rough = times[:, chosen]
    timed = rough
    for _ in range(ROUNDS):
        edges = _shapes(guides, cycles, timed)
        timed = np.array(
            [time_edges(guides, c, edges, t) for c, t in zip(cycles, rough, strict=True)]
        )
    edges = _shapes(guides, cycles, timed)
    # A slope fits its shape at any shift, and so cannot time anything.
    wider = (around(guides, c, t, HALF_WIDTH + REACH) for c, t in zip(cycles, timed, strict=True))
    shifted = np.median([misfits(each, edges.shapes)[..., [0, -1]].max(2) for each in wider], 0)
    clear = np.flatnonzero(
        ((edges.misfits < CLEAR) & (shifted > SHARP * edges.misfits + LEAST_RISE)).any(0)
    )
    if len(clear) < 2:  # There is no phase without two.
        clear = clear[:0]
    kept = Edges(edges.times[clear], edges.shapes[:, clear].copy(), edges.misfits[:, clear])
    return kept, timed[:, clear]


def quantile_of_present(values: NDArray[Any], share: float) -> NDArray[Any]:
    """Along the first axis. `np.nanquantile` would take seconds, and warn where all are NaN."""
    ordered = np.sort(values, axis=0)  # NaN goes last.
    last = np.maximum(np.isfinite(ordered).sum(0, keepdims=True) - 1, 0)
    quantile: NDArray[Any] = np.take_along_axis(ordered, np.rint(share * last).astype(int), 0)[0]
    return quantile


def _bends(places: Places) -> Integers:
    """The places around which the levels are furthest from a straight line."""
    noises = np.median(places.spreads[len(places.levels) :], 1, keepdims=True)
    levels = places.levels / noises
    padded = np.pad(levels, ((0, 0), (BEND_PLACES, BEND_PLACES)), "edge")
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * BEND_PLACES + 1, axis=1)
    line = np.arange(-BEND_PLACES, BEND_PLACES + 1)
    straight = nearby.mean(2, keepdims=True) + (nearby @ line)[..., None] * line / (line @ line)
    bends = np.sqrt(((nearby - straight) ** 2).sum((0, 2)))
    # A step bends the signal twice, and its edge belongs between the two bends.
    weights = np.hanning(len(line))
    bends = np.convolve(np.pad(bends, BEND_PLACES, "edge"), weights / weights.sum(), "valid")
    around_each = np.pad(bends, 1)
    bends[(bends < around_each[:-2]) | (bends < around_each[2:])] = 0
    least = max(LEAST_BEND, LEAST_SHARE * bends.max())
    chosen: list[int] = []
    while len(chosen) < MAX_EDGES and bends.max() > least:
        chosen.append(int(bends.argmax()))
        bends[max(0, chosen[-1] - LEAST_APART + 1) : chosen[-1] + LEAST_APART] = 0
    return np.array(sorted(chosen), int)


def _shapes(guides: Guides, cycles: Sequence[Cycle], times: Doubles) -> Edges:
    seen = np.array([around(guides, c, t, HALF_WIDTH) for c, t in zip(cycles, times, strict=True)])
    # Levels differ between cycles, and would blur a median.
    levels = quantile_of_present(np.moveaxis(seen, -1, 0), 0.5)[..., None]
    shapes = np.nan_to_num(quantile_of_present(seen - levels, 0.5)).astype(float)
    usual_misfits = np.median([misfits(each, shapes)[..., 0] for each in seen], axis=0)
    return Edges(np.median(times, axis=0), shapes, usual_misfits)
