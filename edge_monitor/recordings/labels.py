"""The table that says what state the machine was in, by file or by time."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.names import as_shown, state_number
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import UNLABELLED, Recording
from edge_monitor.recordings.sheet import Sheet, key_of
from edge_monitor.recordings.sheet_files import read_sheet
from edge_monitor.recordings.times import DATED, DAY, TimeKind, read_times

# The headings that each column may have.
FILE = ["file", "filename", "path"]
START = ["start", "from", "begin", "start_time"]
END = ["end", "to", "until", "end_time"]
STATE = ["state", "label", "condition", "fault", "class"]

HEALTHY = 0  # A component's first state is its healthy one.
NO_ROW = -1
OVERHANG = 1 / 50  # A cycle may stick out of a label's time by this share at either end.
# A label may end with a cycle's work, before the wait for the next. It must then cover this share
# of the cycle, or the smaller one if it also starts with that cycle.
MIN_COVERED = 0.5
MIN_COVERED_BY_OWN_LABEL = 0.1
DATE_WITHOUT_TIME = re.compile(r"[^:]*[-./ ][^:]+[-./ ][^:]+")


class Labels:
    """Here a row is a row of the labels, and the rows of the recording are called cycles."""

    def __init__(self, file: File, machine: Machine | None, options: Options) -> None:
        components = machine.components if machine else {}
        headings = [*FILE, *START, *END, *STATE, "component", *components]
        self.sheet: Sheet = read_sheet(file, headings)
        self.file_heading = self.sheet.find(*FILE)
        self._start_heading = self.sheet.find(*START)
        self._end_heading = self.sheet.find(*END)
        self._options = options
        self._has_cycles = not (machine and machine.window.hop)
        if not (self.file_heading or (self._start_heading and self._end_heading)):
            raise UserError(f"{file} needs a column `file`, or the columns `start` and `end`")

    def column(self, heading: str) -> list[str]:
        texts: list[str] = self.sheet.texts(heading).to_pylist()
        return texts

    def files_among(self, files: list[File]) -> list[File]:
        """The file that each row names by the end of its path, with or without the suffix."""
        assert self.file_heading
        by_path_end: dict[tuple[str, ...], list[File]] = {}
        for file in files:
            for path in {file.path, file.path.with_suffix("")}:
                parts = _path_parts(str(path))
                for depth in range(len(parts)):
                    by_path_end.setdefault(parts[depth:], []).append(file)
        named = []
        for row, name in enumerate(self.column(self.file_heading)):
            found = by_path_end.get(_path_parts(name), [])
            if len(found) != 1:
                cause = "several such files; add the folder" if found else "no such file"
                raise UserError(f"{self.sheet.where(row)}: {name!r}: the recording has {cause}")
            named += found
        return named

    def coverage(
        self, recording: Recording, kind: TimeKind, tables: list[File], table_numbers: Integers
    ) -> list[Integers]:
        """For each row, the cycles that it covers. `table_numbers` has each cycle's table."""
        rows_by_table: dict[int | None, list[int]] = {None: [*range(len(self.sheet.lines))]}
        if self.file_heading:
            number_of = {file: number for number, file in enumerate(tables)}
            rows_by_table = {}
            for row, file in enumerate(self.files_among(tables)):
                rows_by_table.setdefault(number_of[file], []).append(row)
        starts = np.full(len(self.sheet.lines), -np.inf)
        ends = np.full(len(self.sheet.lines), np.inf)
        if self._start_heading and self._end_heading:
            starts, ends = self._spans(self._start_heading, self._end_heading, kind)
        covered: dict[int, Integers] = {}
        for table, rows in rows_by_table.items():
            cycles = np.flatnonzero((table_numbers == table) | (table is None))
            within = self._within(recording, cycles, starts[rows], ends[rows])
            covered.update(zip(rows, within, strict=True))
        return [covered[row] for row in sorted(covered)]

    def starts_by_table(self, kind: TimeKind, tables: list[File]) -> list[Doubles]:
        """The times at which the rows about each table begin, if they say."""
        if not (self._start_heading and self._end_heading):
            return [np.empty(0) for _ in tables]
        starts, _ = self._spans(self._start_heading, self._end_heading, kind)
        rows: dict[File, list[int]] = {}
        for row, file in enumerate(self.files_among(tables) if self.file_heading else []):
            rows.setdefault(file, []).append(row)
        chosen = [starts[rows.get(file, [])] if rows else starts for file in tables]
        return [each[np.isfinite(each)] for each in chosen]

    def _within(
        self, recording: Recording, cycles: Integers, starts: Doubles, ends: Doubles
    ) -> Iterator[Integers]:
        """For each label's time, those of the cycles that lie in it."""
        assert recording.starts is not None
        cycles = cycles[np.argsort(recording.starts[cycles], kind="stable")]
        cycle_starts = recording.starts[cycles]
        lasted = recording.durations()[cycles]
        overhang = OVERHANG * recording.seconds
        inner_starts = cycle_starts + overhang
        inner_ends = cycle_starts + lasted - overhang
        # Where another label begins within a cycle, the state changed there, and no work ended.
        in_order = np.sort(starts)
        is_shared = np.searchsorted(in_order, inner_ends) > np.searchsorted(
            in_order, inner_starts, "right"
        )
        may_end_in_a_wait = ~is_shared & self._has_cycles & recording.marked
        for start, end in zip(starts, ends, strict=True):
            near = slice(np.searchsorted(inner_starts, start), np.searchsorted(cycle_starts, end))
            is_own = cycle_starts[near] - start <= overhang
            needed = np.where(is_own, MIN_COVERED_BY_OWN_LABEL, MIN_COVERED) * lasted[near]
            covers_work = may_end_in_a_wait[near] & (end - cycle_starts[near] >= needed)
            yield cycles[near][covers_work | (inner_ends[near] <= end)]

    def apply(self, recording: Recording, covered: list[Integers], machine: Machine) -> Recording:
        """Within any row's cycles, a component that no row calls faulty is healthy."""
        names = list(machine.components)
        # A machine with no components still gets one column, to tell which cycles are covered.
        labels = np.full((len(recording), max(1, len(names))), UNLABELLED)
        last_row = np.full(len(recording), NO_ROW)
        missed_faults = []
        for row, (cycles, cells) in enumerate(zip(covered, self._states(names), strict=True)):
            last_row[cycles] = row
            for name, cell in cells.items():
                if not cell:
                    continue
                where = f"{self.sheet.where(row)}: {name}"
                state = state_number(where, machine.components[name], cell)
                if state == HEALTHY:
                    continue
                column = labels[:, names.index(name)]
                if not np.isin(column[cycles], (UNLABELLED, state)).all():
                    raise UserError(f"{where} has another state in an earlier row that overlaps")
                column[cycles] = state
                if not len(cycles):
                    missed_faults.append(self.sheet.where(row))
        is_covered = last_row != NO_ROW
        labels[is_covered] = np.maximum(labels[is_covered], HEALTHY)
        # NO_ROW is -1, and so picks the empty cell that is added at the end.
        label_cells = {
            heading: np.array([*self.column(heading), ""])[last_row]
            for heading in self.sheet.columns
        }
        return replace(
            recording, labels=labels, label_cells=label_cells, missed_faults=tuple(missed_faults)
        )

    def _spans(
        self, start_heading: str, end_heading: str, kind: TimeKind
    ) -> tuple[Doubles, Doubles]:
        """Each row's start and end. An empty cell leaves that side open."""
        starts = np.nan_to_num(self._times(start_heading, kind), nan=-np.inf)
        ends = np.nan_to_num(self._times(end_heading, kind), nan=np.inf)
        if kind in DATED:  # An end that is only a date includes that day.
            only_date = [bool(DATE_WITHOUT_TIME.fullmatch(c)) for c in self.column(end_heading)]
            ends = np.where(only_date, ends + DAY, ends)
        backwards = ends <= starts
        if backwards.any():
            where = self.sheet.where(int(backwards.argmax()))
            raise UserError(f"{where}: it does not end after its start")
        return starts, ends

    def _times(self, heading: str, recording_kind: TimeKind) -> Doubles:
        """Refuses times that cannot be compared with those of the recording."""
        seconds, kind = read_times(self.sheet, heading, self._options)
        dated = [each in DATED for each in (kind, recording_kind)]
        if kind == recording_kind or not any(dated) or not np.isfinite(seconds).any():
            return seconds
        if all(dated):
            cause = "with a zone; name the zone with --timezone"
        else:
            cause = "dates; give both dates, or neither"
        raise UserError(
            f"{self.sheet.where(0)}: these times and the recording's are not both {cause}"
        )

    def _states(self, components: list[str]) -> list[dict[str, str]]:
        """For each row, the cell that gives each component's state."""
        sheet = self.sheet
        if not components:
            return [{} for _ in sheet.lines]
        component_heading = sheet.find("component")
        state_heading = sheet.find(*STATE)
        if component_heading and state_heading:
            return self._logged_states(component_heading, state_heading, components)
        columns = {}
        for name in components:
            heading = sheet.find(name)
            if not heading and len(components) == 1:
                heading = state_heading
            if not heading:
                raise UserError(f"{sheet.name} needs a column {name!r}, or `component` and `state`")
            columns[name] = self.column(heading)
        return [
            {name: cells[row] for name, cells in columns.items()} for row in range(len(sheet.lines))
        ]

    def _logged_states(
        self, component_heading: str, state_heading: str, components: list[str]
    ) -> list[dict[str, str]]:
        """In a maintenance log, each row names one component or none."""
        known = {key_of(name): name for name in components}
        pairs = zip(self.column(component_heading), self.column(state_heading), strict=True)
        rows = []
        for row, (name, cell) in enumerate(pairs):
            if name and key_of(name) not in known:
                raise UserError(
                    f"{self.sheet.where(row)}: no component {name[:40]!r}; "
                    f"{suggest(name, components)}"
                )
            rows.append({known[key_of(name)]: cell} if name else {})
        return rows


def _path_parts(path: str) -> tuple[str, ...]:
    """The same for a path as Windows, macOS or a spreadsheet may spell it."""
    return PurePosixPath(as_shown(path).lower().replace("\\", "/")).parts
