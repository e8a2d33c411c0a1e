"""The movements that make up a pattern, when each began in every round, and which comes first."""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.recordings.unmarked import MANY_HINTS, NEAR
from edge_monitor.training.starts.outline import MAIN_WEIGHT, Outline, Timeline
from edge_monitor.training.starts.pattern import follow

STILL = 0.4  # A place is still below this share of the way from the least motion to the most.
MIN_CHANGE = 0.15  # A movement changes some level by this share of its range.
# These are shares of a cycle.
TIMED_AFTER = 0.02  # A movement is timed this far into it, where no wait can pass for it.
LONG_WAIT = 0.5  # One wait counts for no more than this.
SLIGHT_WAITING = 0.03
REST_CYCLES = 5  # A standstill of this many cycles is a rest.
PACE_SPREAD = 0.2  # A step that is no wait changes by this share of its length.
# Each kind of evidence for the first movement gives at most so many votes.
HINT_VOTES = 4.0
FEW_HINTS_VOTES = 1.25
REST_VOTES = 3.0
WAIT_VOTES = 3.0
IDLE_VOTES = 0.75
LENGTH_VOTES = 0.25
MIN_HINT_SHARE = 0.6


class Movement(NamedTuple):
    """The arrays have a value for each round of the pattern, which is NaN if it was not seen."""

    begins: Doubles
    length: int  # In points.
    standstill: Doubles  # The points for which the machine stood still before.
    level: float  # Of the sensors in that standstill, from 0 at their lowest to 1 at their highest.


def find_movements(pattern: Floats, outline: Outline, timeline: Timeline) -> list[Movement]:
    progress = np.maximum.accumulate(follow(pattern, outline)[0])
    rounds = len(pattern) * np.arange(-1, progress[-1] // len(pattern) + 1)
    near = max(1, round(NEAR * timeline.cycle))

    def reached(place: int) -> Doubles:
        index = np.searchsorted(progress, rounds + place)
        seen = index < len(progress)
        index[~seen] = 0
        # A stretch may begin a little after the place, or so far after that it was not seen.
        beyond = np.where(outline.after_pause[index], progress[index] - rounds - place, 0)
        return np.where(seen & (beyond <= near), outline.points[index] - beyond, np.nan)

    levels, slopes = np.split(pattern / np.tile(np.sqrt(outline.weights), 2), 2, axis=1)
    trust = np.minimum(1, outline.weights / outline.weights.max() / MAIN_WEIGHT)
    stays = np.bincount(progress % len(pattern), minlength=len(pattern)) * len(pattern)
    moving = _moving(levels * trust, slopes * trust, stays / max(1, np.ptp(progress)), near)
    standstill_before = {(places[-1] + 1) % len(pattern): places for places in _places(~moving)}
    movements = []
    for places in _places(moving):
        first = int(places[0])
        length = len(places)
        standstill = standstill_before[first]
        into = min(round(TIMED_AFTER * timeline.cycle), length // 2)
        begins = reached(first + into) - into
        waited = begins - reached(first - len(standstill) - 1)
        level = float(levels[standstill].mean(axis=0) @ outline.weights)
        movements.append(Movement(begins, length, waited, level))
    return movements


def _moving(levels: Doubles, slopes: Doubles, stays: Doubles, near: int) -> Flags:
    """Which places belong to a movement. `stays` has the points that a round spends at each."""
    count = len(levels)
    motion = np.abs(slopes).max(axis=1)
    moving: Flags = motion > motion.min() + STILL * np.ptp(motion)
    # Movements that follow closely on one another are one, unless no standstill would be left.
    joined = moving.copy()
    for places in _places(~moving):
        joined[places] = stays[places].sum() < near
    if not joined.all():
        moving = joined
    # Warping finds some slopes in mere noise, but they lead nowhere.
    for places in _places(moving):
        around = np.arange(places[0] - 1, places[0] + len(places) + 1) % count
        moving[places] = np.ptp(levels[around], axis=0).max() >= MIN_CHANGE
    return moving


def _places(flags: Flags) -> list[Integers]:
    """Those of each run in a ring of flags."""
    firsts = np.flatnonzero(flags & ~np.roll(flags, 1))
    lasts = np.flatnonzero(flags & ~np.roll(flags, -1))
    count = len(flags)
    return [(first + np.arange(((lasts - first) % count).min() + 1)) % count for first in firsts]


def first_movement(movements: list[Movement], hints: list[Doubles], cycle: int) -> int:
    """A cycle starts where hints point, after rests and waits, or else after the machine idles."""
    standstills = [each.standstill[np.isfinite(each.standstill)] / cycle for each in movements]
    rests = np.array([np.count_nonzero(each > REST_CYCLES) for each in standstills])
    waiting = np.array([_waiting(each) for each in standstills])
    # If all steps vary alike, none is a wait.
    excess = (waiting - np.quantile(waiting, 0.5, method="lower")).clip(0)
    lengths = np.array([np.median(each) if len(each) else 0 for each in standstills])
    levels = np.array([each.level for each in movements])
    votes = REST_VOTES * rests / (rests.sum() + 1)
    votes += WAIT_VOTES * excess / (waiting.max() + SLIGHT_WAITING)
    votes += IDLE_VOTES * (levels.max() - levels) / (np.ptp(levels) or 1)
    votes += LENGTH_VOTES * lengths / (lengths.max() or 1)
    for number, movement in enumerate(movements):
        for times in hints:
            most = HINT_VOTES if len(times) >= MANY_HINTS else FEW_HINTS_VOTES
            votes[number] += most * lead_of_hints(movement, times, cycle)[1]
    return int(votes.argmax())


def _waiting(standstills: Doubles) -> float:
    """From one round to the next, since recipes differ in their steps but come in batches."""
    if len(standstills) < 2:
        return 0.0
    changes = np.minimum(np.abs(np.diff(standstills)), LONG_WAIT)
    return max(0.0, float(changes.mean() - PACE_SPREAD * np.quantile(standstills, 0.1)))


def lead_of_hints(movement: Movement, hints: Doubles, cycle: int) -> tuple[float, float]:
    """By how much the hints come before the movement, and the share that do so, or else zeros."""
    near = max(1.5, NEAR * cycle)
    begins = movement.begins[np.isfinite(movement.begins)]
    standstills = movement.standstill[np.isfinite(movement.standstill)]
    if not (len(hints) and len(begins) and len(standstills)):
        return 0.0, 0.0
    leads = begins[np.searchsorted(begins, hints - near).clip(max=len(begins) - 1)] - hints
    # One or two hints may lie anywhere in a standstill by chance.
    longest = near + np.median(standstills) if len(hints) >= MANY_HINTS else near / 2
    lead = float(np.quantile(leads, 0.5, method="lower"))
    agree = np.abs(leads - lead) <= near
    if not -near <= lead <= longest or agree.mean() < MIN_HINT_SHARE:
        return 0.0, 0.0
    return float(np.median(leads[agree])), float(agree.mean())
