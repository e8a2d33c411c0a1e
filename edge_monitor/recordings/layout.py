"""Where a table's rows lie in its time, and what time is left over between them."""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.recordings.recording import MAX_CYCLE_ROWS, MIN_WHOLE_SHARE

SAME_START = 1 / 60  # As in the daemon, marks within this share of a cycle are one mark.
ONE_CYCLE = 1.5  # A table with no marks that is shorter than this many cycles holds one cycle.
ROUNDING = 1e-3  # A stretch may miss a whole number of rows by this share of a row.
LONGEST_HOLE = 0.5  # A silence of up to this share of a cycle does not end a marked one.


class Stretches(NamedTuple):
    """The times between the pauses in which all sensors were silent, in order."""

    starts: Doubles
    ends: Doubles


class RowLayout(NamedTuple):
    starts: Doubles
    lasted: Doubles  # Seconds of each row before the next one starts or its samples end.
    marked: bool = True  # The rows are known to start where cycles do.
    stretch: Integers | None = None


class Leftover(NamedTuple):
    """A time that has samples and lies in no row."""

    row: int  # The row that it follows, or the first row if it comes before them all.
    start: float
    seconds: float
    in_cycle: bool  # It carries on its row's cycle with no pause.


def cycle_starts(
    stretches: Stretches, marks: Doubles | None, seconds: float, is_one_cycle: bool
) -> Doubles:
    """The marks that count, or the start of a table that is one cycle. It may be empty."""
    data_start = stretches.starts[:1]
    data_end = stretches.ends[-1]
    if marks is not None:
        distinct = np.diff(marks, prepend=-np.inf) > SAME_START * seconds
        followed_by_samples = marks < data_end - SAME_START * seconds
        starts: Doubles = marks[distinct & followed_by_samples]
        if len(starts):
            return starts
    longest = MAX_CYCLE_ROWS if is_one_cycle else ONE_CYCLE
    return data_start if data_end - data_start[0] < longest * seconds else np.empty(0)


def join_over_holes(stretches: Stretches, starts: Doubles, seconds: float) -> Stretches:
    """A short silence is a hole in a cycle, unless the next cycle starts as it ends."""
    silent_from = stretches.ends[:-1]
    silent_until = stretches.starts[1:]
    slack = SAME_START * seconds
    marks_before = np.searchsorted(starts, silent_from - slack)
    has_mark = np.searchsorted(starts, silent_until + slack) > marks_before
    is_pause = has_mark | (silent_until - silent_from > LONGEST_HOLE * seconds)
    return Stretches(
        stretches.starts[np.append(True, is_pause)], stretches.ends[np.append(is_pause, True)]
    )


def lay_out_marked(stretches: Stretches, starts: Doubles, seconds: float, held: bool) -> RowLayout:
    """A row for each cycle. `held` says that values stand beyond the last sample."""
    room = np.minimum(np.diff(starts, append=stretches.ends[-1]), seconds)
    if held:
        if len(starts) == 1 or room[-1] > MIN_WHOLE_SHARE * seconds:
            room[-1] = seconds
        return RowLayout(starts, room)
    last_stretch = np.searchsorted(stretches.starts, starts + room - SAME_START * seconds) - 1
    sampled = np.where(last_stretch < 0, 0, stretches.ends[last_stretch] - starts)
    # A cycle with no samples at all keeps its room, so that it is reported as missing.
    is_cut_short = (sampled > ROUNDING * seconds) & (sampled < room)
    return RowLayout(starts, np.where(is_cut_short, sampled, room))


def lay_out_unmarked(stretches: Stretches, seconds: float) -> RowLayout:
    """Rows follow one another."""
    rows = (stretches.ends - stretches.starts) / seconds
    if np.allclose(rows, rows.round(), rtol=0, atol=ROUNDING):
        return lay_out_slices(stretches, seconds)._replace(stretch=None, marked=False)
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
            follows_row = layout.marked and start == gap_starts[gap]
            for number, part in enumerate(np.arange(start, end - shortest, longest).tolist(), 1):
                in_cycle = bool(follows_row and number < MAX_CYCLE_ROWS)
                leftovers.append(Leftover(row, part, min(float(end - part), longest), in_cycle))
    return leftovers


def _row_starts(stretches: Stretches, counts: Integers, seconds: float) -> Doubles:
    first_rows = np.cumsum(counts) - counts
    within_stretch = np.arange(counts.sum()) - np.repeat(first_rows, counts)
    starts: Doubles = np.repeat(stretches.starts, counts) + seconds * within_stretch
    return starts
