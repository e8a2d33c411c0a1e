"""A recording that is one table with a time column, or a table per cycle."""

import re
from dataclasses import replace

import numpy as np

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.archive import TABLES, File
from edge_monitor.recordings.cutting import Cutter
from edge_monitor.recordings.labels import Labels
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.signals import read_signals

PROSE = ("readme", "license", "licence", "description", "documentation")


def sort_out(
    files: list[File], machine: Machine | None, options: Options
) -> tuple[list[File], Labels | None]:
    """The tables of samples, in order, and the labels."""
    tables = [f for f in files if f.name.endswith(TABLES) and not f.name.startswith(PROSE)]
    found = [f for f in tables if re.fullmatch(r"(.*\.)?labels\.\w+", f.name)]
    if len(found) > 1 and not options.labels:
        raise UserError(f"both {found[0]} and {found[1]} hold labels; choose one with --labels")
    chosen = File.at(options.labels) if options.labels else next(iter(found), None)
    labels = Labels(chosen, machine, options) if chosen else None
    tables = [f for f in tables if f not in found and f.shown != str(options.labels)]
    if not tables:
        raise UserError(
            f"{files[0]} is no table of samples; name the recording, and not its labels"
        )
    # Those that the labels name come first, in that order. Otherwise 2 comes before 10.
    named = labels.files_among(tables) if labels and labels.by_file else []
    tables.sort(key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f.path).lower()))
    return [*dict.fromkeys([*named, *tables])], labels


def read_tables(files: list[File], machine: Machine, options: Options) -> Recording:
    tables, labels = sort_out(files, machine, options)
    cutter, parts, kinds = Cutter(machine, options.hold), [], {}
    for file in tables:
        signals = read_signals(file, machine, options)
        kinds[signals.kind] = file
        parts.append(cutter.cut(signals))
    dated = kinds.keys() & {"zoned", "local"}
    if dated and len(kinds) > 1:
        raise UserError("{} and {} give their times in different ways".format(*kinds.values()))
    recording = Recording.join(parts)
    if not len(recording):
        raise UserError(f"{tables[0]} is shorter than a window of {machine.window.seconds:g} s")
    if labels:
        covered = [np.ones(len(recording), bool)] * len(labels.sheet.lines)
        if labels.by_time:
            covered = labels.covered_by_time(recording, next(iter(kinds)))
        if labels.by_file:
            source = np.repeat(np.arange(len(tables)), [len(part) for part in parts])
            number = {file: n for n, file in enumerate(tables)}
            rows = zip(covered, labels.files_among(tables), strict=True)
            covered = [cycles & (source == number[file]) for cycles, file in rows]
        recording = labels.apply(recording, covered, machine)
    assert recording.starts is not None
    if not dated:
        return (
            replace(recording, starts=None) if len(tables) > 1 else replace(recording, dated=False)
        )
    order = np.argsort(recording.starts, kind="stable")
    return recording if (np.diff(order) == 1).all() else recording.take(order)
