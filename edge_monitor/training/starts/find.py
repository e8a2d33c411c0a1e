"""From the tables of a recording with no marks to the times at which their cycles start.

A source that sends only during its cycles needs no search. Otherwise the signals are reduced to
an outline, in which a pattern is learnt and followed. Its movements are timed in every round, and
a cycle starts just before the one that comes first. Hints are times at which a cycle may well
start: those of marks in other tables, of labels, and of the ends of pauses.
"""

import numpy as np

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.unmarked import (
    MIN_LIKENESS,
    NEAR,
    Stretch,
    pooled,
    unbroken_stretches,
    unit_shapes,
)
from edge_monitor.training.starts.exact import exact_begins
from edge_monitor.training.starts.movements import (
    Movement,
    find_movements,
    first_movement,
    lead_of_hints,
)
from edge_monitor.training.starts.outline import (
    Signal,
    Timeline,
    make_outline,
    moving_signals,
    weighed,
)
from edge_monitor.training.starts.pattern import learn_pattern

MIN_CYCLES = 3
# A sensor's merit is the share of its variance that the pattern explains, less a cost for its
# wander, since warping makes any smooth noise look somewhat like a pattern.
WANDER_COST = 1.5
MIN_MERIT = 0.7
CHANCE_MERIT = 0.3
# Stretches are one cycle each if the usual one is within these multiples of the description's
# length, and only a few are so much longer than it that they may hold two.
SHORTEST_STRETCH = 0.6
LONGEST_STRETCH = 1.6
TWO_CYCLES = 1.8
MAX_SHARE_LONG = 0.05
STRETCH_POINTS = 16  # Stretches are compared at so few points that the steps' lengths may vary.
NEAR_HINT = 0.1  # A start within this share of a cycle of a hint is moved there.


def find_starts(
    machine: Machine, tables: list[Recording], label_starts: list[Doubles]
) -> list[Doubles]:
    """Each table's starts, in its own time."""
    by_table = [unbroken_stretches(table) for table in tables]
    stretches = [stretch for each in by_table for stretch in each]
    table_of = np.repeat(np.arange(len(tables)), [len(each) for each in by_table])
    starts = np.array([stretch.start for stretch in stretches])
    seconds = machine.window.seconds
    if _are_cycles(stretches, seconds):
        return [starts[table_of == table] for table in range(len(tables))]

    timeline = Timeline(stretches, {name: tables[0].hz(name) for name in machine.sensors}, seconds)
    marks = [np.asarray(each.starts if each.marked else [], float) for each in tables]
    hints = [_in_points(times, table_of, timeline) for times in (marks, label_starts)]
    # A label that begins with its stretch says nothing more than the stretch does.
    hints[1] = np.setdiff1d(hints[1], timeline.firsts)
    stretch, offsets = _search(timeline, [*hints, timeline.firsts.astype(float)])
    found = starts[stretch] + offsets
    return [found[table_of[stretch] == table] for table in range(len(tables))]


def _are_cycles(stretches: list[Stretch], seconds: float) -> bool:
    lengths = np.array([stretch.seconds for stretch in stretches])
    usual = np.median(lengths)
    if not SHORTEST_STRETCH < usual / seconds < LONGEST_STRETCH or len(stretches) < MIN_CYCLES:
        return False
    if np.mean(lengths > TWO_CYCLES * usual) > MAX_SHARE_LONG:
        return False
    for sensor in stretches[0].streams:
        rows = np.array([pooled(each.streams[sensor], STRETCH_POINTS) for each in stretches])
        shapes = unit_shapes(np.nan_to_num(rows))
        if np.median(shapes @ unit_shapes(shapes.mean(axis=0))) > MIN_LIKENESS:
            return True
    return False


def _in_points(by_table: list[Doubles], table_of: Integers, timeline: Timeline) -> Doubles:
    """Leaves out the times at which there is no data."""
    points = [np.empty(0)]
    for table, times in enumerate(by_table):
        own = np.flatnonzero(table_of == table)
        if not (len(times) and len(own)):
            continue
        starts = np.array([timeline.stretches[number].start for number in own])
        index = (np.searchsorted(starts, times, side="right") - 1).clip(0)
        stretch = own[index]
        places = timeline.to_points(times - starts[index], stretch)
        within = places - timeline.firsts[stretch]
        points.append(places[(within >= 0) & (within < timeline.counts[stretch])])
    return np.unique(np.concatenate(points))


def _search(timeline: Timeline, hints: list[Doubles]) -> tuple[Integers, Doubles]:
    """Each start's stretch, and its seconds from the start of that."""
    signals, movements = _learn_movements(timeline)
    cycle = timeline.cycle
    movements = _from_first(movements, first_movement(movements, hints, cycle))
    exact = exact_begins(movements, signals, timeline)
    first = movements[0] if exact is None else movements[0]._replace(begins=exact)

    starts = first.begins[np.isfinite(first.begins)]
    for times in hints:
        lead, share = lead_of_hints(first, times, cycle)
        if share:
            starts = starts - lead
            # The time of a label may be rounded, and so is no match for an exact start.
            if exact is None:
                starts = _moved_to(times, starts, NEAR_HINT * cycle)
            break

    early = max(1.5, NEAR * cycle)  # A start this far before a stretch is at its start.
    stretch = timeline.stretch_at(starts + early)
    hz = max(timeline.rates.values())
    samples = np.round(timeline.to_seconds(starts, stretch) * hz)
    keep = samples >= -1 if exact is not None else starts >= -early
    if np.count_nonzero(keep) < MIN_CYCLES:
        raise _no_cycles(timeline.seconds, f"nothing in it comes round {MIN_CYCLES} times")
    return stretch[keep], samples[keep].clip(0) / hz


def _learn_movements(timeline: Timeline) -> tuple[list[Signal], list[Movement]]:
    signals = moving_signals(timeline)
    for is_last_try in (False, True):
        if not signals:
            break
        outline = make_outline(signals, timeline)
        if not (fit := learn_pattern(outline, timeline.cycle)):
            break
        wander = np.array([signal.wander for signal in signals])
        merits = np.nan_to_num(fit.explained) - WANDER_COST * wander
        if merits.min() < MIN_MERIT and not is_last_try:
            # The second try goes by the sensors that have turned out to follow the cycle.
            signals = weighed(signals, (merits - CHANCE_MERIT).clip(0) ** 2)
        elif merits.max() >= MIN_MERIT:
            if movements := find_movements(fit.pattern, outline, timeline):
                return signals, movements
            break
    raise _no_cycles(timeline.seconds, "its signals do not repeat")


def _from_first(movements: list[Movement], first: int) -> list[Movement]:
    """The movements before the first belong to the cycle that began in the round before."""
    wrapped = [each._replace(begins=np.append(each.begins[1:], np.nan)) for each in movements]
    return movements[first:] + wrapped[:first]


def _moved_to(hints: Doubles, starts: Doubles, reach: float) -> Doubles:
    nearest = hints[np.searchsorted((hints[1:] + hints[:-1]) / 2, starts)]
    return np.where(np.abs(nearest - starts) <= reach, nearest, starts)


def _no_cycles(seconds: float, reason: str) -> UserError:
    return UserError(
        f"the recording has no marks, and shows no cycles of about {seconds:g} s: {reason}; "
        "correct the window's `seconds`, give the table a `cycle` column, or give the window "
        "a `hop` if the machine has no cycles"
    )
