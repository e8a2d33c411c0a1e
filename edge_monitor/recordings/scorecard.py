"""Diagnoses set against the labels of the recording that they came from."""

import bisect
from collections import Counter
from datetime import datetime
from itertools import groupby, pairwise

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.columns import format_columns
from edge_monitor.config.machine import Machine
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Diagnosis
from edge_monitor.recordings.recording import UNLABELLED, Recording
from edge_monitor.windows.schedule import Sliding


class Scorecard:
    def __init__(
        self,
        recording: Recording,
        machine: Machine,
        settings: Asset,
        times: Doubles,
        first: int = 0,
    ) -> None:
        """`times` are those of the recording's cycles, and `first` is the number of the first."""
        self._recording, self._machine, self._first = recording, machine, first
        self._times: list[float] = times.tolist()
        self._window = settings.windowing(machine)
        self._starts = self._expected()
        self._rows: dict[float, list[str]] = {}  # by start
        self._right: dict[float, list[bool]] = {}

    @property
    def diagnosed(self) -> int:
        return len(self._rows)

    @property
    def missing(self) -> int:
        return len(self._starts) - self.diagnosed

    def add(self, diagnosis: Diagnosis) -> None:
        start = datetime.fromisoformat(diagnosis.start).timestamp()
        # The cycle lock may move a start a little from where the recording has it.
        slack = self._window.period / 10
        place = bisect.bisect(self._starts, start - slack)
        if place == len(self._starts) or self._starts[place] > start + slack:
            if self._recording.marked:
                return
            self._starts.insert(place, start)
        start = self._starts[place]
        truth, cells, right = self._truth(start), [], []
        for i, component in enumerate(self._machine.components):
            verdict = diagnosis.components.get(component)
            state = verdict.state if verdict else "-"
            right.append(bool(truth) and state == truth[i])
            cells.append(f"{state} (label: {truth[i]})" if truth and not right[-1] else state)
        reasons = f" ({'; '.join(diagnosis.reasons)})" if diagnosis.reasons else ""
        self._rows[start] = [*cells, diagnosis.status + reasons]
        self._right[start] = right

    def table(self) -> str:
        """Neighbours that read the same share a line."""
        components = list(self._machine.components)
        lines = [["seconds" if self._window.hop else "cycles", *components, "status"]]
        absent = [*["-"] * len(components), "missing"]
        for row, starts in groupby(self._starts, key=lambda start: self._rows.get(start, absent)):
            lines.append([self._name([*starts]), *row])
        summary = f"{self.diagnosed} of {len(self._starts)} diagnosed"
        if labelled := sum(bool(self._truth(start)) for start in self._starts):
            right = Counter(i for row in self._right.values() for i, ok in enumerate(row) if ok)
            lines.append(["right", *(f"{right[i]}/{labelled}" for i in range(len(components))), ""])
            states = labelled * len(components)
            summary += f"; {right.total()} of {states} states right ({right.total() / states:.2%})"
        return f"{format_columns(lines)}\n{summary}"

    def _expected(self) -> list[float]:
        if not self._window.hop:
            return self._times.copy() if self._recording.marked else []
        schedule, starts = Sliding(self._window.seconds, self._window.hop), []
        edges = np.flatnonzero(np.diff(self._recording.stretches(), prepend=-1, append=-1))
        for first, stop in pairwise(edges):
            schedule.resume(self._times[first])
            end = self._times[stop - 1] + self._recording.seconds
            while schedule.is_owed(span := schedule.next(), end):
                starts.append(span.start)
                schedule.close(span)
        return starts

    def _cycle(self, t: float) -> int:
        return max(0, bisect.bisect(self._times, t) - 1)

    def _truth(self, start: float) -> list[str]:
        """Empty with no labels, and for a window during which they change."""
        if self._recording.labels is None:
            return []
        edge = 0.005 if self._window.hop else self._window.seconds / 20
        first, last = self._cycle(start + edge), self._cycle(start + self._window.seconds - edge)
        rows = self._recording.labels[first : last + 1].tolist()
        if UNLABELLED in rows[0] or rows.count(rows[0]) < len(rows):
            return []
        components = self._machine.components.values()
        return [c.states[i].name for c, i in zip(components, rows[0], strict=True)]

    def _name(self, starts: list[float]) -> str:
        if self._window.hop:
            origin = self._times[0] - self._first * self._recording.seconds
            return f"{starts[0] - origin:.7g}-{starts[-1] + self._window.seconds - origin:.7g}"
        first, last = (self._first + self._cycle(t + 0.005) for t in (starts[0], starts[-1]))
        return f"{first}-{last}" if last > first else str(first)
