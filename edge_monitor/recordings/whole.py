"""Keeps the part of a recording that can be trained and scored on, and says what is left out."""

from dataclasses import replace

import numpy as np

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import MIN_WHOLE_SHARE, UNLABELLED, Recording

MIN_TOLD_SHARE = 1 / 60  # Less than this share of a cycle after each is only the marks' jitter.


def whole_cycles(recording: Recording, machine: Machine, may_vary: bool = False) -> Recording:
    """Cycles that may vary are whole at any length. The result's warnings say what is left out."""
    warnings = list(recording.warnings)
    if not machine.window.hop and recording.marked:
        _check_row_length(recording, machine)
    if not machine.window.hop and recording.marked and not may_vary:
        warnings += _about_short_cycles(recording)
        warnings += _about_samples_between(recording)
        if not recording.whole().all():
            kept = np.flatnonzero(recording.whole())
            # A short cycle does not end a run, or the folds would split runs and flatter a model.
            recording = replace(recording.take(kept), stretch=recording.stretches()[kept])
    warnings += _about_unlabelled(recording, machine)
    return replace(recording, warnings=tuple(warnings))


def _check_row_length(recording: Recording, machine: Machine) -> None:
    if recording.seconds != machine.window.seconds:
        raise UserError(
            f"the recording's {len(recording)} cycles last {recording.seconds:g} s, but those of "
            f"{machine.name} last {machine.window.seconds:g} s; correct the window in the machine "
            "description, or `cycle_seconds` in recording.toml"
        )


def _about_short_cycles(recording: Recording) -> list[str]:
    short = recording.durations()[~recording.whole()]
    if not len(short):
        return []
    lengths = " to ".join(dict.fromkeys([f"{short.min():.3g}", f"{short.max():.3g}"]))
    cause = (
        f"the next mark or the end of the data comes after {lengths} s, and a whole cycle needs "
        f"over {MIN_WHOLE_SHARE * recording.seconds:g} s of {recording.seconds:g} s"
    )
    if len(short) == len(recording):
        raise UserError(
            f"none of the recording's {len(short)} cycles is whole: {cause}; check the marks, "
            "and the window in the machine description"
        )
    return [f"left out {len(short)} of {len(recording)} cycles as too short: {cause}"]


def _about_samples_between(recording: Recording) -> list[str]:
    seconds = np.array(
        [sum(piece.seconds for piece in recording.outside_of(row)) for row in range(len(recording))]
    )
    cycles = np.count_nonzero(seconds > MIN_TOLD_SHARE * recording.seconds)
    if not cycles:
        return []
    return [
        f"left out {seconds.sum():.6g} s of samples beside {cycles} of {len(recording)} cycles: "
        f"only the first {recording.seconds:g} s after each cycle's start are used"
    ]


def _about_unlabelled(recording: Recording, machine: Machine) -> list[str]:
    if recording.labels is None:
        return []
    count = np.count_nonzero(recording.labels[:, 0] == UNLABELLED)
    if count in (0, len(recording)):  # Labels that cover nothing are refused later, with advice.
        return []
    if machine.window.hop:
        amount = f"{count * recording.seconds:.7g} of {len(recording) * recording.seconds:.7g} s"
    else:
        amount = f"{count} of {len(recording)} whole cycles"
    return [f"left out {amount} that no label covers"]
