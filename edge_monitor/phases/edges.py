"""Times each edge of a cycle to a sample, once the frames have told roughly where it is.

Shapes are compared by correlation, so a fault that changes an edge's height does not move it.
"""

from collections.abc import Sequence

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.kernel import summing_kernel
from edge_monitor.phases.frames import Guides, Signal
from edge_monitor.phases.pattern import Edges

# These two are in frames, on either side of an edge.
HALF_WIDTH = 4
REACH = 2
MAX_SEARCHES = 3
# Of two shifts that fit equally, the smaller wins: the furthest costs this much.
FAR_PENALTY = 0.05
LEAST_MISFIT = 0.01
LEAST_PRESENT = 0.5  # A comparison needs this share of its samples.


def around(guides: Guides, signals: Sequence[Signal], times: Doubles, frames: int) -> Floats:
    """(guide, edge, step): the signals for so many frames on either side of each time."""
    steps = frames * round(guides.frame / guides.step)
    wanted = times[:, None] + guides.step * np.arange(-steps, steps + 1)
    return np.array([signal.at(wanted) for signal in signals])


def time_edges(guides: Guides, signals: Sequence[Signal], edges: Edges, rough: Doubles) -> Doubles:
    """The result must not depend on where the frames put an edge, which a mark can change."""
    # An edge that lay between two samples would round now one way and now the other.
    fastest = signals[0]
    times = fastest.start + np.rint((rough - fastest.start) * fastest.hz) / fastest.hz
    reach = REACH * round(guides.frame / guides.step)
    for _ in range(MAX_SEARCHES):
        shifts = _best_shifts(guides, signals, edges, times)
        times = times + guides.step * shifts
        if (np.abs(shifts) < reach).all():  # Otherwise a better fit may lie further on.
            break
    in_order: Doubles = np.maximum.accumulate(times)
    return in_order


def _best_shifts(
    guides: Guides, signals: Sequence[Signal], edges: Edges, times: Doubles
) -> Integers:
    """In steps. Each guide's say in an edge grows with how well it usually fits there."""
    misfit = misfits(around(guides, signals, times, HALF_WIDTH + REACH), edges.shapes)
    reach = misfit.shape[2] // 2
    shifts = np.arange(-reach, reach + 1)
    costs = np.log(misfit + edges.misfits[..., None] + LEAST_MISFIT).sum(0)
    best: Integers = shifts[(costs + FAR_PENALTY * np.abs(shifts) / reach).argmin(1)]
    return best


@summing_kernel
def misfits(seen: Floats, shapes: Doubles) -> Doubles:
    """(guide, edge, shift): 0 for a perfect correlation, and 1 for none or for too few samples."""
    guides, edges, steps = shapes.shape
    result = np.ones((guides, edges, seen.shape[2] - steps + 1))
    for guide in range(guides):
        for edge in range(edges):
            shape = shapes[guide, edge]
            present = np.isfinite(seen[guide, edge])
            weights = present.astype(np.float64)
            values = np.where(present, seen[guide, edge], 0).astype(np.float64)
            for shift in range(result.shape[2]):
                count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
                for at in range(steps):
                    x = values[shift + at]
                    y = shape[at] * weights[shift + at]
                    count += weights[shift + at]
                    sum_x += x
                    sum_y += y
                    sum_xx += x * x
                    sum_yy += y * y
                    sum_xy += x * y
                if count < LEAST_PRESENT * steps:
                    continue
                spread_x = sum_xx - sum_x * sum_x / count
                spread_y = sum_yy - sum_y * sum_y / count
                if spread_x > 1e-12 * sum_xx and spread_y > 1e-12 * sum_yy:
                    correlation = (sum_xy - sum_x * sum_y / count) / np.sqrt(spread_x * spread_y)
                    result[guide, edge, shift] = 1 - max(correlation, 0.0)
    return result
