"""Which sensors, and which part of the window, speak for a faulty state against the healthy one."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import kernel
from edge_monitor.config.bundle import Manifest
from edge_monitor.inference.features import dot
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screened
from edge_monitor.protocol.messages import Evidence

MOMENTS = 60
MAX_SENSORS = 3
ENOUGH = 0.7  # of the weight in favour


def find_evidence(
    manifest: Manifest, profile: Profile, window: Screened, faulty: int, healthy: int
) -> Evidence:
    change = window.described - profile.state_means[healthy]

    # A sensor's weight is what the linear path loses without it. Its own terms of the score would
    # mislead: two sensors that merely cancel the oil temperature have huge ones.
    left_out = window.left_out
    contrasts = profile.contrasts(left_out, faulty, healthy)
    overall, *favour = (contrasts @ change).tolist()
    used = [sensor for sensor in range(len(favour)) if sensor not in left_out]
    wanted, named = ENOUGH * sum(max(favour[sensor], 0) for sensor in used), []
    moments = np.zeros(MOMENTS)
    for sensor in sorted(used, key=lambda sensor: -favour[sensor])[:MAX_SENSORS]:
        named.append(manifest.inputs[sensor].sensor)
        first = profile.features.levels[sensor] + 1  # of the features of its shape
        _add_moments(moments, profile.features.bases[sensor], contrasts[0, first:], change[first:])
        if (wanted := wanted - favour[sensor]) <= 0:
            break
    # Otherwise it is their levels that speak, throughout the window.
    edges = _shortest_stretch(moments * (moments.sum() > overall / 3))
    start, end = (round(edge * manifest.machine.window.seconds / MOMENTS, 2) for edge in edges)
    return Evidence(named, (start, end))


@kernel
def _add_moments(moments: Doubles, basis: Floats, weight: Doubles, change: Doubles) -> None:
    """Share out over time what one sensor's shape adds to the score."""
    points, directions = basis.shape
    weights, changes = (
        weight[:directions].astype(np.float32),
        change[:directions].astype(np.float32),
    )
    for at in range(points):
        moments[at * MOMENTS // points] += dot(basis[at], weights) * dot(basis[at], changes)


@kernel
def _shortest_stretch(moments: Doubles) -> tuple[int, int]:
    """That holds enough of the weight. With no weight, it is the whole window."""
    total = np.zeros(MOMENTS + 1)
    for at in range(MOMENTS):
        total[at + 1] = total[at] + max(moments[at], 0.0)
    for length in range(1, MOMENTS if total[-1] else 0):
        for first in range(MOMENTS + 1 - length):
            if total[first + length] >= total[first] + ENOUGH * total[-1]:
                return first, first + length
    return 0, MOMENTS
