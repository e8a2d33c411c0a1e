"""Learns the pattern of one mode from its cycles.

The cycle that is most like the others is the first draft. All are matched with it and averaged,
which shows the edges. Each edge is then timed in every cycle, and the pattern is made anew from the
cycles in their common shape.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats
from edge_monitor.phases.common_shape import Phases, with_lead_and_tail
from edge_monitor.phases.frames import ROUNDING, Guides, with_slopes, without_levels
from edge_monitor.phases.matching import MOVEMENT, Matcher
from edge_monitor.phases.pattern import NO_LIMIT, Pattern, Places
from edge_monitor.phases.pauses import without_pauses
from edge_monitor.training.modes.edges import learn_edges
from edge_monitor.training.modes.guides import Cycle
from edge_monitor.training.modes.pauses import allow_pauses, learn_pauses
from edge_monitor.training.modes.places import (
    TRIALS,
    averaged,
    centred,
    first_draft,
    paths_through,
    places_of,
)

STILL = 0.1  # Signals stand still if none moves by this many swings.
# A cycle keeps this share of `seconds` after its last movement, and this share in any case.
KEPT_STILL = 0.1
ALWAYS_KEPT = 1.5
SHORT_QUANTILE = 0.05  # The lead and the tail are as short as in this share of the cycles.
WAITING_TAIL = 3  # The tail is a wait if a long one is so many times a short one.
SPARE_FRAMES = 2
LONGEST_PENALTY = 2.0
# A still phase is a wait if its durations range over these shares of its median and of the cycle.
WAIT_OF_MEDIAN = 0.55
WAIT_OF_CYCLE = 0.1
# The limit lies this far from the usual cost towards that of a machine that stands still.
LIMIT_SHARE = 0.55
MOST_USUAL = 0.7  # The usual cost counts as this share of that at most.
# By slopes alone, the limit is above the usual cost by this share of what standing still adds,
SLOPE_SHARE = 0.4
LEAST_OVER_NOISE = 0.7  # provided that it adds this share of the usual cost.
LEAST_LIMIT = 1e-9


class Learnt(NamedTuple):
    pattern: Pattern
    phases: list[Phases]  # Each cycle has them.
    costs: Doubles  # Matching each cycle costs this share of the limit.


def learn_pattern(
    guides: Guides,
    cycles: Sequence[Cycle],
    healthy: Flags,
    seconds: float,
    period: float,
    length: float = 0.0,
) -> Learnt:
    """If it can, the common shape lasts whole `period`s, so that every sensor fills it evenly.

    A variant's must have the `length` of its mode's.
    """
    rng = np.random.default_rng(0)
    # Live frames begin anywhere between two samples.
    starts = guides.frame * rng.uniform(-0.5, 0.5, len(cycles))
    levels = _levels(guides, cycles, starts, seconds)
    features = [with_slopes(centred(each)) for each in levels]
    places = averaged(first_draft([features[n] for n in np.flatnonzero(healthy)]), features)
    pauses = learn_pauses(places, features, starts, guides.frame, seconds)
    if any(map(len, pauses)):
        cycles = [
            [without_pauses(signal, own) for signal in cycle]
            for cycle, own in zip(cycles, pauses, strict=True)
        ]
        levels = _levels(guides, cycles, starts, seconds)
        features = [with_slopes(centred(each)) for each in levels]
        places = averaged(places, features)
    times = (np.array(paths_through(places, features)) + 0.5) * guides.frame + starts[:, None]
    edges, edge_times = learn_edges(guides, cycles, places, times)

    # From here on, the pattern has the usual timing and not that of the draft.
    ends = np.array([len(each) for each in levels]) * guides.frame
    durations = np.diff(np.column_stack([np.zeros(len(ends)), edge_times, ends]), axis=1)
    knots = _usual_knots(durations[healthy], guides.frame, period, seconds)
    # On whole steps, the edges round the same way in every cycle.
    knots[:-1] = np.rint(knots[:-1] / guides.step) * guides.step
    if length:
        knots[:-1] *= min(1.0, (length - guides.frame) / (knots[-2] or 1.0))
        knots[-1] = length
    if len(edges.times):
        phases = [Phases(0, knots, with_lead_and_tail(each, knots)) for each in edge_times]
    else:
        phases = [Phases(0, knots, np.array([0, end])) for end in ends]
    actual = np.diff([each.actual for each in phases], axis=1)
    shapes = _common_shapes(guides, levels, starts, phases)
    places = places_of(shapes, _penalties(actual, knots, guides.frame, shapes.shape[1]))
    waits = _waits(places, actual[healthy], knots, guides.frame)
    phases = [each._replace(pauses=own) for each, own in zip(phases, pauses, strict=True)]
    allow_pauses(places, [phases[cycle] for cycle in np.flatnonzero(healthy)], guides.frame)
    matcher = Matcher([places])
    costs = np.array([matcher.match(with_slopes(each)).cost for each in levels])
    pattern = Pattern(
        places=places,
        edges=edges._replace(times=knots[1:-1]),
        seconds=float(knots[-1]),
        limit=_limit(matcher, _standing(places), float(np.median(costs))),
        slope_limit=_slope_limit(matcher, places, levels[:: len(levels) // TRIALS + 1]),
        waits=waits[1:-1] if len(waits) > 1 else np.zeros(1, bool),
    )
    return Learnt(pattern, phases, costs / max(pattern.limit, LEAST_LIMIT))


def match_costs(
    guides: Guides, pattern: Pattern, cycles: Sequence[Cycle], seconds: float
) -> Doubles:
    """What matching each cycle costs, as a share of the pattern's limit."""
    matcher = Matcher([pattern.places])
    levels = _levels(guides, cycles, np.zeros(len(cycles)), seconds)
    costs = np.array([matcher.match(with_slopes(each)).cost for each in levels])
    shares: Doubles = costs / max(pattern.limit, LEAST_LIMIT)
    return shares


