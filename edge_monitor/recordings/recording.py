"""A recording in memory: rows of equal length, each a cycle or a slice of a steady stream.

Training reads the rows, or each `cycle` at its own length. `diagnose` and `replay` read `pieces`,
which gives back what the sensors sent: a row only for as long as it lasted, and with it the
samples that lie outside every row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Flags, Floats, Integers
from edge_monitor.base.errors import UserError

UNLABELLED = -1
MIN_WHOLE_SHARE = 0.9  # A row that lasted this share of its length or less is no whole cycle.
MAX_CYCLE_ROWS = 30  # What comes later than this many rows after a cycle's start is no part of it.


class Piece(NamedTuple):
    """Samples of every sensor over an unbroken time, no longer than a row."""

    offset: float  # Seconds from the start of the row that it goes with.
    seconds: float
    streams: dict[str, Floats]
    is_row: bool = False
    in_cycle: bool = False  # It carries on a cycle that is longer than its row.

    @property
    def end(self) -> float:
        return self.offset + self.seconds


@dataclass(frozen=True)
class Recording:
    seconds: float  # The length of a row.
    streams: dict[str, Floats]  # Each sensor's samples, as (row, sample).
    labels: Integers | None = None  # The index of the true state, as (row, component).
    simulated: bool = False
    starts: Doubles | None = None  # Without starts, each row follows the one before.
    dated: bool = True  # The starts are epoch times, and not counted from an unknown moment.
    marked: bool = True  # If false, the rows were cut with no knowledge of where cycles start.
    starts_found: bool = False  # The marks were found in the signals.
    stretch: Integers | None = None  # This number changes between rows that do not join up.
    lasted: Doubles | None = None  # Seconds until the next mark or a pause cut a row short.
    outside: list[list[Piece]] | None = None  # For each row, the samples around it that no row has.
    jumps: tuple[int, ...] = ()  # The rows before which the user's choice left other rows out.
    label_cells: Arrays = field(default_factory=dict)  # By heading, each row's cell in the labels.
    missed_faults: tuple[str, ...] = ()  # The places in the labels of faults that cover no cycle.
    holds: dict[str, float] = field(default_factory=dict)  # Slow sensors' values stand so long.
    warnings: tuple[str, ...] = ()  # What the user should know about how the files were read.

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    @staticmethod
    def join(parts: Sequence["Recording"]) -> "Recording":
        """The stretches of different parts stay apart."""
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        streams = {
            sensor: np.concatenate([part.streams[sensor] for part in parts])
            for sensor in first.streams
        }
        labels = [part.labels for part in parts if part.labels is not None]
        starts = [part.starts for part in parts if part.starts is not None]
        stretch = None
        if first.stretch is not None:
            part_numbers = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
            within_part = np.concatenate([part.stretches() for part in parts])
            stretch = number_runs(np.column_stack([part_numbers, within_part]))
        return replace(
            first,
            streams=streams,
            labels=np.concatenate(labels) if labels else None,
            starts=np.concatenate(starts) if starts else None,
            marked=all(part.marked for part in parts),
            stretch=stretch,
            lasted=np.concatenate([part.durations() for part in parts]),
            outside=[part.outside_of(row) for part in parts for row in range(len(part))],
            warnings=tuple(warning for part in parts for warning in part.warnings),
        )

    def take(self, rows: slice | Integers) -> "Recording":
        """A new stretch begins wherever rows are skipped."""
        chosen = np.arange(len(self))[rows]
        skipped_so_far = chosen - np.arange(len(chosen))
        return replace(
            self,
            streams={sensor: stream[rows] for sensor, stream in self.streams.items()},
            labels=None if self.labels is None else self.labels[rows],
            starts=None if self.starts is None else self.starts[rows],
            stretch=number_runs(np.column_stack([skipped_so_far, self.stretches()[chosen]])),
            lasted=None if self.lasted is None else self.lasted[rows],
            outside=None if self.outside is None else [self.outside[row] for row in chosen],
            jumps=(),
            label_cells={heading: cells[rows] for heading, cells in self.label_cells.items()},
        )

    def hz(self, sensor: str) -> float:
        return float(self.streams[sensor].shape[1] / self.seconds)

    def stretches(self) -> Integers:
        """Numbers each row by its stretch, from zero."""
        if self.stretch is None:
            return np.zeros(len(self), int)
        return number_runs(self.stretch[:, None])

    def runs(self) -> Integers:
        """Numbers each row by its run, which is an unbroken stretch with the same labels."""
        return number_runs(np.column_stack([self.require_labels(), self.stretches()]))

    def durations(self) -> Doubles:
        """The seconds of each row that are its own."""
        return np.full(len(self), float(self.seconds)) if self.lasted is None else self.lasted

    def whole(self) -> Flags:
        """Which rows lasted long enough to be trained and scored on."""
        return self.durations() > MIN_WHOLE_SHARE * self.seconds

    def outside_of(self, row: int) -> list[Piece]:
        return [] if self.outside is None else self.outside[row]

    def pieces(self, row: int) -> list[Piece]:
        """What the sensors sent with this row, in the order of time."""
        seconds = self.seconds if self.lasted is None else float(self.lasted[row])
        streams = {
            sensor: stream[row, : max(1, round(seconds * self.hz(sensor)))]
            for sensor, stream in self.streams.items()
        }
        own = Piece(0.0, seconds, streams, is_row=True)
        return sorted([own, *self.outside_of(row)], key=lambda piece: piece.offset)

    def cycle(self, row: int) -> dict[str, Floats]:
        """Each sensor's samples from the row's start until the next row's, or until a pause."""
        (own,) = (piece for piece in self.pieces(row) if piece.is_row)
        pieces = [own, *self._continuation(row)]
        return {
            sensor: np.concatenate([piece.streams[sensor] for piece in pieces])
            for sensor in self.streams
        }

    def cycle_seconds(self) -> Doubles:
        """How long each `cycle` lasts."""
        seconds = self.durations().copy()
        for row in range(len(self)):
            seconds[row] += sum(piece.seconds for piece in self._continuation(row))
        return seconds

    def _continuation(self, row: int) -> list[Piece]:
        return [piece for piece in self.outside_of(row) if piece.in_cycle]

    def times(self, start: float | None, otherwise: float, pause: float) -> Doubles:
        """When each row starts: at its own time, or so that the first is at `start`.

        An undated recording with no `start` begins at `otherwise`. Where the rows have no starts,
        stretches are put at least `pause` seconds apart.
        """
        if self.starts is not None and self.dated and start is None:
            return self.starts
        offsets = self._end_to_end(pause) if self.starts is None else self.starts - self.starts[0]
        return offsets + (otherwise if start is None else start)

    def retimed(self, pause: float) -> "Recording":
        """Keeps the first row's time, and places the others as if they had none."""
        assert self.starts is not None
        return replace(self, starts=self.starts[0] + self._end_to_end(pause))

    def _end_to_end(self, pause: float) -> Doubles:
        if pause:
            # Pauses are whole rows, so that windows begin alike in every stretch. One more row
            # leaves room for the samples after a stretch's last row.
            pause_rows = math.ceil(pause / self.seconds) + 1
            rows = np.arange(len(self), dtype=np.float64) + pause_rows * self.stretches()
            return self.seconds * rows
        before = np.zeros(len(self))
        # A row that is nearly whole gets its full time, or the next would seem to abort it.
        after = np.where(self.whole(), self.seconds, self.durations())
        for row, pieces in enumerate(self.outside or []):
            for piece in pieces:
                before[row] = max(before[row], -piece.offset)
                after[row] = max(after[row], piece.end)
        return np.concatenate([[0.0], np.cumsum(after[:-1] + before[1:])])

    def require_labels(self) -> Integers:
        if self.labels is None:
            raise UserError("the recording has no labels; docs/recordings.md says how to add them")
        return self.labels

    def without_labels(self) -> "Recording":
        return replace(self, labels=None)

    def healthy_or_not(self) -> "Recording":
        """Has one label for the whole machine, which is 1 where any component is faulty."""
        if self.labels is None:
            return self
        return replace(self, labels=self.labels.max(1, keepdims=True).clip(max=1))


def number_runs(labels: Integers) -> Integers:
    """Numbers the rows from zero, counting on wherever a row differs from the one before."""
    changes = np.diff(labels, axis=0, prepend=labels[:1]).any(axis=1)
    return np.cumsum(changes)
