"""Finds the cycles of training that an operator paused, and where a pause is therefore usual."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.matching import Matcher
from edge_monitor.phases.pattern import Places
from edge_monitor.phases.pauses import NO_PAUSES, find_pauses

LEAST_PAUSE = 0.04  # This is a share of `seconds`.
PAUSE_REACH = 3  # A pause may lie so many places from those of training.
PAUSE_COST = 0.1
TRIAL_COST = 3.0  # A pause costs this much where none is known to be.
STILL_SLOPE = 0.03  # This is in swings of a guide.
NEARBY = 0.15  # This is a share of the places.
# In a pause, some guide lies so many swings and so many spreads from where a still phase has it.
PAUSE_LEVEL = 0.1
PAUSE_SPREADS = 4
ODD_COST = 4  # Apart from its pauses, a paused cycle costs less than so many times the median.


def learn_pauses(
    places: Places, features: list[Floats], starts: Doubles, frame: float, seconds: float
) -> list[Doubles]:
    """Each cycle's pauses. One that fits badly throughout would pause anywhere, and has none."""
    matcher = Matcher([pausing_anywhere(places)])
    matches = [matcher.match(each) for each in features]
    costs = np.array([match.cost - TRIAL_COST * match.is_paused.sum() for match in matches])
    is_odd = costs > ODD_COST * np.median(costs)
    pauses = []
    for odd, match, own, start in zip(is_odd, matches, features, starts, strict=True):
        # The path may also linger in a place that happens to fit the pause best.
        lingers = np.diff(match.frames[1:-1]) > LEAST_PAUSE * seconds / frame / 2
        if odd or not lingers.any():
            pauses.append(NO_PAUSES)
            continue
        pause_costs = np.full_like(places.penalties, np.inf)
        for place in np.flatnonzero(lingers) + 1:
            pause_costs[place : place + 2] = PAUSE_COST
        pauses.append(_pauses(places._replace(pause_costs=pause_costs), own, start, frame, seconds))
    return pauses


def pausing_anywhere(places: Places) -> Places:
    pause_costs = np.full_like(places.penalties, TRIAL_COST)
    pause_costs[[0, -1]] = np.inf
    return places._replace(pause_costs=pause_costs)


def _pauses(
    places: Places, features: Floats, start: float, frame: float, seconds: float
) -> Doubles:
    """A standstill at the levels of a phase nearby is no pause, but only more of that phase."""
    match = Matcher([places]).match(features)
    pauses = find_pauses(match.is_paused, start, frame)
    guides = len(places.levels)
    is_still = (np.abs(places.means[guides:]) < STILL_SLOPE).all(0)
    tolerances = np.maximum(PAUSE_SPREADS * places.spreads[:guides], PAUSE_LEVEL)
    is_pause = pauses[:, 1] - pauses[:, 0] > LEAST_PAUSE * seconds
    for number, middle in enumerate(((pauses.mean(1) - start) / frame).astype(int)):
        distances = np.abs(np.arange(len(is_still)) - np.searchsorted(match.frames, middle))
        differs = (np.abs(places.levels - features[middle, :guides, None]) > tolerances).any(0)
        is_pause[number] &= differs[is_still & (distances < NEARBY * len(is_still))].all()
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
