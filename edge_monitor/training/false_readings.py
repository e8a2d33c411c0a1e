"""Finds the readings in a recording that no working sensor gave: absurd ones, and frozen ones."""

from dataclasses import replace

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import Examples
from edge_monitor.training.learn_limits import flat_limit, is_lively, thinned
from edge_monitor.windows.measures import Measures
from edge_monitor.windows.quality import ABSURD

# A reading is also absurd at this many times the size that nearly all rows of a state stay under.
ABSURD_OVER_USUAL = 50
NEARLY_ALL = 0.98

LEAST_POINTS = 8  # A sensor with fewer points in a window may well be flat by chance.
MAX_FROZEN_SHARE = 0.5  # To be flat in more of the windows is a sensor's habit, or a state's sign.
RESTING_SHARE = 0.05  # A sensor rests at a value that so many of its samples have.
NEAR_ZERO = 0.1  # This is a share of a sensor's largest reading.
OTHER_WORK = 2  # The machine does something else if another sensor's swing changes by this factor.


def without_absurd(recording: Recording) -> Recording:
    """Absurd readings become missing ones. The samples are copied only if there are any."""
    _, states = np.unique(recording.require_labels(), axis=0, return_inverse=True)
    streams = {}
    for sensor, stream in recording.streams.items():
        limit = _absurd_from(stream, states.ravel())
        absurd = (stream >= limit) | (stream <= -limit)
        streams[sensor] = np.where(absurd, np.float32(np.nan), stream) if absurd.any() else stream
    return replace(recording, streams=streams)


def _absurd_from(stream: Floats, states: Integers) -> float:
    sizes = np.fmax.reduce(np.abs(stream), axis=1)
    usual = 0.0
    for state in np.unique(states):
        own = sizes[(states == state) & (sizes < ABSURD)]
        if len(own):
            usual = max(usual, float(np.quantile(own, NEARLY_ALL, method="lower")))
    return min(ABSURD_OVER_USUAL * usual or ABSURD, ABSURD)


def frozen_windows(examples: Examples, inputs: list[Input], seen: Measures) -> Flags:
    """By window and input, where a sensor froze. `seen` counts no value as the resting one.

    Flat runs are ordinary for many sensors. They are a failure only in one that is otherwise
    lively, and then only if nothing about the machine explains them.
    """
    points = np.array([each.points for each in inputs])
    is_present = seen.missing < points
    is_flat = is_present & (seen.low == seen.high)
    frozen: Flags = np.zeros_like(is_flat)
    for sensor, each in enumerate(inputs):
        flat = is_flat[:, sensor]
        moving = is_present[:, sensor] & ~flat
        is_rare = 0 < flat.sum() <= MAX_FROZEN_SHARE * is_present[:, sensor].sum()
        if each.points < LEAST_POINTS or not is_rare:
            continue
        if _is_a_state(flat, examples.labels) or _is_other_work(flat, seen.swing, is_flat):
            continue
        # The windows in which a freeze begins or ends have the longer runs, and are no guide.
        runs = seen.flat[:, sensor]
        usual_run = np.median(runs[moving])
        guides = np.flatnonzero(moving & (runs <= usual_run))
        samples = np.array(examples.windows([each], guides[thinned(len(guides))]))[:, 0]
        held = [
            own[np.isfinite(own)][0] for (own,) in examples.windows([each], np.flatnonzero(flat))
        ]
        if is_lively(samples) and not _rests_at(np.median(held), samples):
            frozen[:, sensor] = flat | (runs > flat_limit(usual_run, points[sensor]))
    return frozen


def _is_a_state(flat: Flags, labels: Integers) -> bool:
    """Whether the sensor is mostly flat with some fault, and so may be what shows it."""
    return any(
        flat[column == state].mean() > MAX_FROZEN_SHARE
        for column in labels.T
        for state in np.unique(column[column > 0])
    )


def _is_other_work(flat: Flags, swings: Doubles, is_flat: Flags) -> bool:
    """Whether the sensors that go on moving do so differently meanwhile, as they do at rest."""
    moving = ~is_flat[flat].any(axis=0)
    meanwhile = np.median(swings[flat], axis=0)[moving]
    least, most = np.quantile(swings[~flat], [1 - NEARLY_ALL, NEARLY_ALL], axis=0)[:, moving]
    differs = (OTHER_WORK * meanwhile < least) | (meanwhile > OTHER_WORK * most)
    return bool((differs & (meanwhile > 0)).any())


def _rests_at(value: float, samples: Floats) -> bool:
    """Zero is where a sensor rests if its work takes it near there, and else where it is dead."""
    sizes = np.abs(samples)
    if value == 0 and np.nanmin(sizes) <= NEAR_ZERO * np.nanmax(sizes):
        return True
    return bool((samples == value).mean() > RESTING_SHARE)
