"""Finds which sensors are conditions, and how many of their terms the data can support.

A candidate is a sensor that the description calls a condition, or one that is steady within a
window and is a temperature or wanders. A candidate that mostly follows the conditions chosen before
it, as a cooler's outlet follows the oil, is no condition. It is judged given them, like any other
sensor, so a fault that shows in it alone is not explained away.
"""

import itertools
from enum import IntEnum

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.inference.conditions import NO_CONDITIONS, Conditions
from edge_monitor.training.rooms import known_room
from edge_monitor.windows.normalizer import offsets

# The pace, and a condition that only the data shows to be one, get the smaller of these.
FOUND_ROOM_OF_READING = 0.05
FOUND_ROOM_OF_SPREAD = 10  # The profile would allow any other level about as much.
LEAST_ROOM = 0.01  # This is in normalized values, and for one that never changed.
STEEPEST = 1.5  # One temperature may follow another by so many degrees for each.
# What training showed of a condition holds beyond its range for the larger of these.
REACH_OF_SPREAD = 2.0
REACH_OF_ROOM = 1 / 12

# These are shares of a sensor's room.
LEAST_FOR_TERMS = 1 / 60  # With a smaller spread, its effect cannot be learnt.
LEAST_WANDER = 1 / 15  # With a smaller spread, a temperature was held steady.
LEAST_FOR_CURVES = 2  # Over a narrower range, a line does as well as a curve, and is safer beyond.

STEADY = 0.3  # Within a window, a candidate varies by less than this share of its spread or room.
RARE = 0.025  # A level does not wander if only this share of the windows make up its spread.
LEAST_OWN = 0.25  # This share of its variance must be left by the conditions chosen before it.
LEAST_EXPLAINED = 1.0  # Unless it is known, it must be worth halving another sensor's variance.
TRACE = 1e-6  # A smaller share of a variance counts as this much.
ENOUGH_WINDOWS = 500  # The conditions are chosen on about so many.
MAX_CONDITIONS = 8
MAX_POWER = 4
MAX_TERMS = 35
WINDOWS_PER_TERM = 6


class Claim(IntEnum):
    """Why a sensor may be a condition. The higher claims are considered first."""

    NONE = 0
    FOUND = 1
    TEMPERATURE = 2
    HIGHEST_TEMPERATURE = 3
    DECLARED = 4
    PACE = 5


