"""Finds the cycles of training that an operator paused, and where a pause is therefore usual."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.matching import Match, Matcher
from edge_monitor.phases.pattern import Places
from edge_monitor.phases.pauses import NO_PAUSES, find_pauses

LEAST_PAUSE = 0.04  # This is a share of `seconds`.
PAUSE_REACH = 3  # A pause may lie so many places from those of training.
PAUSE_COST = 0.1
TRIAL_COST = 3.0  # A pause costs this much where none is known to be.
STILL_SLOPE = 0.03  # This is in swings of a guide.
NEARBY = 0.15  # This is a share of the places.
OTHER_LEVEL = 2  # In a pause, some guide lies so many spreads from where a still phase has it,
LEAST_EXTRA = 0.6  # and the places nearby take longer than usual by this share of the pause.
ODD_COST = 4  # Apart from its pauses, a paused cycle costs less than so many times the median.


def learn_pauses(
    places: Places, features: list[Floats], starts: Doubles, frame: float, seconds: float
) -> list[Doubles]:
    """Each cycle's pauses. One that fits badly throughout would pause anywhere, and has none."""
    matcher = Matcher([pausing_anywhere(places)])
    matches = [matcher.match(each) for each in features]
    costs = np.array([match.cost - TRIAL_COST * match.is_paused.sum() for match in matches])
    is_odd = costs > ODD_COST * np.median(costs)
    usual = np.median([match.frames - match.frames[0] for match in matches], axis=0)
    least = LEAST_PAUSE * seconds / frame
    pauses = [NO_PAUSES] * len(features)
    for cycle in np.flatnonzero(~is_odd):
        # The path may also linger in a place that happens to fit the pause best.
        lingers = np.flatnonzero(np.diff(matches[cycle].frames[1:-1]) > least / 2) + 1
        if len(lingers):
            pause_costs = np.full_like(places.penalties, np.inf)
            pause_costs[[*lingers, *lingers + 1]] = PAUSE_COST
            match = Matcher([places._replace(pause_costs=pause_costs)]).match(features[cycle])
            found = find_pauses(match.is_paused, 0.0, 1.0)
            kept = [
                stop - first > least
                and _is_pause(places, features[cycle], match, usual, first, stop)
                for first, stop in found.tolist()
            ]
            pauses[cycle] = starts[cycle] + frame * found[np.array(kept, bool)]
    return pauses


def pausing_anywhere(places: Places) -> Places:
    pause_costs = np.full_like(places.penalties, TRIAL_COST)
    pause_costs[[0, -1]] = np.inf
    return places._replace(pause_costs=pause_costs)


def _is_pause(
    places: Places, features: Floats, match: Match, usual: Doubles, first: float, stop: float
) -> bool:
    """A pause is an extra standstill, at levels that no phase nearby has.

    `usual` is the median path.
    """
    middle = int((first + stop) / 2)
    place = int(np.searchsorted(match.frames, middle))
    reach = round(NEARBY * len(usual))
    nearby = slice(max(0, place - reach), place + reach)
    extra = np.ptp(match.frames[nearby]) - np.ptp(usual[nearby])
    guides = len(places.levels)
    is_still = (np.abs(places.means[guides:, nearby]) < STILL_SLOPE).all(0)
    distances = np.abs(places.levels[:, nearby] - features[middle, :guides, None])
    differs = (distances > OTHER_LEVEL * places.spreads[:guides, nearby]).any(0)
    early, late = features[np.rint(first + (stop - first) * np.array([0.2, 0.8])).astype(int)]
    noises = np.median(places.spreads[guides:], axis=1)
    has_moved = (np.abs(late - early)[:guides] > noises).any()
    return bool(extra > LEAST_EXTRA * (stop - first) and differs[is_still].all() and not has_moved)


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
