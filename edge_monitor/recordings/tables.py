"""A recording that is one table with a time column, or a table per cycle."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.archive import TABLES, File
from edge_monitor.recordings.cutting import TableCutter
from edge_monitor.recordings.labels import Labels
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.signals import Signals, read_signals
from edge_monitor.recordings.times import DATED, TimeKind
from edge_monitor.recordings.unmarked import StartFinder, labels_fit_rows, rows_are_cycles

# Files whose names begin like this hold no samples.
PROSE = ("readme", "license", "licence", "description", "documentation")


def find_tables(
    files: list[File], machine: Machine | None, options: Options
) -> tuple[list[File], Labels | None]:
    """The tables of samples, in order, and the labels."""
    tables = [
        file for file in files if file.name.endswith(TABLES) and not file.name.startswith(PROSE)
    ]
    label_files = [file for file in tables if re.fullmatch(r"(.*\.)?labels\.\w+", file.name)]
    labels = None
    if options.labels:
        labels = Labels(File.at(options.labels), machine, options)
    elif len(label_files) > 1:
        raise UserError(
            f"both {label_files[0]} and {label_files[1]} hold labels; choose one with --labels"
        )
    elif label_files:
        labels = Labels(label_files[0], machine, options)
    tables = [
        file for file in tables if file not in label_files and file.shown != str(options.labels)
    ]
    if not tables:
        raise UserError(
            f"{files[0]} is no table of samples; name the recording, and not its labels"
        )
    # The files that the labels name come first, in the order of the labels.
    named = labels.files_among(tables) if labels and labels.file_heading else []
    return list(dict.fromkeys([*named, *sorted(tables, key=_natural_order)])), labels


def _natural_order(file: File) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file.path).lower())


def read_tables(
    files: list[File], machine: Machine, options: Options, find_starts: StartFinder | None = None
) -> Recording:
    tables, labels = find_tables(files, machine, options)
    cutter = TableCutter(machine, options)

    @lru_cache(maxsize=1)  # A table may be cut twice, but only one is kept in memory.
    def read(file: File) -> Signals:
        return read_signals(file, machine, options)

    parts = []
    file_of_kind: dict[TimeKind, File] = {}
    for file in tables:
        file_of_kind[read(file).kind] = file
        parts.append(cutter.cut(read(file)))
    if not machine.window.hop and sum(len(part) == 1 for part in parts) > len(parts) / 2:
        # Where most files hold one cycle, a longer one holds a longer cycle.
        parts = [
            part if len(part) == 1 else cutter.cut(read(file), True)
            for file, part in zip(tables, parts, strict=True)
        ]
    dated = any(kind in DATED for kind in file_of_kind)
    if dated and len(file_of_kind) > 1:
        one, other, *_ = file_of_kind.values()
        raise UserError(f"{one} and {other} give their times in different ways")
    kind = next(iter(file_of_kind))

    searched = False
    if unmarked := [part for part in parts if not part.marked]:
        label_starts = (
            labels.starts_by_table(kind, tables) if labels else [np.empty(0)] * len(tables)
        )
        if rows_are_cycles(Recording.join(unmarked)) and labels_fit_rows(parts, label_starts):
            parts = [replace(part, marked=True) for part in parts]
        elif find_starts:
            searched = True
            for number, starts in enumerate(find_starts(parts, label_starts)):
                if not parts[number].marked:
                    parts[number] = _cut_at(starts, cutter, read(tables[number]))
    recording = replace(Recording.join(parts), starts_found=searched)
    if not len(recording):
        raise UserError(f"{tables[0]} is shorter than a window of {machine.window.seconds:g} s")

    if labels:
        table_numbers = np.repeat(np.arange(len(tables)), [len(part) for part in parts])
        covered = labels.coverage(recording, kind, tables, table_numbers)
        recording = labels.apply(recording, covered, machine)
    if dated:
        return _in_order_of_time(recording)
    if len(tables) > 1:  # Each table counts from a moment of its own.
        return replace(recording, starts=None)
    return replace(recording, dated=False)


def _cut_at(starts: Doubles, cutter: TableCutter, signals: Signals) -> Recording:
    recording = cutter.cut(signals, found=starts)
    if len(starts):
        return recording
    warning = f"left out {signals.sheet.name}, in which no cycle starts"
    return replace(recording.take(slice(0)), marked=True, stretch=None, warnings=(warning,))


def _in_order_of_time(recording: Recording) -> Recording:
    assert recording.starts is not None
    order = np.argsort(recording.starts, kind="stable")
    return recording if (np.diff(order) == 1).all() else recording.take(order)
