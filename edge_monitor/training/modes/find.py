"""Tells a machine's modes apart in training: by its tags, or by gaps between its cycles."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.config.machine import Machine
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.frames import Guides
from edge_monitor.phases.pauses import with_pauses
from edge_monitor.training.modes.edges import quantile_of_present
from edge_monitor.training.modes.guides import Cycle

MAX_MODES = 32
LEAST_WINDOWS = 8  # A mode with fewer cannot be learnt.
# Without a tag, a mode needs so many cycles, and this share of them.
LEAST_FOUND = 15
LEAST_SHARE = 0.03
LEAST_HEALTHY = 0.3  # In a mode, each component is healthy at least so often, as a share of usual.
TAG_NAME = re.compile(r"recipe|rezept|(?<![a-z])mode(?![a-z])|program|product(?!ion)", re.I)
STEADY_SHARE = 0.8  # A tag keeps one value through this share of the windows.
# Two modes differ in some level by this many swings and this share of it, or in some duration by
# this logarithm.
LEAST_GAP = 0.06
LEAST_GAP_OF_LEVEL = 0.05
LEAST_DURATION_GAP = 0.15
GAP_OVER_WIDTH = 2  # The gap is so many times as wide as the cycles on either side of it lie.
STRAYS = 0.005  # This share of the cycles may lie within the gap, on either side.
POINTS_PER_PHASE = 8

Windows = dict[str, list[Floats]]  # Each sensor has its samples in each window.


def find_tags(machine: Machine, windows: Windows, labels: Integers) -> list[str]:
    """The sensors that tell the mode: those so described, or else those that behave so."""
    described = [name for name in windows if machine.sensors[name].kind == "mode"]
    tags = described or [name for name in windows if _is_tag(machine, name, windows, labels)]
    return tags if len(tags) < len(windows) else []


def _is_tag(machine: Machine, name: str, windows: Windows, labels: Integers) -> bool:
    sensor = machine.sensors[name]
    if sensor.kind or sensor.unit:
        return False
    lowest, values, highest = _quantiles(windows[name]).T
    distinct = np.unique(values[np.isfinite(values)])
    if (lowest == highest).mean() < STEADY_SHARE or len(distinct) > MAX_MODES:
        return False
    groups = [values == value for value in distinct]
    groups = [group for group in groups if group.sum() >= LEAST_WINDOWS]
    if (distinct % 1).any() or not groups or not all(has_healthy(labels, each) for each in groups):
        return False
    if TAG_NAME.search(name):
        return True
    # A temperature in whole degrees is steady too, but the machine does not jump with it.
    others = np.hstack(
        [_quantiles(each) for other, each in windows.items() if other != name] or [values[:, None]]
    )
    return len(groups) > 1 and all(_lie_apart(others[a], others[b]) for a, b in pairwise(groups))


def _quantiles(windows: list[Floats]) -> Doubles:
    """(window, 3): the lowest, middle and highest sample of each."""
    by_sample = np.full((max(map(len, windows)) or 1, len(windows)), np.nan, np.float32)
    for column, samples in zip(by_sample.T, windows, strict=True):
        column[: len(samples)] = samples
    return np.column_stack([quantile_of_present(by_sample, share) for share in (0, 0.5, 1)])


def _lie_apart(one: Doubles, other: Doubles) -> bool:
    low, middle, high = (
        np.array([quantile_of_present(group, share) for group in (one, other)])
        for share in (0.1, 0.5, 0.9)
    )
    return bool((np.abs(middle[0] - middle[1]) > GAP_OVER_WIDTH * (high - low).max(0)).any())


def has_healthy(labels: Integers, chosen: Flags) -> bool:
    """Where some component is seldom healthy, the windows may differ by that fault alone."""
    is_healthy = labels == 0
    is_common = is_healthy[chosen].mean(0) >= LEAST_HEALTHY * is_healthy.mean(0)
    return bool((is_common & is_healthy[chosen].any(0)).all())


def split_in_two(
    guides: Guides, cycles: Sequence[Cycle], phases: Sequence[Phases], labels: Integers, total: int
) -> Flags | None:
    """The cycles beyond the clearest gap, if there is one. The machine has `total` cycles."""
    least = max(LEAST_FOUND, round(LEAST_SHARE * total))
    levels = np.array([_levels(guides, *pair) for pair in zip(cycles, phases, strict=True)])
    durations = np.log(np.array([each.durations for each in phases]) + phases[0].usual[-1] / 10)
    least_gaps = np.fmax(LEAST_GAP, LEAST_GAP_OF_LEVEL * quantile_of_present(np.abs(levels), 0.5))
    gaps = [_gap(column, least, gap) for column, gap in zip(levels.T, least_gaps, strict=True)]
    for column in durations.T:
        clearness, beyond = _gap(column, least, LEAST_DURATION_GAP)
        # Cycles with a wait lie apart from those without, but not close together.
        if clearness and _lie_apart(column[beyond, None], column[~beyond, None]):
            gaps.append((clearness, beyond))
    for clearness, beyond in sorted(gaps, key=lambda gap: -gap[0]):
        if clearness and has_healthy(labels, beyond) and has_healthy(labels, ~beyond):
            return beyond
    return None


def _levels(guides: Guides, cycle: Cycle, phases: Phases) -> Doubles:
    """Each guide's lowest and highest level, which a mismatch of phases hardly moves."""
    shares = (np.arange(POINTS_PER_PHASE) + 0.5) / POINTS_PER_PHASE
    times = (phases.actual[:-1] + np.diff(phases.actual) * shares[:, None]).ravel()
    seen = (
        np.array([signal.at(with_pauses(times, phases.pauses)) for signal in cycle]).T
        / guides.swings
    )
    return np.concatenate([quantile_of_present(seen, share) for share in (0.05, 0.95)])


def _gap(values: Doubles, least: int, least_gap: float) -> tuple[float, Flags]:
    """How clear the clearest gap is, or 0 for none, and which values lie above it."""
    ordered = np.sort(values[np.isfinite(values)])
    strays = int(STRAYS * len(ordered))
    cuts = np.arange(least + strays, len(ordered) - least - strays + 1)
    if not len(cuts):
        return 0.0, np.zeros(len(values), bool)
    below = cuts - 1 - strays
    above = cuts + strays
    gaps = ordered[above] - ordered[below]
    widths = np.maximum(
        ordered[below] - ordered[below - least + 1], ordered[above + least - 1] - ordered[above]
    )
    clearness = gaps / np.maximum(GAP_OVER_WIDTH * widths, least_gap)
    best = clearness.argmax()
    middle = (ordered[above[best]] + ordered[below[best]]) / 2
    return float(clearness[best]) if clearness[best] > 1 else 0.0, values > middle
