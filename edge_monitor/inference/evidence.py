"""Which sensors, and which part of the window, speak for a faulty state against the healthy one."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import kernel
from edge_monitor.inference.features import dot
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.protocol.messages import Evidence

MOMENTS = 60  # The window is divided into this many.
MAX_SENSORS = 3
ENOUGH = 0.7  # The evidence covers this share of the weight in favour.
LEAST_FROM_SHAPES = 1 / 3  # With less of the weight, it is the levels that speak, throughout.


def find_evidence(screen: Screen, screened: Screened, faulty: int, healthy: int) -> Evidence:
    profile = screened.profile
    change = screened.described - profile.state_means[healthy]

    # A sensor's weight is what the linear path loses without it. Its own terms of the score would
    # mislead: two sensors that merely cancel the oil temperature have huge ones.
    broken = screened.broken
    contrasts = profile.contrasts(broken, faulty, healthy)
    overall, *without = (contrasts @ change).tolist()
    weights = {i: overall - rest for i, rest in enumerate(without) if i not in broken}
    named = _weightiest(weights)

    moments = np.zeros(MOMENTS)
    for sensor in named:
        first = profile.features.shape_start(sensor)
        _add_moments(moments, profile.features.bases[sensor], contrasts[0, first:], change[first:])
    stretch = (0, MOMENTS)
    if moments.sum() > LEAST_FROM_SHAPES * overall:
        stretch = _shortest_stretch(moments)
    start, end = (round(moment * screen.seconds / MOMENTS, 2) for moment in stretch)
    return Evidence(screen.names(named), (start, end))


def _weightiest(weights: dict[int, float]) -> list[int]:
    wanted = ENOUGH * sum(max(weight, 0) for weight in weights.values())
    sensors = []
    for sensor in sorted(weights, key=lambda sensor: -weights[sensor])[:MAX_SENSORS]:
        sensors.append(sensor)
        wanted -= weights[sensor]
        if wanted <= 0:
            break
    return sensors


@kernel
def _add_moments(moments: Doubles, basis: Floats, weight: Doubles, change: Doubles) -> None:
    """Shares out over time what one sensor's shape adds to the score."""
    points, directions = basis.shape
    weights = weight[:directions].astype(np.float32)
    changes = change[:directions].astype(np.float32)
    for at in range(points):
        moments[at * MOMENTS // points] += dot(basis[at], weights) * dot(basis[at], changes)


@kernel
def _shortest_stretch(moments: Doubles) -> tuple[int, int]:
    """The shortest run of moments that holds enough of the weight, or else the whole window."""
    total = np.zeros(MOMENTS + 1)
    for at in range(MOMENTS):
        total[at + 1] = total[at] + max(moments[at], 0.0)
    if total[-1] > 0:
        for length in range(1, MOMENTS):
            for first in range(MOMENTS + 1 - length):
                if total[first + length] >= total[first] + ENOUGH * total[-1]:
                    return first, first + length
    return 0, MOMENTS
