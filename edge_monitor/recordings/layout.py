"""Where a table's rows lie in its time, and what time is left over between them."""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.recordings.recording import MIN_WHOLE_SHARE

SAME_START = 1 / 60  # As in the daemon, marks within this share of a cycle are one mark.
ONE_CYCLE = 1.5  # A table with no marks that is shorter than this many cycles holds one cycle.
ROUNDING = 1e-3  # A stretch may miss a whole number of rows by this share of a row.


class Stretches(NamedTuple):
    """The times between the pauses in which all sensors were silent, in order."""

    starts: Doubles
    ends: Doubles


class RowLayout(NamedTuple):
    starts: Doubles
    lasted: Doubles  # Seconds of each row before the next one starts or the data ends.
    marked: bool = True  # The rows are known to start where cycles do.
    stretch: Integers | None = None


class Leftover(NamedTuple):
    """A time that has samples and lies in no row."""

    row: int  # The row that it follows, or the first row if it comes before them all.
    start: float
    seconds: float


def lay_out_cycles(
    stretches: Stretches, marks: Doubles | None, seconds: float, held: bool
) -> RowLayout:
    """A row for each cycle. `held` says that values stand beyond the last sample."""
    data_start = stretches.starts[:1]
    data_end = stretches.ends[-1]
    if marks is not None:
        distinct = np.diff(marks, prepend=-np.inf) > SAME_START * seconds
        followed_by_samples = marks < data_end - SAME_START * seconds
        starts = marks[distinct & followed_by_samples]
        if len(starts):
            return RowLayout(starts, _lasted(starts, data_end, seconds))
    if data_end - data_start[0] < ONE_CYCLE * seconds:
        return RowLayout(data_start, _lasted(data_start, np.inf if held else data_end, seconds))

    rows = (stretches.ends - stretches.starts) / seconds
    if np.allclose(rows, rows.round(), rtol=0, atol=ROUNDING):
        return lay_out_slices(stretches, seconds)._replace(stretch=None)
    counts = np.ceil(rows).astype(int)
    starts = _row_starts(stretches, counts, seconds)
    lasted = np.minimum(np.repeat(stretches.ends, counts) - starts, seconds)
    return RowLayout(starts, lasted, marked=False)


def lay_out_slices(stretches: Stretches, seconds: float) -> RowLayout:
    """As many whole rows as fit into each stretch."""
    counts = ((stretches.ends - stretches.starts) / seconds + ROUNDING).astype(int)
    starts = _row_starts(stretches, counts, seconds)
    stretch = np.repeat(np.arange(len(counts)), counts)
    return RowLayout(starts, np.full(len(starts), float(seconds)), stretch=stretch)


def find_leftovers(
    layout: RowLayout, stretches: Stretches, longest: float, shortest: float
) -> list[Leftover]:
    """The times within the stretches that no row covers, in parts of `longest` seconds at most."""
    gap_starts = np.append(-np.inf, layout.starts + layout.lasted)
    gap_ends = np.append(layout.starts, np.inf)
    leftovers = []
    for gap in np.flatnonzero(gap_ends - gap_starts > shortest).tolist():
        row = max(gap - 1, 0)
        first = np.searchsorted(stretches.ends, gap_starts[gap])
        stop = np.searchsorted(stretches.starts, gap_ends[gap])
        for stretch in range(first, stop):
            start = max(gap_starts[gap], stretches.starts[stretch])
            end = min(gap_ends[gap], stretches.ends[stretch])
            for part in np.arange(start, end - shortest, longest).tolist():
                leftovers.append(Leftover(row, part, min(float(end - part), longest)))
    return leftovers


def _lasted(starts: Doubles, data_end: float, seconds: float) -> Doubles:
    lasted: Doubles = np.minimum(np.diff(starts, append=data_end), seconds)
    # A last cycle that is nearly whole keeps its full length, and ends in missing samples.
    if lasted[-1] > MIN_WHOLE_SHARE * seconds:
        lasted[-1] = seconds
    return lasted


def _row_starts(stretches: Stretches, counts: Integers, seconds: float) -> Doubles:
    first_rows = np.cumsum(counts) - counts
    within_stretch = np.arange(counts.sum()) - np.repeat(first_rows, counts)
    starts: Doubles = np.repeat(stretches.starts, counts) + seconds * within_stretch
    return starts
