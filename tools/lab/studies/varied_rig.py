"""Hold out whole runs of the UCI rig, with whole seconds put into or taken out of each load step.

The rig's own cycles all last 60 s. Only the steady middle of each load step is changed, so the
edges and what a fault does to them stay as they were measured.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from edge_monitor.base.arrays import Arrays, Floats, Integers
from edge_monitor.config.machine import MARK, Machine, load_machine
from edge_monitor.evaluation.folds import make_folds
from edge_monitor.evaluation.judging import NO_STATE, state_numbers
from edge_monitor.recordings.export import MICROSECONDS, TIME, write_table
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Piece, Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train
from lab.studies.by_cycle import verdicts_by_cycle

STEP_MIDDLES = (5, 14, 24, 34, 44, 54)  # In seconds from the start of a cycle.
MAX_CHANGE = 3
FOLDS = 5
FIRST_START = 1_767_225_600.0  # The table begins with the year 2026.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--table", type=Path, help="only write the cycles to this table, with labels and no marks"
    )


def run(options: argparse.Namespace) -> None:
    machine = load_machine("uci-rig")
    recording = vary(read_recording(options.recording, machine), options.seed)
    if options.table:
        write(recording, machine, options.table, marks=False)
        return
    truth = recording.require_labels()
    states = {marks: np.full_like(truth, NO_STATE) for marks in (True, False)}
    for fold in make_folds("runs", FOLDS, options.seed, recording, machine):
        examples = cut_examples(recording, machine).within(~fold.held_out)
        bundle = train(examples, Plan.make(machine), fold.seed, torch.device("cpu"))
        held_out = np.flatnonzero(fold.held_out)
        for marks, given in states.items():
            verdicts = verdicts_by_cycle(bundle, recording.take(held_out), marks)
            given[held_out] = [state_numbers(machine, each) for each in verdicts]
            right = (given == truth)[held_out].mean()
            print(f"{fold.name}, {_name(marks)}: {right:.2%} right", flush=True)
    for marks, given in states.items():
        by_component = ", ".join(f"{share:.2%}" for share in (given == truth).mean(0))
        wrong = (given != truth) & (given != NO_STATE)
        print(
            f"{_name(marks)}: {(given == truth).mean():.2%} right ({by_component}), "
            f"{wrong.mean():.2%} wrong, {(given == NO_STATE).mean():.2%} unknown or not found"
        )


def _name(marks: bool) -> str:
    return "with marks" if marks else "no marks"


def vary(fixed: Recording, seed: int, max_change: int = MAX_CHANGE) -> Recording:
    """The same cycles and labels, end to end. `Recording.cycle` gives each at its new length."""
    seconds = round(fixed.seconds)
    shape = (len(fixed), len(STEP_MIDDLES))
    changes = np.random.default_rng(seed).integers(-max_change, max_change + 1, shape)
    lengths = (seconds + changes.sum(axis=1)).astype(float)
    streams = {sensor: np.full_like(stream, np.nan) for sensor, stream in fixed.streams.items()}
    outside = []
    for row, length in enumerate(lengths.tolist()):
        chosen = _chosen_seconds(seconds, changes[row])
        beyond: dict[str, Floats] = {}
        for sensor, stream in fixed.streams.items():
            samples = stream[row].reshape(seconds, -1)[chosen].ravel()
            within, beyond[sensor] = np.split(samples, [stream.shape[1]])
            streams[sensor][row, : len(within)] = within
        outside.append(
            [Piece(seconds, length - seconds, beyond, in_cycle=True)] if length > seconds else []
        )
    return replace(
        fixed,
        streams=streams,
        starts=FIRST_START + np.cumsum(lengths) - lengths,
        lasted=np.minimum(lengths, seconds),
        outside=outside,
    )


def _chosen_seconds(seconds: int, changes: Integers) -> Integers:
    """Which second of the measured cycle each second of the new one is."""
    chosen = np.arange(seconds)
    # The last step is changed first, so that the earlier ones are still in their places.
    for middle, change in zip(STEP_MIDDLES[::-1], changes[::-1].tolist(), strict=True):
        first = middle - abs(change) // 2
        span = np.arange(first, first + abs(change))
        chosen = np.insert(chosen, first, span) if change > 0 else np.delete(chosen, span)
    return chosen


def write(recording: Recording, machine: Machine, path: Path, marks: bool = True) -> None:
    """Writes what `vary` gave as a wide table, and beside it a row of labels for each cycle."""
    assert recording.starts is not None
    cycles = [recording.cycle(row) for row in range(len(recording))]
    hz = max(map(recording.hz, recording.streams))
    parts: list[Arrays] = []
    for start, cycle in zip(recording.starts.tolist(), cycles, strict=True):
        count = max(map(len, cycle.values()))
        times = np.rint((start + np.arange(count) / hz) * MICROSECONDS).astype(int)
        part: Arrays = {TIME: times}
        if marks:
            part[MARK] = np.where(np.arange(count), np.nan, len(parts) + 1)
        for sensor, samples in cycle.items():
            part[sensor] = np.full(count, np.nan, np.float32)
            part[sensor][:: count // len(samples)] = samples
        parts.append(part)
    write_table(parts, path)

    lines = [",".join(["start", "end", *machine.components])]
    for part, labels in zip(parts, recording.require_labels(), strict=True):
        span = np.array([part[TIME][0], part[TIME][-1] + round(MICROSECONDS / hz)])
        states = [
            component.states[label].name
            for component, label in zip(machine.components.values(), labels, strict=True)
        ]
        times = np.datetime_as_string(span.astype("datetime64[us]"), timezone="UTC")
        lines.append(",".join([*times, *states]))
    path.with_suffix(".labels.csv").write_text("\n".join(lines) + "\n")
