"""Which sensors, and which part of the window, speak for a faulty state against the healthy one.

The linear path's score is a sum over sensors and moments, so it can be taken apart exactly.
"""

import numpy as np

from edge_monitor.bundle import Manifest
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screened
from edge_monitor.messages import Evidence

MOMENTS = 60
MOST_SENSORS = 3
ENOUGH = 0.7  # of the weight in favour


def find_evidence(
    manifest: Manifest, profile: Profile, window: Screened, faulty: int, healthy: int
) -> Evidence:
    described, left_out, seconds = (
        window.described,
        window.left_out,
        manifest.machine.window.seconds,
    )
    weights, _ = profile.discriminant(left_out)
    weight, change = weights[faulty] - weights[healthy], described - profile.state_means[healthy]
    favour = np.add.reduceat(weight * change, profile.features.levels)
    favour[list(left_out)] = -np.inf
    ranked = np.argsort(-favour)[:MOST_SENSORS]
    count = 1 + (np.cumsum(favour[ranked])[:-1] < ENOUGH * favour.clip(0).sum()).sum()

    moments = np.zeros(MOMENTS)
    for sensor in ranked[:count]:
        basis = profile.features.summaries[sensor].basis
        level, *shape, _ = profile.features.columns[sensor]
        by_point = (basis @ weight[shape]) * (basis @ change[shape])
        moment = np.arange(len(basis)) * MOMENTS // len(basis)
        moments += np.bincount(moment, by_point, MOMENTS) + weight[level] * change[level] / MOMENTS

    # The shortest stretch that holds enough. A change of level spreads over the whole window.
    total = np.append(0, moments.clip(0).cumsum())
    stops = np.searchsorted(total, total + ENOUGH * total[-1])
    lengths = np.where(stops <= MOMENTS, stops - np.arange(MOMENTS + 1), MOMENTS)
    first, length = int(lengths.argmin()), int(lengths.min())
    if not 0 < length < MOMENTS / 2:
        first, length = 0, MOMENTS
    start, end = (round(edge * seconds / MOMENTS, 2) for edge in (first, first + length))
    return Evidence([manifest.inputs[i].sensor for i in ranked[:count]], (start, end))
