"""Which sensors, and which part of the window, speak for a faulty state against the healthy one.

The linear path's score is a sum over sensors and moments, so it can be taken apart exactly.
"""

from collections.abc import Sequence

import numpy as np

from edge_monitor.arrays import Doubles
from edge_monitor.inference.profile import LeftOut, Profile
from edge_monitor.messages import Evidence

MOMENTS = 60
MOST_SENSORS = 3
ENOUGH = 0.7  # of the weight in favour


def find_evidence(
    profile: Profile,
    sensors: Sequence[str],
    seconds: float,
    described: Doubles,
    left_out: LeftOut,
    faulty: int,
    healthy: int,
) -> Evidence:
    weights, _ = profile.discriminant(left_out)
    weight, change = weights[faulty] - weights[healthy], described - profile.state_means[healthy]
    favour = np.add.reduceat(weight * change, profile.features.levels)
    favour[list(left_out)] = -np.inf
    ranked = np.argsort(-favour)[:MOST_SENSORS]
    count = 1 + (np.cumsum(favour[ranked])[:-1] < ENOUGH * favour.clip(0).sum()).sum()

    moments = np.zeros(MOMENTS)
    for sensor in ranked[:count]:
        basis, (level, *shape, _) = (
            profile.features.summaries[sensor].basis,
            profile.features.columns[sensor],
        )
        by_point = (basis @ weight[shape]) * (basis @ change[shape])
        total = np.interp(
            np.linspace(0, len(basis), MOMENTS + 1),
            np.arange(len(basis) + 1),
            np.append(0, by_point.cumsum()),
        )
        moments += np.diff(total) + weight[level] * change[level] / MOMENTS

    # The shortest stretch that holds enough. A change of level spreads over the whole window.
    total = np.append(0, moments.clip(0).cumsum())
    stops = np.searchsorted(total, total + ENOUGH * total[-1])
    lengths = np.where(stops <= MOMENTS, stops - np.arange(MOMENTS + 1), MOMENTS)
    first, length = int(lengths.argmin()), int(lengths.min())
    if not 0 < length < MOMENTS / 2:
        first, length = 0, MOMENTS
    start, end = (round(edge * seconds / MOMENTS, 2) for edge in (first, first + length))
    return Evidence([sensors[i] for i in ranked[:count]], (start, end))
