"""Labelled windows cut from a recording, and the statistics that scale them."""

from dataclasses import dataclass

import numpy as np

from edge_monitor.base.arrays import Flags, Floats, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import UNLABELLED, Recording, number_runs
from edge_monitor.windows.normalizer import normalize

STRIDES = 10  # sliding windows per hop, for training to draw from
MAX_BRIDGED = 0.005  # of a window's points


@dataclass(frozen=True)
class Examples:
    """Windows are views into the recording, so overlapping ones cost no memory."""

    recording: Recording
    seconds: float
    starts: np.ndarray  # seconds from the recording's start
    labels: Integers  # (window, component)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, chosen: Integers) -> "Examples":
        return Examples(self.recording, self.seconds, self.starts[chosen], self.labels[chosen])

    def cycles(self) -> tuple[Integers, Integers]:
        """The cycle in which each window starts, and the one in which it ends."""
        edges = np.add.outer([1e-6, self.seconds - 1e-6], self.starts)
        first, last = (edges // self.recording.seconds).astype(int)
        return first, last

    def within(self, cycles: Flags) -> "Examples":
        """The windows that touch no cycle but these."""
        first, last = self.cycles()
        others = np.append(0, np.cumsum(~cycles))
        return self.take(np.flatnonzero(others[last + 1] == others[first]))

    def batches(self, size: int = 256) -> list[Integers]:
        return np.array_split(np.arange(len(self)), -(-len(self) // size))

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
            firsts = np.rint(self.starts[chosen] * self.recording.hz(each.sensor)).astype(int)
            for window, first in zip(windows, firsts.clip(max=len(stream) - points), strict=True):
                window.append(stream[first : first + points])
        return windows


def cut_examples(recording: Recording, machine: Machine, stride: float = 0) -> Examples:
    """Each cycle or, for sliding windows, each window within a stretch of unchanged labels."""
    labels, seconds = recording.require_labels(), machine.window.seconds
    if not recording.marked:
        raise UserError(
            "the recording does not show where its cycles start; give it a `cycle` column, "
            "record with a tag mapped to `cycle`, or give the machine's window a `hop`"
        )
    if machine.window.hop:
        length = len(recording) * recording.seconds
        starts = np.arange(0, length - seconds + 1e-6, stride or machine.window.hop / STRIDES)
    else:
        starts = np.arange(len(recording)) * seconds
    first, last = Examples(recording, seconds, starts, labels).cycles()
    run = recording.runs()
    within = (run[first] == run[last]) & (labels[first, 0] != UNLABELLED)
    return Examples(recording, seconds, starts[within], labels[first[within]])


def measure_inputs(examples: Examples) -> list[Input]:
    """Each sensor at its recorded rate, scaled by the cycles that the examples start in."""
    cycles = np.unique(examples.cycles()[0])
    inputs = []
    for sensor, stream in examples.recording.streams.items():
        samples = stream[cycles]
        samples = samples[np.isfinite(samples)]
        if not len(samples) or not examples.points(sensor):
            raise UserError(f"{sensor} has no samples in a window; take it out of the machine")
        mean, std = samples.mean(dtype=float), samples.std(dtype=float)
        inputs.append(Input(sensor, examples.points(sensor), float(mean), float(std) or 1.0))
    return sorted(inputs, key=lambda each: -each.points)


def trustworthy(examples: Examples, inputs: list[Input]) -> Examples:
    """Leave out the windows with more than a trace of missing samples."""
    if all(np.isfinite(stream).all() for stream in examples.recording.streams.values()):
        return examples
    keep = []
    for chosen in examples.batches():
        keep.append(normalize(inputs, examples.windows(inputs, chosen)).lost.mean(1) < MAX_BRIDGED)
    return examples.take(np.flatnonzero(np.concatenate(keep)))
