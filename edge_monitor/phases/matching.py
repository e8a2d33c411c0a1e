"""Matches frames with the places of patterns, by dynamic time warping.

A *path* goes through a pattern's places in order, and gives every frame at least one of them. From
one frame to the next it moves on by one place for free. Staying, or passing a further place within
the same frame, costs that place's penalty. Each pairing also costs its *misfit*: how much worse the
frame fits that place than the one that it fits best. So a fault that shifts all levels costs
little, and a machine at rest cannot pass for a cycle, since it misfits most places.

At some places the machine may *pause*, as when an operator stops it to set the part straight. A
frame then costs only what its slopes do, whatever its levels are.

The places of all patterns lie end to end, and `bounds` says where each pattern's begin.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.kernel import kernel
from edge_monitor.phases.pattern import Pattern, Places

PAUSE_SPREAD = 0.05  # In a pause, slopes scatter by this many swings.
WORST_FIT = 4.5  # No feature costs more than at three spreads, so a bad sensor is outvoted.
FORGIVEN = 0.2  # A frame may have this share of the worst cost at every place, and yet no misfit.
NO_SAMPLES = 0.2  # A frame without samples has this share of the worst cost as its misfit.
SLOPE_VAGUENESS = 0.3
AT_HOME = 0.05  # With this share at a first or last place, the machine stands between cycles.
CLEARLY_BETTER = 0.5  # Another pattern holds up the end of a cycle only at this share of its cost.
MOVE_ON, STAY, PASS, PAUSE = range(4)
MOVEMENT = -1  # After the places, this column of the misfits has what a frame costs in a pause.
NOT_FOUND = -1


class Match(NamedTuple):
    pattern: int
    cost: float
    frames: Doubles  # The path is at each place in this frame, on average.
    is_paused: Flags  # Each frame has a flag.


def matcher_of(patterns: Sequence[Pattern]) -> "Matcher":
    variants = sum(pattern.mode != number for number, pattern in enumerate(patterns))
    return Matcher([pattern.places for pattern in patterns], variants)


class Matcher:
    def __init__(self, patterns: Sequence[Places], variants: int = 0) -> None:
        """The last so many patterns are `variants`, which add nothing to the others' misfits."""
        self.bounds = np.cumsum([0, *(len(places.penalties) for places in patterns)])
        self.penalties = np.concatenate([places.penalties for places in patterns])
        self.pause_costs = np.concatenate([places.pause_costs for places in patterns])
        self._means = np.concatenate([places.means for places in patterns], axis=1)
        spreads = np.concatenate([places.spreads for places in patterns], axis=1)
        self._weights = (0.5 / spreads**2).astype(np.float32)
        # Without this, a place whose features scatter widely would fit anything.
        self._vagueness = np.log(spreads / spreads.min(1, keepdims=True)).astype(np.float32)
        self._slope_vagueness = self._vagueness * np.float32(SLOPE_VAGUENESS)
        self._home_places = np.concatenate(
            [self.bounds[:-1], self.bounds[:-1] + 1, self.bounds[1:] - 1]
        )
        vagueness = self._vagueness[:, self._home_places].sum(0)
        self._home_misfits = AT_HOME * WORST_FIT * len(spreads) + 1 + vagueness / 2
        self._own_places = self.bounds[-1 - variants]

    def misfits(self, features: Floats) -> Floats:
        """(frame, place), and a last column of `MOVEMENT`."""
        # By slopes alone, the vagueness of the edges would be nearly all that a true cycle costs.
        has_levels = np.isfinite(features[:, : features.shape[1] // 2]).any()
        vagueness = self._vagueness if has_levels else self._slope_vagueness
        return _misfits(features, self._means, self._weights, vagueness, self._own_places)

    def is_at_home(self, misfits: Floats) -> Flags:
        """Which frames look like the start or the end of a cycle."""
        at_home: Flags = (misfits[:, self._home_places] < self._home_misfits).any(1)
        return at_home

    def match(self, features: Floats, spare: int = 0, patterns: Sequence[int] = (0,)) -> Match:
        """The best path to the last frame. It may leave out up to `spare` frames at the start."""
        misfits = self.misfits(features)
        matches = []
        for each in patterns:
            own = slice(self.bounds[each], self.bounds[each + 1])
            penalties = self.penalties[own].copy()
            penalties[[0, -1]] = 0  # The machine may wait before its cycle, and after it.
            path = _best_path(misfits, own.start, penalties, self.pause_costs[own], spare)
            matches.append(Match(each, *path))
        return min(matches, key=lambda match: match.cost)


@kernel
def _misfits(
    features: Floats, means: Floats, weights: Floats, vagueness: Floats, own_places: int
) -> Floats:
    count, places = means.shape
    misfits = np.zeros((len(features), places + 1), np.float32)
    worst = WORST_FIT * count
    for frame in range(len(features)):
        present = np.isfinite(features[frame]).sum()
        if not present:
            misfits[frame] = NO_SAMPLES * worst
            continue
        row = misfits[frame, :MOVEMENT]
        _add_costs(features[frame], means, weights, vagueness, row)
        row *= np.float32(count / present)
        best_of_all = np.float32(min(row.min(), FORGIVEN * worst))
        row[:own_places] -= np.float32(min(row[:own_places].min(), FORGIVEN * worst))
        row[own_places:] -= best_of_all
        for slope in features[frame, count // 2 :]:
            if math.isfinite(slope):
                misfits[frame, MOVEMENT] += min(0.5 * (slope / PAUSE_SPREAD) ** 2, WORST_FIT)
    return misfits


@kernel
def _add_costs(
    frame: Floats, means: Floats, weights: Floats, vagueness: Floats, costs: Floats
) -> None:
    for feature in range(len(frame)):
        value = frame[feature]
        if math.isfinite(value):
            for place in range(len(costs)):
                change = value - means[feature, place]
                cost = weights[feature, place] * change * change + vagueness[feature, place]
                costs[place] += min(cost, np.float32(WORST_FIT))


@kernel
def _step(
    misfits: Floats,
    first: int,
    penalties: Floats,
    pause_costs: Floats,
    costs: Doubles,
    moves: NDArray[np.int8],
    entry_cost: float,
) -> None:
    """Takes the best path to each of a pattern's places on by one frame, and notes its move.

    `misfits` is the frame's, and the pattern's places begin at `first` in it.
    """
    moving_on = entry_cost
    passing = math.inf
    for place in range(len(costs)):
        best = moving_on
        moves[place] = MOVE_ON
        if costs[place] + penalties[place] < best:
            best = costs[place] + penalties[place]
            moves[place] = STAY
        if passing + penalties[place] < best:
            best = passing + penalties[place]
            moves[place] = PASS
        best += misfits[first + place]
        pausing = costs[place] + pause_costs[place] + misfits[MOVEMENT]
        if pausing < best:
            best = pausing
            moves[place] = PAUSE
        moving_on = costs[place]
        passing = best
        costs[place] = best


@kernel
def _best_path(
    misfits: Floats, first: int, penalties: Floats, pause_costs: Floats, spare: int
) -> tuple[float, Doubles, Flags]:
    places = len(penalties)
    costs = np.full(places, math.inf)
    moves = np.empty((len(misfits), places), np.int8)
    for frame in range(len(misfits)):
        entry_cost = 0.0 if frame <= spare else math.inf
        _step(misfits[frame], first, penalties, pause_costs, costs, moves[frame], entry_cost)
    totals = np.zeros(places)
    counts = np.zeros(places)
    is_paused = np.zeros(len(misfits), np.bool_)
    frame = len(misfits) - 1
    place = places - 1
    while place >= 0:
        move = moves[frame, place]
        if move == PAUSE:
            is_paused[frame] = True
        else:
            totals[place] += frame
            counts[place] += 1
        if move != PASS:
            frame -= 1
        if move in (MOVE_ON, PASS):
            place -= 1
    return costs[-1], totals / counts, is_paused


@kernel
def follow(
    misfits: Floats,
    first_frame: int,
    bounds: Integers,
    penalties: Floats,
    pause_costs: Floats,
    limits: Doubles,
    lead: int,
    longest: int,
    costs: Doubles,
    starts: Integers,
    best_end: Doubles,
) -> tuple[int, int]:
    """Takes on the paths in `costs` and `starts`, which may begin at any frame.

    It stops at the first frame that ends a cycle, and returns how many frames it took and the last
    place of that cycle's pattern. A cycle has ended once its last place explains the frames since
    its start better than any other place does. `limits` has one for each place. `best_end` keeps
    the cheapest end so far, certain or not: its first frame, its stop and its share of the limit.
    """
    moves = np.empty(len(costs), np.int8)
    for row in range(len(misfits)):
        frame = first_frame + row
        for pattern in range(len(bounds) - 1):
            own = slice(bounds[pattern], bounds[pattern + 1])
            first = bounds[pattern]
            _step(
                misfits[row], first, penalties[own], pause_costs[own], costs[own], moves[own], 0.0
            )
            _carry_starts(starts[own], moves[own], frame)
        for place in range(len(costs)):
            if costs[place] > limits[place] or frame - starts[place] > longest:
                costs[place] = math.inf
        for pattern in range(len(bounds) - 1):
            last = bounds[pattern + 1] - 1
            if costs[last] < best_end[2] * limits[last]:
                best_end[0] = starts[last]
                best_end[1] = frame + 1
                best_end[2] = costs[last] / limits[last]
            if costs[last] < math.inf and _is_best(costs, starts, bounds[pattern], last, lead):
                return row + 1, last
    return len(misfits), NOT_FOUND


@kernel
def _carry_starts(starts: Integers, moves: NDArray[np.int8], frame: int) -> None:
    moving_on = frame
    for place in range(len(starts)):
        before = starts[place]
        if moves[place] == MOVE_ON:
            starts[place] = moving_on
        elif moves[place] == PASS:
            starts[place] = starts[place - 1]
        moving_on = before


@kernel
def _is_best(costs: Doubles, starts: Integers, first: int, last: int, lead: int) -> bool:
    """Paths that began much later have had fewer frames to explain, and so do not count."""
    for rival in range(len(costs)):
        share = 1.0 if first <= rival <= last else CLEARLY_BETTER
        if costs[rival] < share * costs[last] and starts[rival] <= starts[last] + lead:
            return False
    return True
