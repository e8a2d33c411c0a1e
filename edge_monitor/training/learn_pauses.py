"""Finds the cycles of training that an operator paused, and where a pause is therefore usual."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.matching import Match, Matcher
from edge_monitor.phases.pattern import Places
from edge_monitor.phases.pauses import NO_PAUSES, find_pauses

TRIAL_COST = 3.0  # It is above the penalty, so that a long phase that fits is no pause.
LEAST_PAUSE = 0.04  # This is a share of `seconds`.
PAUSE_REACH = 3  # A pause may lie so many places from those of training.
PAUSE_COST = 0.1
# Within so many frames of a pause, the path passes fewer than so many places.
PASSED_NEAR = 6
MOST_PASSED = 22
PAUSE_LEVEL = 0.1  # In a pause, some guide lies this many swings from where the work has it.
ODD_COST = 4  # Apart from its pauses, a paused cycle costs less than so many times the median.


def learn_pauses(
    places: Places, features: list[Floats], starts: Doubles, frame: float, seconds: float
) -> list[Doubles]:
    """Each cycle's pauses. One that fits badly throughout would pause anywhere, and has none."""
    matcher = Matcher([pausing_anywhere(places)])
    matches = [matcher.match(each) for each in features]
    costs = np.array([match.cost - TRIAL_COST * match.is_paused.sum() for match in matches])
    is_odd = costs > ODD_COST * np.median(costs)
    return [
        NO_PAUSES if odd else _pauses(match, own, start, frame, seconds)
        for odd, match, own, start in zip(is_odd, matches, features, starts, strict=True)
    ]


def pausing_anywhere(places: Places) -> Places:
    pause_costs = np.full_like(places.penalties, TRIAL_COST)
    pause_costs[[0, -1]] = np.inf
    return places._replace(pause_costs=pause_costs)


def _pauses(match: Match, features: Floats, start: float, frame: float, seconds: float) -> Doubles:
    """A pause is extra time. A phase that merely fits badly is paused in, and then passed over."""
    levels = features[:, : features.shape[1] // 2]
    pauses = find_pauses(match.is_paused, start, frame)
    is_pause = pauses[:, 1] - pauses[:, 0] > LEAST_PAUSE * seconds
    for number, (first, stop) in enumerate(np.rint((pauses - start) / frame).astype(int)):
        # A standstill at the levels that the work has before it or after it is only a long phase.
        beside = levels.take([first - PAUSE_REACH - 1, stop + PAUSE_REACH], axis=0, mode="clip")
        difference = np.nan_to_num(np.abs(beside - levels[(first + stop) // 2]))
        before, after = np.searchsorted(match.frames, [first - PASSED_NEAR, stop + PASSED_NEAR])
        is_extra = after - before < MOST_PASSED
        is_pause[number] &= is_extra and difference.max(1).min() > PAUSE_LEVEL
    chosen: Doubles = pauses[is_pause]
    return chosen


def allow_pauses(places: Places, phases: list[Phases], frame: float) -> None:
    """Wherever more than one healthy cycle was paused, any cycle may be."""
    counts = np.zeros(len(places.pause_costs))
    for each in phases:
        for place in (each.usual_stops / frame).astype(int):
            counts[max(0, place - PAUSE_REACH) : place + PAUSE_REACH + 1] += 1
    # A pause before the work or after it would only hold up the cycle's end.
    first, last = phases[0].usual[[1, -2]] / frame if len(phases[0].usual) > 2 else (0, len(counts))
    is_inside = (np.arange(len(counts)) > first + 1) & (np.arange(len(counts)) < last - PAUSE_REACH)
    places.pause_costs[(counts > 1) & is_inside] = PAUSE_COST
