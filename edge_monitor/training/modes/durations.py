"""Learns how long each phase of a mode takes when the machine is healthy, and names the phases."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags
from edge_monitor.config.machine import Sensor
from edge_monitor.inference.durations import Durations
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.frames import Guides
from edge_monitor.phases.pattern import Pattern

# A duration is never known better than to these shares of a step, and of the duration itself.
STEP_ERROR = 0.5
RELATIVE_ERROR = 0.002
USUAL_QUANTILE = 0.99
ALLOWANCE = 1.5  # This multiplies the distance at that quantile.
LEAST_SPREADS = 5  # One phase alone is never unusual within so many.
CYCLES_PER_PHASE = 3  # If fewer cycles were never paused, the others count too.
MOVING = 2.5  # A guide moves in a phase if it changes by this many spreads.
WHOLE_NUMBER = 1e-3
MOSTLY = 0.8  # A frame in which a step ends has the mean of two values.
MAX_STEPS = 40  # A tag of the program's step has no more values.


def learn_durations(
    guides: Guides,
    pattern: Pattern,
    sensors: dict[str, Sensor],
    phases: list[Phases],
    healthy: Flags,
) -> Durations:
    """`sensors` has the guides. `phases` and `healthy` have an item for each cycle."""
    durations = np.array([each.durations for each in phases])
    timed = ~pattern.waits
    never_paused = healthy & [each.are_timed.all() for each in phases]
    if never_paused.sum() > CYCLES_PER_PHASE * len(timed):
        healthy = never_paused
    usual = durations[healthy][:, timed]
    precision, distances = _fit(usual, usual, guides.step)
    # A few bad cycles among the healthy ones must not loosen the rest.
    kept = distances <= np.quantile(distances, USUAL_QUANTILE)
    precision, distances = _fit(usual[kept], usual, guides.step)
    # Cycles fit a Gaussian of their own better than new ones will.
    optimism = len(usual) / max(1, len(usual) - timed.sum() - 2)
    least = timed.sum() + LEAST_SPREADS**2
    limit = optimism * max(ALLOWANCE * np.quantile(distances, USUAL_QUANTILE), least)
    whole = np.zeros((len(timed), len(timed)))
    whole[np.ix_(timed, timed)] = precision / limit
    return Durations(
        names=np.array(_names(guides, pattern, sensors)),
        waits=pattern.waits,
        longest=durations.max(0),
        means=durations[healthy][kept].mean(0),
        precision=whole,
    )


def _fit(fitted: Doubles, all_cycles: Doubles, step: float) -> tuple[Doubles, Doubles]:
    means = fitted.mean(0)
    errors = (STEP_ERROR * step) ** 2 + (RELATIVE_ERROR * means) ** 2
    covariance = (fitted - means).T @ (fitted - means) / len(fitted) + np.diag(errors)
    precision = np.linalg.inv(covariance)
    return precision, ((all_cycles - means) @ precision * (all_cycles - means)).sum(1)


def step_tags(guides: Guides, pattern: Pattern, sensors: dict[str, Sensor]) -> list[int]:
    """The guides that count the steps of the machine's program, and so have whole values."""
    tags = []
    for guide, sensor in enumerate(sensors.values()):
        readings = pattern.places.levels[guide] * guides.swings[guide]
        is_whole = np.abs(readings - readings.round()) < WHOLE_NUMBER
        steps = len(np.unique(readings[is_whole].round()))
        is_plain = not (sensor.unit or sensor.kind)
        counts = is_whole.mean() > MOSTLY and 2 < steps < min(MAX_STEPS, len(readings) / 8)
        if sensor.kind == "step" or (is_plain and counts):
            tags.append(guide)
    return tags


def _names(guides: Guides, pattern: Pattern, sensors: dict[str, Sensor]) -> list[str]:
    """A phase goes by the step tag, or by the guide that moves most in it or into it."""
    times = pattern.edges.times
    if not len(times):
        return ["the cycle"]
    levels = pattern.places.levels
    spreads = np.median(pattern.places.spreads[: len(sensors)], axis=1)
    names = list(sensors)
    tags = step_tags(guides, pattern, sensors)
    result = []
    before = levels[:, 0]
    for number, (start, seconds) in enumerate(zip(times, np.diff(times), strict=False), 1):
        places = ((start + seconds * np.array([0.2, 0.5, 0.8])) / guides.frame).astype(int)
        early, middle, late = levels.take(places, axis=1, mode="clip").T
        guide = int((np.abs(late - early) / spreads).argmax())
        if tags:
            words = f"{names[tags[0]]} {(middle * guides.swings)[tags[0]]:.0f}"
        elif abs(late[guide] - early[guide]) > MOVING * spreads[guide]:
            words = f"{names[guide]} {'rising' if late[guide] > early[guide] else 'falling'}"
        else:
            guide = int((np.abs(middle - before) / spreads).argmax())
            reading = f"{float(f'{middle[guide] * guides.swings[guide]:.3g}'):g}"
            words = f"{names[guide]} at {reading} {sensors[names[guide]].unit}".strip()
        result.append(f"phase {number} ({words})")
        before = middle
    return result
