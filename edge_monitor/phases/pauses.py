"""Takes out of a cycle the times at which the machine was stopped, so that they mean nothing."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.phases.frames import Signal

# Pauses are an array with a row for each: its start and its end, in seconds from the cycle's start.
NO_PAUSES: Doubles = np.zeros((0, 2))
LEAST_FRAMES = 3
LEAST_APART = 8  # This is in frames too.


def find_pauses(is_paused: Flags, start: float, frame: float) -> Doubles:
    """`is_paused` has a flag for each frame from `start` on."""
    runs = np.flatnonzero(np.diff(is_paused, prepend=False, append=False)).reshape(-1, 2)
    # The path may move on by a place or two in the middle of a pause.
    runs = _joined(runs, LEAST_FRAMES)
    runs = runs[runs[:, 1] - runs[:, 0] >= LEAST_FRAMES]
    # A machine that is slow to get going again may seem to pause once more.
    pauses: Doubles = start + frame * _joined(runs, LEAST_APART)
    return pauses


def _joined(runs: Integers, least_apart: int) -> Integers:
    is_apart = runs[1:, 0] - runs[:-1, 1] >= least_apart
    if is_apart.all():
        return runs
    return np.column_stack([runs[[True, *is_apart], 0], runs[[*is_apart, True], 1]])


def without_pauses(signal: Signal, pauses: Doubles) -> Signal:
    if not len(pauses):
        return signal
    seconds = signal.end - signal.start - np.diff(pauses).sum()
    times = signal.start + np.arange(max(1, round(seconds * signal.hz))) / signal.hz
    return signal._replace(values=signal.at(with_pauses(times, pauses)))


def with_pauses(times: Doubles, pauses: Doubles) -> Doubles:
    """From times that leave the pauses out, to real ones."""
    for start, end in pauses.tolist():
        times = np.where(times < start, times, times + end - start)
    return times


def less_pauses(times: Doubles, pauses: Doubles) -> Doubles:
    """From real times, to those that leave the pauses out."""
    paused: Doubles = (times[:, None].clip(pauses[:, 0], pauses[:, 1]) - pauses[:, 0]).sum(1)
    return times - paused
