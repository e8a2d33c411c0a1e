"""Which sensors, and which part of the window, speak for a faulty state against the healthy one."""

import numpy as np

from edge_monitor.arrays import Doubles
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
    change = window.described - profile.state_means[healthy]

    # A sensor's weight is what the linear path loses without it. Its own terms of the score would
    # mislead: two sensors that merely cancel the oil temperature have huge ones.
    used = sorted(set(range(len(manifest.inputs))) - window.left_out)
    contrasts = profile.contrasts(window.left_out, faulty, healthy)
    weight, favour = contrasts[0], (contrasts[1:] @ change)[used]
    ranked = np.argsort(-favour)[:MOST_SENSORS]
    ranked = ranked[: 1 + (np.cumsum(favour[ranked])[:-1] < ENOUGH * favour.clip(0).sum()).sum()]

    moments = np.zeros(MOMENTS)
    for sensor in (used[n] for n in ranked):
        basis = profile.features.summaries[sensor].basis
        shape = profile.features.columns[sensor][1:-1]
        by_point = (basis @ np.array([weight[shape], change[shape]], np.float32).T).prod(1)
        moments += np.bincount(np.arange(len(basis)) * MOMENTS // len(basis), by_point, MOMENTS)
    # Otherwise it is their levels that speak, throughout the window.
    by_shape = moments.sum() > weight @ change / 3
    edges = _shortest_stretch(moments) if by_shape else (0, MOMENTS)
    start, end = (round(edge * manifest.machine.window.seconds / MOMENTS, 2) for edge in edges)
    return Evidence([manifest.inputs[used[n]].sensor for n in ranked], (start, end))


def _shortest_stretch(moments: Doubles) -> tuple[int, int]:
    """That holds enough of the weight."""
    total = np.append(0, moments.clip(0).cumsum())
    stops = np.searchsorted(total, total + ENOUGH * total[-1])
    lengths = np.where(stops <= MOMENTS, stops - np.arange(MOMENTS + 1), MOMENTS)
    first, length = int(lengths.argmin()), int(lengths.min())
    return (first, first + length) if length else (0, MOMENTS)
