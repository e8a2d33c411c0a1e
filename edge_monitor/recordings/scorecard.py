"""Diagnoses set against the labels of the recording that they came from."""

from collections import Counter
from datetime import datetime
from itertools import groupby

from edge_monitor.columns import format_columns
from edge_monitor.config import Asset
from edge_monitor.machine import Machine
from edge_monitor.messages import Diagnosis
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.schedule import Sliding, Span


class Scorecard:
    def __init__(
        self, recording: Recording, machine: Machine, settings: Asset, start: float, first: int = 0
    ) -> None:
        """`start` is the time of the recording's first cycle, and `first` its number."""
        self._recording, self._machine = recording, machine
        self._start, self._first = start, first
        self._window = settings.windowing(machine)
        self._spans = dict(enumerate(self._expected()))
        self._rows: dict[int, list[str]] = {}
        self._right: dict[int, list[bool]] = {}

    @property
    def missing(self) -> int:
        return len(self._spans) - len(self._rows)

    def add(self, diagnosis: Diagnosis) -> None:
        if not self._spans:
            return
        # The cycle lock may move a start a little from where the recording has it.
        offset = datetime.fromisoformat(diagnosis.start).timestamp() - self._spans[0].start
        number, error = divmod(offset / self._window.period + 0.1, 1)
        if error > 0.2 or not (span := self._spans.get(place := int(number))):
            return
        truth, cells, right = self._truth(span), [], []
        for i, component in enumerate(self._machine.components):
            verdict = diagnosis.components.get(component)
            state = verdict.state if verdict else "-"
            right.append(bool(truth) and state == truth[i])
            cells.append(f"{state} (label: {truth[i]})" if truth and not right[-1] else state)
        reasons = f" ({'; '.join(diagnosis.reasons)})" if diagnosis.reasons else ""
        self._rows[place] = [*cells, diagnosis.status + reasons]
        self._right[place] = right

    def table(self) -> str:
        """Neighbours that read the same share a line."""
        components = list(self._machine.components)
        lines = [["seconds" if self._window.hop else "cycles", *components, "status"]]
        absent = [*["-"] * len(components), "missing"]
        for row, places in groupby(self._spans, key=lambda place: self._rows.get(place, absent)):
            lines.append([self._name([self._spans[place] for place in places]), *row])
        summary = f"{len(self._rows)} of {len(self._spans)} diagnosed"
        if labelled := sum(bool(self._truth(span)) for span in self._spans.values()):
            right = Counter(i for row in self._right.values() for i, ok in enumerate(row) if ok)
            lines.append(["right", *(f"{right[i]}/{labelled}" for i in range(len(components))), ""])
            states = labelled * len(components)
            summary += f"; {right.total()} of {states} states right ({right.total() / states:.2%})"
        return f"{format_columns(lines)}\n{summary}"

    def _expected(self) -> list[Span]:
        seconds, length = self._window.seconds, self._recording.seconds
        if not self._window.hop:
            starts = (self._start + cycle * length for cycle in range(len(self._recording)))
            return [Span(start, start + seconds) for start in starts]
        schedule, spans = Sliding(seconds, self._window.hop), []
        schedule.resume(self._start)
        while schedule.is_owed(
            span := schedule.next(), self._start + len(self._recording) * length
        ):
            spans.append(span)
            schedule.close(span)
        return spans

    def _cycle(self, t: float) -> int:
        return int((t - self._start) // self._recording.seconds)

    def _truth(self, span: Span) -> list[str]:
        """Empty with no labels, and for a window during which they change."""
        if self._recording.labels is None:
            return []
        rows = self._recording.labels[self._cycle(span.start + 0.005) :]
        rows = rows[: 1 + self._cycle(span.end - 0.005) - self._cycle(span.start + 0.005)]
        if (rows != rows[0]).any():
            return []
        components = self._machine.components.values()
        return [c.states[i].name for c, i in zip(components, rows[0], strict=True)]

    def _name(self, spans: list[Span]) -> str:
        if self._window.hop:
            origin = self._start - self._first * self._recording.seconds
            return f"{spans[0].start - origin:.10g}-{spans[-1].end - origin:.10g}"
        first = self._first + self._cycle(spans[0].start + 0.005)
        return f"{first}-{first + len(spans) - 1}" if len(spans) > 1 else str(first)