def _levels(
    guides: Guides, cycles: Sequence[Cycle], starts: Doubles, seconds: float
) -> list[Floats]:
    """A cycle's samples go on until the next mark, so the rest after its work is left out."""
    usual = round(seconds / guides.frame)
    kept = max(1, round(KEPT_STILL * usual))
    result = []
    for cycle, start in zip(cycles, starts, strict=True):
        levels = guides.levels(cycle, start, cycle[0].end)
        has_moved = (np.abs(levels[kept:] - levels[:-kept]) > STILL).any(1)
        # Movement just before the next mark may be the next cycle's.
        has_moved = has_moved[: -kept // 2]
        last_moved = np.flatnonzero(has_moved).max(initial=0)
        result.append(levels[: max(round(ALWAYS_KEPT * usual), last_moved + kept + 1)])
    return result


def _usual_knots(durations: Doubles, frame: float, period: float, seconds: float) -> Doubles:
    """`durations` is (cycle, phase), with the lead and the tail."""
    usual = np.median(durations, axis=0)
    if len(usual) > 1:
        usual[[0, -1]] = np.quantile(durations[:, [0, -1]], SHORT_QUANTILE, axis=0)
        # After an operator's wait, the next cycle may begin sooner than any did in training.
        if np.quantile(durations[:, -1], 1 - SHORT_QUANTILE) > WAITING_TAIL * usual[-1]:
            usual[-1] /= WAITING_TAIL
        # The verdict must not wait for the end of a long rest.
        usual[-1] = min(usual[-1], max(seconds - usual[:-1].sum(), KEPT_STILL * seconds))
    knots = np.append(0.0, np.cumsum(usual.clip(min=frame)))
    # The next cycle must never reach into the tail.
    spare = SPARE_FRAMES * frame if len(usual) > 1 else 0.0
    knots[-1] = max(knots[-1] - spare, knots[-2] + frame)
    whole_periods = math.floor(knots[-1] / period + ROUNDING) * period
    if whole_periods >= knots[-2] + frame:
        knots[-1] = whole_periods
    return knots


def _common_shapes(
    guides: Guides, levels: list[Floats], starts: Doubles, phases: list[Phases]
) -> Floats:
    """(cycle, place, feature)"""
    places = max(2, round(phases[0].usual[-1] / guides.frame))
    middles = (np.arange(places) + 0.5) * guides.frame
    shapes = []
    for own, start, each in zip(levels, starts, phases, strict=True):
        frames = ((each.actual_times(middles) - start) / guides.frame).astype(int)
        shapes.append(with_slopes(own).take(frames, axis=0, mode="clip"))
    return np.array(shapes)


def _penalties(durations: Doubles, knots: Doubles, frame: float, places: int) -> Floats:
    """A phase that is as far from its usual duration as is common costs about 1."""
    deviations = np.abs(durations - np.diff(knots)).mean(0) / frame
    by_phase = 1 / np.maximum(deviations, 1 / LONGEST_PENALTY)
    phase_of_place = np.searchsorted(knots[1:-1], (np.arange(places) + 0.5) * frame)
    penalties: Floats = by_phase[phase_of_place].astype(np.float32)
    return penalties


def _waits(places: Places, durations: Doubles, knots: Doubles, frame: float) -> Flags:
    levels = places.levels
    usual = np.diff(knots)
    is_still = []
    for start, seconds in zip(knots, usual, strict=False):
        middle = np.array([start + seconds / 4, start + seconds * 3 / 4]) / frame
        first, last = levels.take(middle.astype(int), axis=1, mode="clip").T
        is_still.append(np.abs(last - first).max() < STILL / 2)
    shortest, longest = np.quantile(durations, [0.02, 0.98], axis=0)
    least_range = np.maximum(WAIT_OF_MEDIAN * usual, WAIT_OF_CYCLE * knots[-1])
    waits: Flags = np.array(is_still) & (longest - shortest > least_range)
    return waits


def _standing(places: Places) -> Floats:
    """The features of a machine that stands still, with each place's levels in turn."""
    return np.hstack([places.levels.T, np.zeros_like(places.levels.T)])


def _limit(matcher: Matcher, standing: Floats, usual_cost: float) -> float:
    least = float(matcher.misfits(standing)[:, :MOVEMENT].sum(1).min())
    return LIMIT_SHARE * least + (1 - LIMIT_SHARE) * min(usual_cost, MOST_USUAL * least)


def _slope_limit(matcher: Matcher, places: Places, levels: list[Floats]) -> float:
    costs = [matcher.match(without_levels(with_slopes(each))).cost for each in levels]
    usual_cost = float(np.median(costs))
    # Most of that is noise, which a machine that stands still has as well.
    standing = float(matcher.misfits(without_levels(_standing(places)))[0, :MOVEMENT].sum())
    if standing < LEAST_OVER_NOISE * usual_cost:
        return NO_LIMIT
    return usual_cost + SLOPE_SHARE * standing
