"""A recording in memory: rows of equal length, each a cycle or a piece of a steady stream."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Floats, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Component

UNLABELLED = -1
PAUSE = 20.0  # seconds between stretches that have no times; long enough to be seen as one


@dataclass(frozen=True)
class Recording:
    seconds: float  # of one cycle
    streams: dict[str, Floats]  # per sensor, (cycle, sample)
    labels: Integers | None = None  # (cycle, component): the index of the true state
    simulated: bool = False
    starts: Doubles | None = None  # without them, each cycle follows the one before
    dated: bool = True  # the starts are epoch times, and not from some unknown moment
    marked: bool = True  # if not, the rows were cut with no knowledge of where cycles start
    stretch: Integers | None = None  # changes between rows that do not join up
    notes: Arrays = field(default_factory=dict)  # each cycle's cell in the columns of the labels
    missed_faults: tuple[str, ...] = ()  # where the labels have a fault that covers no cycle

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    @staticmethod
    def join(parts: Sequence["Recording"]) -> "Recording":
        """Parts that have starts stay stretches of their own."""
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        streams = {s: np.concatenate([part.streams[s] for part in parts]) for s in first.streams}
        labels = [part.labels for part in parts if part.labels is not None]
        starts = [part.starts for part in parts if part.starts is not None]
        pieces = [(n << 32) + p.stretch for n, p in enumerate(parts) if p.stretch is not None]
        return replace(
            first,
            streams=streams,
            labels=np.concatenate(labels) if labels else None,
            starts=np.concatenate(starts) if starts else None,
            stretch=np.concatenate(pieces) if pieces else None,
            marked=all(part.marked for part in parts),
        )

    def hz(self, sensor: str) -> float:
        return float(self.streams[sensor].shape[1] / self.seconds)

    def stretches(self) -> Integers:
        """Numbers each cycle by its stretch, from zero."""
        return (
            np.zeros(len(self), int) if self.stretch is None else number_runs(self.stretch[:, None])
        )

    def runs(self) -> Integers:
        """The same for runs: unbroken stretches with the same labels."""
        return number_runs(np.column_stack([self.require_labels(), self.stretches()]))

    def times(self, start: float | None, otherwise: float, sliding: bool) -> Doubles:
        """When each cycle starts: at its own time, or so that the first is at `start`."""
        if self.starts is not None and self.dated and start is None:
            return self.starts
        if self.starts is None:
            offsets = self.seconds * np.arange(len(self)) + PAUSE * sliding * self.stretches()
        else:
            offsets = self.starts - self.starts[0]
        return offsets + (otherwise if start is None else start)

    def require_labels(self) -> Integers:
        if self.labels is None:
            raise UserError("the recording has no labels; docs/recordings.md says how to add them")
        return self.labels

    def without_labels(self) -> "Recording":
        return replace(self, labels=None)

    def healthy_or_not(self) -> "Recording":
        """With one label for the whole machine: 1 where any component is faulty."""
        if self.labels is None:
            return self
        return replace(self, labels=self.labels.max(1, keepdims=True).clip(max=1))

    def take(self, cycles: slice | Integers) -> "Recording":
        chosen = np.arange(len(self))[cycles]
        skips = np.column_stack([chosen - np.arange(len(chosen)), self.stretches()[chosen]])
        return replace(
            self,
            streams={sensor: stream[cycles] for sensor, stream in self.streams.items()},
            labels=None if self.labels is None else self.labels[cycles],
            starts=None if self.starts is None else self.starts[cycles],
            stretch=number_runs(skips),
            notes={heading: cells[cycles] for heading, cells in self.notes.items()},
        )


def number_runs(labels: Integers) -> Integers:
    return np.cumsum(np.diff(labels, axis=0, prepend=labels[:1]).any(axis=1))


def state_number(where: str, component: Component, cell: str) -> int:
    """A label is a state's number, or its name in any letter case and with spaces or not."""
    number = np.nan
    with contextlib.suppress(ValueError):
        number = float(cell)
    for index, state in enumerate(component.states):
        if as_name(cell).lower() == state.name.lower() or number == state.label:
            return index
    known = [s.name if s.label is None else f"{s.label:g} or {s.name}" for s in component.states]
    raise UserError(f"{where} has no state {cell[:40]!r}; choose from {', '.join(known)}")


def as_name(text: str) -> str:
    """Fit to be a level of a topic."""
    return re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:128]
