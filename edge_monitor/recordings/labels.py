"""The table that says what state the machine was in, by file or by time."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from edge_monitor.base.arrays import Flags
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import UNLABELLED, Recording, state_number
from edge_monitor.recordings.sheet import Sheet, key_of
from edge_monitor.recordings.sheet_files import read_sheet
from edge_monitor.recordings.times import Kind, read_times

FILE = ["file", "filename", "path"]
START, END = ["start", "from", "begin", "start_time"], ["end", "to", "until", "end_time"]
STATE = ["state", "label", "condition", "fault", "class"]


class Labels:
    def __init__(self, file: File, machine: Machine | None, options: Options) -> None:
        components = machine.components if machine else {}
        self.sheet: Sheet = read_sheet(
            file, [*FILE, *START, *END, *STATE, "component", *components]
        )
        self._options = options
        self.by_file = self.sheet.find(*FILE)
        self.by_time = bool(self.sheet.find(*START) and self.sheet.find(*END))
        if not (self.by_file or self.by_time):
            raise UserError(f"{file} needs a column `file`, or the columns `start` and `end`")

    def column(self, heading: str) -> list[str]:
        texts: list[str] = self.sheet.texts(heading).to_pylist()
        return texts

    def files_among(self, files: list[File]) -> list[File]:
        """The file that each row names, by the end of its path."""
        assert self.by_file
        ends: dict[tuple[str, ...], list[File]] = {}
        for file in files:
            for path in {file.path, file.path.with_suffix("")}:
                parts = PurePosixPath(str(path).lower()).parts
                for depth in range(len(parts)):
                    ends.setdefault(parts[depth:], []).append(file)
        named = []
        for row, name in enumerate(self.column(self.by_file)):
            found = ends.get(PurePosixPath(name.lower().replace("\\", "/")).parts, [])
            if len(found) != 1:
                cause = "several such files; add the folder" if found else "no such file"
                raise UserError(f"{self.sheet.where(row)}: {name!r}: the recording has {cause}")
            named += found
        return named

    def covered_by_time(self, recording: Recording, kind: Kind) -> list[Flags]:
        """For each row, the cycles that lie within it. An empty start or end leaves it open."""
        assert recording.starts is not None
        edges = []
        for names, otherwise in ((START, -np.inf), (END, np.inf)):
            heading = self.sheet.find(*names) or ""
            times = read_times(self.sheet, heading, self._options)
            if names is END and times.kind in ("zoned", "local"):  # a day by itself is all of it
                days = [
                    bool(re.fullmatch(r"[^:]*[-./ ][^:]+[-./ ][^:]+", c))
                    for c in self.column(heading)
                ]
                times = times._replace(seconds=times.seconds + 86_400 * np.array(days))
            both = {each if each in ("zoned", "local") else "" for each in (kind, times.kind)}
            if len(both) > 1 and np.isfinite(times.seconds).any():
                fix = (
                    "name the zone with --timezone" if all(both) else "give both dates, or neither"
                )
                raise UserError(
                    f"{self.sheet.where(0)}: these times and the recording's are not both "
                    f"{'with a zone' if all(both) else 'dates'}; {fix}"
                )
            edges.append(np.nan_to_num(times.seconds, nan=otherwise))
        if (backwards := edges[1] <= edges[0]).any():
            raise UserError(
                f"{self.sheet.where(int(backwards.argmax()))}: it does not end after its start"
            )
        slack = recording.seconds / 50
        first, last = recording.starts + slack, recording.starts + recording.seconds - slack
        return [(first >= start) & (last <= end) for start, end in zip(*edges, strict=True)]

    def said(self, components: list[str]) -> list[dict[str, str]]:
        """For each row, the state that it gives each component."""
        sheet = self.sheet
        which, state = sheet.find("component"), sheet.find(*STATE)
        if which and state:
            known, rows = {key_of(name): name for name in components}, []
            for row, (name, cell) in enumerate(
                zip(self.column(which), self.column(state), strict=True)
            ):
                if name and key_of(name) not in known:
                    raise UserError(
                        f"{sheet.where(row)}: no component {name[:40]!r}; "
                        f"{suggest(name, components)}"
                    )
                rows.append({known[key_of(name)]: cell} if name else {})
            return rows
        headings = {
            name: sheet.find(name) or (len(components) == 1 and state) for name in components
        }
        if absent := [name for name, heading in headings.items() if not heading]:
            raise UserError(
                f"{sheet.name} needs a column {absent[0]!r}, or `component` and `state`"
            )
        columns = {name: self.column(str(heading)) for name, heading in headings.items()}
        return [
            {name: cells[row] for name, cells in columns.items()} for row in range(len(sheet.lines))
        ]

    def apply(self, recording: Recording, covered: list[Flags], machine: Machine) -> Recording:
        """Within a row, a component that no row speaks of is healthy."""
        names = list(machine.components)
        labels = np.full((len(recording), len(names)), UNLABELLED)
        last_row, missed = np.full(len(recording), -1), []
        for row, (cycles, states) in enumerate(
            zip(covered, self.said(names) if names else [{}] * len(covered), strict=True)
        ):
            last_row[cycles] = row
            for name, cell in states.items():
                if cell:
                    where, column = f"{self.sheet.where(row)}: {name}", labels[:, names.index(name)]
                    state = state_number(where, machine.components[name], cell)
                    if not np.isin(column[cycles], (UNLABELLED, 0, state)).all() and state:
                        raise UserError(
                            f"{where} has another state in an earlier row that overlaps"
                        )
                    column[cycles] = np.maximum(column[cycles], state)
                    if state and not cycles.any():
                        missed.append(self.sheet.where(row))
        labels[last_row >= 0] = labels[last_row >= 0].clip(0)
        notes = {h: np.array([*self.column(h), ""])[last_row] for h in self.sheet.columns}
        if not names:
            labels = np.where(last_row[:, None] >= 0, 0, UNLABELLED)
        return replace(recording, labels=labels, notes=notes, missed_faults=tuple(missed))
