"""Picks the windows that the daemon would judge, and makes up for their failed sensors.

Where a sensor is absent or frozen, its samples from a similar window stand in. The other sensors'
samples are then not lost, and nothing that learns from the windows needs to know of failures.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.training.augment import Augment
from edge_monitor.training.examples import Examples, measure_inputs
from edge_monitor.training.false_readings import frozen_windows, without_absurd
from edge_monitor.training.learn_limits import delicate_points, thinned
from edge_monitor.windows.holes import Holes
from edge_monitor.windows.measures import Measures, measure
from edge_monitor.windows.normalizer import normalize

LEAST_WINDOWS = 8
# Dividing by this power of two rounds nothing, and leaves no reading large enough to be clipped.
EXACT_SCALE = 2.0**50
OUTAGE = 0.25  # A hole of over this share of a window is never ordinary.
# Ordinary holes are up to this many times as large as those that this share of windows stay under.
ORDINARY_MARGIN = 1.5
ORDINARY_QUANTILE = 0.995
MAX_CANDIDATES = 1000  # A stand-in is sought among so many windows,
NEAREST = 5  # and the nearest few take turns, so that they vary as real windows do.
BATCH = 1000


class Usable(NamedTuple):
    examples: Examples
    inputs: list[Input]  # A sensor that is absent nearly throughout is not among them.
    holes: Holes


def usable_examples(examples: Examples, machine: Machine) -> Usable:
    _require_enough(len(examples))
    examples = replace(examples, recording=without_absurd(examples.recording))
    inputs = _unscaled_inputs(examples)
    seen = _measure(examples, inputs, np.zeros(sum(each.points for each in inputs), bool))
    frozen = frozen_windows(examples, inputs, seen)
    if not (frozen.any() or seen.missing.any()):
        return Usable(examples, measure_inputs(examples), _learn_holes(examples, inputs, seen))

    points = np.array([each.points for each in inputs])
    failed = frozen | _learn_holes(examples, inputs, seen).are_too_large(seen, points)
    if (absent := _absent_sensor(failed)) is not None:
        return usable_examples(_without(examples, inputs[absent].sensor), machine)

    # Corners can be told only on the sensors' own scales, which must not rest on failed ones.
    inputs = measure_inputs(_with_stand_ins(examples, inputs, seen, failed))
    seen = _measure(examples, inputs, _corners(examples, inputs, failed))
    holes = _learn_holes(examples, inputs, seen)
    failed |= holes.hide_a_corner(seen)
    max_left_out = Augment(machine, inputs, np.random.default_rng(0)).max_left_out
    judged = np.flatnonzero(failed.sum(axis=1) <= max_left_out)
    _require_enough(len(judged))
    examples = _with_stand_ins(examples, inputs, seen, failed).take(judged)
    return Usable(examples, measure_inputs(examples), holes)


def _require_enough(windows: int) -> None:
    if windows < LEAST_WINDOWS:
        raise UserError(f"training needs at least {LEAST_WINDOWS} whole windows; record for longer")


def _unscaled_inputs(examples: Examples) -> list[Input]:
    """They are in the order that `measure_inputs` gives."""
    inputs = [
        Input(sensor, examples.points(sensor), 0, EXACT_SCALE)
        for sensor in examples.recording.streams
    ]
    return sorted(inputs, key=lambda each: -each.points)


def _measure(examples: Examples, inputs: list[Input], delicate: Flags) -> Measures:
    no_rest = np.full(len(inputs), np.nan, np.float32)
    batches = [
        measure(inputs, normalize(inputs, examples.windows(inputs, chosen)), no_rest, delicate)
        for chosen in examples.batches()
    ]
    return Measures(*map(np.concatenate, zip(*batches, strict=True)))


def _corners(examples: Examples, inputs: list[Input], failed: Flags) -> Flags:
    corners = []
    for sensor, each in enumerate(inputs):
        sound = np.flatnonzero(~failed[:, sensor])
        windows = examples.windows([each], sound[thinned(len(sound))])
        corners.append(delicate_points(normalize([each], windows).values))
    return np.concatenate(corners)


def _learn_holes(examples: Examples, inputs: list[Input], seen: Measures) -> Holes:
    """Only holes that recur are ordinary, so overlapping windows count as one."""
    _, apart = np.unique(np.rint(examples.starts / examples.seconds), return_index=True)
    usual = np.zeros((len(Holes._fields), len(inputs)))
    for sensor, each in enumerate(inputs):
        sizes = np.array([getattr(seen, name)[apart, sensor] for name in Holes._fields])
        longest = min(math.ceil(OUTAGE * each.points), each.points - 1)
        in_service = seen.longest_gap[apart, sensor] <= longest
        if in_service.any():
            usual[:, sensor] = np.quantile(
                sizes[:, in_service], ORDINARY_QUANTILE, axis=1, method="lower"
            )
    return Holes(*np.ceil(ORDINARY_MARGIN * usual))


def _absent_sensor(failed: Flags) -> int | None:
    """The one that fails the most, if too little of it is left to learn from."""
    sound = np.count_nonzero(~failed, axis=0)
    worst = int(sound.argmin())
    return worst if sound[worst] < min(LEAST_WINDOWS, len(failed) / 2) else None


def _without(examples: Examples, sensor: str) -> Examples:
    streams = {name: each for name, each in examples.recording.streams.items() if name != sensor}
    if not streams:
        raise UserError("no sensor has enough samples in the windows to train on")
    return replace(examples, recording=replace(examples.recording, streams=streams))


def _with_stand_ins(
    examples: Examples, inputs: list[Input], seen: Measures, failed: Flags
) -> Examples:
    traits = _standardized(np.hstack([seen.level, seen.swing]), np.tile(~failed, 2))
    _, states = np.unique(examples.labels, axis=0, return_inverse=True)
    stand_ins = {}
    for sensor in np.flatnonzero(failed.any(axis=0)).tolist():
        sound = ~failed[:, sensor]
        sources = np.arange(len(examples))
        for state in np.unique(states.ravel()[~sound]):
            in_state = states.ravel() == state
            needy = np.flatnonzero(in_state & ~sound)
            candidates = np.flatnonzero(in_state & sound if (in_state & sound).any() else sound)
            if len(candidates):
                sources[needy] = _nearest(traits, needy, candidates)
        stand_ins[inputs[sensor].sensor] = examples.starts[sources]
    return replace(examples, stand_ins=stand_ins)


def _standardized(traits: Doubles, known: Flags) -> Doubles:
    """Those that are not known are NaN."""
    masked = np.ma.array(traits, mask=~known)
    scaled: Doubles = ((masked - masked.mean(axis=0)) / masked.std(axis=0)).filled(np.nan)
    return scaled


def _nearest(traits: Doubles, needy: Integers, candidates: Integers) -> Integers:
    """For each needy window, a candidate that is like it in the traits that it has."""
    candidates = candidates[:: len(candidates) // MAX_CANDIDATES + 1]
    theirs = np.nan_to_num(traits[candidates]).T
    chosen = []
    for batch in np.array_split(needy, math.ceil(len(needy) / BATCH)):
        own = traits[batch]
        # A window's own squares are the same for every candidate, and are left out.
        distances = np.isfinite(own) @ theirs**2 - 2 * np.nan_to_num(own) @ theirs
        turns = batch % min(NEAREST, len(candidates))
        chosen.append(candidates[distances.argsort(axis=1)[np.arange(len(batch)), turns]])
    return np.concatenate(chosen)
