"""Labelled windows cut from a recording, and the statistics that scale them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import UNLABELLED, Recording, number_runs

STRIDES = 10  # Training draws from this many sliding windows per hop.
NO_DEVIATION = 1.0  # This stands in for the deviation of a sensor that never changed.
INSTANT = 1e-6  # Times that differ by fewer seconds are the same.


@dataclass(frozen=True)
class Examples:
    """Windows are views into the recording, so overlapping ones cost no memory."""

    recording: Recording
    seconds: float
    starts: Doubles  # These are seconds from the recording's start.
    labels: Integers  # Its axes are the window and the component.
    # For a sensor that fails in some windows, the starts from which its samples are taken instead.
    stand_ins: dict[str, Doubles] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, chosen: Integers) -> "Examples":
        stand_ins = {sensor: starts[chosen] for sensor, starts in self.stand_ins.items()}
        return replace(
            self, starts=self.starts[chosen], labels=self.labels[chosen], stand_ins=stand_ins
        )

    def starts_of(self, sensor: str) -> Doubles:
        return self.stand_ins.get(sensor, self.starts)

    def cycles(self) -> tuple[Integers, Integers]:
        """The cycle in which each window starts, and the one in which it ends."""
        first = ((self.starts + INSTANT) // self.recording.seconds).astype(int)
        last = ((self.starts + self.seconds - INSTANT) // self.recording.seconds).astype(int)
        return first, last

    def within(self, cycles: Flags) -> "Examples":
        """The windows that touch no cycle but these."""
        first, last = self.cycles()
        others_before = np.append(0, np.cumsum(~cycles))
        return self.take(np.flatnonzero(others_before[last + 1] == others_before[first]))

    def batches(self, size: int = 256) -> list[Integers]:
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / size))

    def runs(self) -> Integers:
        """Numbers each window by its run: an unbroken stretch with the same labels."""
        stretches = self.recording.stretches()[self.cycles()[0]]
        return number_runs(np.column_stack([self.labels, stretches]))

    def points(self, sensor: str) -> int:
        return round(self.seconds * self.recording.hz(sensor))

    def windows(self, inputs: list[Input], chosen: Integers) -> list[list[Floats]]:
        """For each chosen window, a stream per input."""
        windows: list[list[Floats]] = [[] for _ in chosen]
        for each in inputs:
            stream = self.recording.streams[each.sensor].reshape(-1)
            points = self.points(each.sensor)
            starts = self.starts_of(each.sensor)[chosen]
            firsts = np.rint(starts * self.recording.hz(each.sensor)).astype(int)
            for window, first in zip(windows, firsts.clip(max=len(stream) - points), strict=True):
                window.append(stream[first : first + points])
        return windows


def cut_examples(recording: Recording, machine: Machine, stride: float = 0) -> Examples:
    """Each cycle or, for sliding windows, each window within a stretch of unchanged labels."""
    labels = recording.require_labels()
    seconds = machine.window.seconds
    if not recording.marked:
        raise UserError(
            "the recording does not show where its cycles start; give it a `cycle` column, "
            "record with a tag mapped to `cycle`, or give the machine's window a `hop`"
        )
    if machine.window.hop:
        length = len(recording) * recording.seconds
        starts = np.arange(0, length - seconds + INSTANT, stride or machine.window.hop / STRIDES)
    else:
        starts = np.arange(len(recording)) * seconds
    first, last = Examples(recording, seconds, starts, labels).cycles()
    run = recording.runs()
    within = (run[first] == run[last]) & (labels[first, 0] != UNLABELLED)
    return Examples(recording, seconds, starts[within], labels[first[within]])


def measure_inputs(examples: Examples) -> list[Input]:
    """Each sensor at its recorded rate, scaled by the cycles that the examples start in."""
    recording = examples.recording
    inputs = []
    for sensor, stream in recording.streams.items():
        cycles = ((examples.starts_of(sensor) + INSTANT) // recording.seconds).astype(int)
        samples = stream[np.unique(cycles)]
        samples = samples[np.isfinite(samples)]
        if not len(samples) or not examples.points(sensor):
            raise UserError(f"{sensor} has no samples in a window; take it out of the machine")
        mean = float(samples.mean(dtype=float))
        std = float(samples.std(dtype=float)) or NO_DEVIATION
        hold = recording.holds.get(sensor, 0.0)
        inputs.append(Input(sensor, examples.points(sensor), mean, std, hold))
    return sorted(inputs, key=lambda each: -each.points)