def find_conditions(
    machine: Machine, inputs: list[Input], values: Floats, separate_windows: int
) -> Conditions:
    """From normalized windows, of which only `separate_windows` do not overlap."""
    streams = np.split(values, offsets(inputs)[1:-1], axis=1)
    levels = np.column_stack([stream.mean(1, dtype=float) for stream in streams])
    swings = np.array([np.median(stream.std(1)) for stream in streams])
    spreads = levels.std(0)
    widths = np.ptp(levels, axis=0)
    known_rooms = np.array([known_room(machine, each) / each.std for each in inputs])
    is_steady = swings < STEADY * np.maximum(spreads, known_rooms)
    wanders = np.ptp(np.quantile(levels, [RARE, 1 - RARE], axis=0), axis=0) > spreads
    kinds = np.array([machine.sensors[each.sensor].kind for each in inputs])
    is_temperature = is_steady & (known_rooms > 0) & (kinds == "")
    claims = np.select(
        [
            kinds == "pace",
            kinds == "condition",
            is_temperature & (spreads > LEAST_WANDER * known_rooms),
            is_steady & wanders & (kinds == "") & ~is_temperature,
        ],
        [Claim.PACE, Claim.DECLARED, Claim.TEMPERATURE, Claim.FOUND],
        Claim.NONE,
    )
    # The other temperatures are likely to follow the highest. It counts even if it was held steady,
    # unless another gives the machine some room already.
    if is_temperature.any():
        hottest = max(np.flatnonzero(is_temperature), key=lambda sensor: inputs[sensor].mean)
        if claims[hottest] or not claims[known_rooms > 0].any():
            claims[hottest] = Claim.HIGHEST_TEMPERATURE
    # Windows that overlap would show the same thing many times over.
    step = max(1, len(levels) // min(separate_windows, ENOUGH_WINDOWS))
    chosen = _choose(levels[::step], claims)
    if not len(chosen):
        return NO_CONDITIONS

    sizes = np.array([abs(each.mean) / each.std for each in inputs])
    found_rooms = np.minimum(FOUND_ROOM_OF_READING * sizes, FOUND_ROOM_OF_SPREAD * spreads)
    rooms = np.where(known_rooms > 0, known_rooms, found_rooms).clip(min=LEAST_ROOM)
    highest_powers = np.select(
        [widths > LEAST_FOR_CURVES * rooms, spreads > LEAST_FOR_TERMS * rooms], [MAX_POWER, 1], 0
    )
    # A level with only a few values, such as on and off, has no use for more powers than those.
    highest_powers = np.minimum(highest_powers, [len(np.unique(each)) - 1 for each in levels.T])
    reaches = np.maximum(REACH_OF_SPREAD * spreads, REACH_OF_ROOM * rooms)
    may_follow = is_temperature & (widths < known_rooms)
    may_follow[chosen] = False
    leads = np.divide(1, known_rooms, out=np.zeros(len(inputs)), where=known_rooms > 0)
    lowest = levels.min(0)[chosen]
    highest = levels.max(0)[chosen]
    return Conditions(
        sensors=chosen,
        lowest=lowest,
        highest=highest,
        normal=np.array([lowest, highest]),
        rooms=rooms[chosen],
        # A room that was found is so small that what training showed holds throughout it.
        reaches=np.where(known_rooms > 0, reaches, np.inf)[chosen],
        powers=_powers(highest_powers[chosen], separate_windows),
        slopes=STEEPEST * np.outer(leads[chosen], may_follow * known_rooms),
        windows=np.array(separate_windows),
    )


def _choose(levels: Doubles, claims: Integers) -> Integers:
    """Among equal claims, the candidate that explains the most of the other levels goes first."""
    varies = levels.std(0) > 0
    scaled = (levels - levels.mean(0)) / np.where(varies, levels.std(0), 1)
    candidates = np.flatnonzero(claims).tolist()
    chosen: list[int] = []
    while len(chosen) < MAX_CONDITIONS:
        left = _unexplained(scaled, chosen)
        explained = {}
        for sensor in candidates:
            halvings = np.log2(left / _unexplained(scaled, [*chosen, sensor]))
            explained[sensor] = np.delete(halvings, [*chosen, sensor]).sum()
        candidates = [
            sensor
            for sensor in candidates
            if (left[sensor] >= LEAST_OWN or not varies[sensor])
            and (claims[sensor] > Claim.FOUND or explained[sensor] >= LEAST_EXPLAINED)
        ]
        if not candidates:
            break
        chosen.append(max(candidates, key=lambda sensor: (claims[sensor], explained[sensor])))
        candidates.remove(chosen[-1])
    return np.array(chosen, int)


def _unexplained(scaled: Doubles, sensors: list[int]) -> Doubles:
    """The share of each level's variance that is left after a fit to those sensors' terms."""
    powers = _powers(np.full(len(sensors), MAX_POWER), len(scaled))
    terms = (np.prod(scaled[:, sensors] ** each, axis=1) for each in powers)
    curves = np.column_stack([np.ones(len(scaled)), *terms])
    left = scaled - curves @ np.linalg.lstsq(curves, scaled)[0]
    # Each curve would explain a little of mere noise too.
    shares: Doubles = (left**2).sum(0) / max(1, len(scaled) - curves.shape[1])
    return shares.clip(min=TRACE)


def _powers(highest_powers: Integers, windows: int) -> Integers:
    """(term, condition), the simplest first. Each condition that varied has at least one."""
    conditions = len(highest_powers)
    every = [
        np.bincount(factors, minlength=conditions)
        for degree in range(1, MAX_POWER + 1)
        for factors in itertools.combinations_with_replacement(range(conditions), degree)
    ]
    terms = [powers for powers in every if (powers <= highest_powers).all()]
    terms.sort(key=lambda powers: (powers.sum(), np.count_nonzero(powers)))
    count = max(min(windows // WINDOWS_PER_TERM, MAX_TERMS), int(np.count_nonzero(highest_powers)))
    del terms[count:]
    return np.array(terms, int).reshape(len(terms), conditions)
