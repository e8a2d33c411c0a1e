"""Sets diagnoses against the recording that they came from, so that both are accounted for.

Every cycle or sliding window of the recording is shown as diagnosed, at rest or missing. A
diagnosis that belongs to none of them is shown too, in its place in time.
"""

import bisect
from collections import Counter
from dataclasses import dataclass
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

START_TOLERANCE = 0.1  # The cycle lock may move a start by this share of a cycle.
LABEL_TOLERANCE = 0.05  # A cycle may reach by this share into a neighbour with other labels.
MIN_INSIDE = 0.5  # A verdict with another start belongs to the cycle that holds this share of it.
ROUNDING = 0.005  # A time in a message is exact to within these seconds.


@dataclass
class Slot:
    """The place of one cycle or window in the table, and what became of it."""

    start: float
    seconds: float
    counted: bool = True  # If false, it lies outside the cycles that the recording marks.
    diagnosis: Diagnosis | None = None
    at_rest: bool = False

    @property
    def missing(self) -> bool:
        return self.diagnosis is None and not self.at_rest


class Scorecard:
    def __init__(
        self,
        recording: Recording,
        machine: Machine,
        settings: Asset,
        times: Doubles,
        first_number: int = 0,
    ) -> None:
        """`times` are the starts of the recording's rows, which count from `first_number`."""
        self._recording = recording
        self._machine = machine
        self._first_number = first_number
        self._times: list[float] = times.tolist()
        self._window = settings.windowing(machine)
        self._tolerance = START_TOLERANCE * self._window.period
        self._has_marked_cycles = recording.marked and not self._window.hop
        self._slots = self._expected()  # They stay in the order of their starts.
        self._marked_slots = self._slots.copy() if self._has_marked_cycles else []
        self._cycle_ends = times + recording.cycle_seconds()
        self._diagnosed_starts: list[float] = []

    @property
    def has_results(self) -> bool:
        return not all(slot.missing for slot in self._slots)

    @property
    def missing(self) -> int:
        return sum(slot.missing for slot in self._slots)

    def has_diagnosis_at(self, start: float, tolerance: float | None = None) -> bool:
        tolerance = self._tolerance if tolerance is None else tolerance
        index = bisect.bisect(self._diagnosed_starts, start - tolerance)
        nearest = self._diagnosed_starts[index : index + 1]
        return bool(nearest) and nearest[0] <= start + tolerance

    def add(self, diagnosis: Diagnosis) -> None:
        start = datetime.fromisoformat(diagnosis.start).timestamp()
        if self.has_diagnosis_at(start, ROUNDING):  # A broker may deliver a message twice.
            return
        bisect.insort(self._diagnosed_starts, start)
        end = datetime.fromisoformat(diagnosis.end).timestamp()
        slot = self._waiting_at(start)
        if not slot and diagnosis.components:
            slot = self._cycle_around(start, end)
        slot = slot or self._new_slot(start, end - start)
        slot.diagnosis = diagnosis
        slot.at_rest = False

    def add_rest(self, start: float) -> None:
        """Notes a window in which the machine was at rest, and which so gets no diagnosis."""
        if not self.has_diagnosis_at(start, ROUNDING):
            slot = self._waiting_at(start) or self._new_slot(start, self._window.seconds)
            slot.at_rest = True

    def table(self) -> str:
        """Neighbours that read the same share a line."""
        components = list(self._machine.components)
        lines = [["seconds" if self._window.hop else "cycles", *components, "status"]]
        alike = groupby(self._slots, key=lambda slot: (slot.counted, self._cells(slot)))
        for (_, cells), slots in alike:
            lines.append([self._name(list(slots)), *cells])

        summary = self._counts()
        labelled = 0
        right: Counter[str] = Counter()
        for slot in self._slots:
            if truth := self._truth(slot):
                labelled += 1
                right.update(name for name in components if _state(slot, name) == truth[name])
        if labelled:
            lines.append(["right", *(f"{right[name]}/{labelled}" for name in components), ""])
            states = labelled * len(components)
            summary += f"; {right.total()} of {states} states right ({right.total() / states:.2%})"
        return f"{format_columns(lines)}\n{summary}"

    def _expected(self) -> list[Slot]:
        recording = self._recording
        if self._has_marked_cycles:
            return list(map(Slot, self._times, recording.durations().tolist()))
        if not self._window.hop:
            return []
        schedule = Sliding(self._window.seconds, self._window.hop)
        slots = []
        edges = np.flatnonzero(np.diff(recording.stretches(), prepend=-1, append=-1))
        for first, stop in pairwise(edges.tolist()):
            schedule.resume(self._times[first])
            data_end = self._times[stop - 1] + recording.pieces(stop - 1)[-1].end
            span = schedule.next()
            while schedule.is_owed(span, data_end):
                slots.append(Slot(span.start, self._window.seconds))
                schedule.close(span)
                span = schedule.next()
        return slots

    def _waiting_at(self, start: float) -> Slot | None:
        """The nearest slot that is still waiting for its window."""
        index = bisect.bisect(self._slots, start, key=lambda slot: slot.start)
        waiting = [
            slot
            for slot in self._slots[max(0, index - 1) : index + 1]
            if slot.missing and abs(slot.start - start) <= self._tolerance
        ]
        return min(waiting, key=lambda slot: abs(slot.start - start), default=None)

    def _cycle_around(self, start: float, end: float) -> Slot | None:
        """A cycle that is found in the signals begins with its work, and not at its mark."""
        if not self._marked_slots:
            return None
        row = self._row_at((start + end) / 2)
        slot = self._marked_slots[row]
        inside = min(end, self._cycle_ends[row]) - max(start, slot.start)
        return slot if not slot.diagnosis and inside > MIN_INSIDE * (end - start) else None

    def _new_slot(self, start: float, seconds: float) -> Slot:
        unexpected = Slot(start, seconds, counted=not self._has_marked_cycles)
        bisect.insort(self._slots, unexpected, key=lambda slot: slot.start)
        return unexpected

    def _counts(self) -> str:
        counted = [slot for slot in self._slots if slot.counted]
        diagnoses = [slot.diagnosis for slot in counted if slot.diagnosis]
        text = f"{len(diagnoses)} of {len(counted)} diagnosed"
        if no_verdict := sum(diagnosis.status == "no_verdict" for diagnosis in diagnoses):
            text += f", {no_verdict} of them with no verdict"
        if at_rest := sum(slot.at_rest for slot in counted):
            text += f"; {at_rest} at rest"
        if missing := self.missing:
            text += f"; {missing} missing"
        if others := len(self._diagnosed_starts) - len(diagnoses):
            text += f"; {others} more outside the marked cycles"
        return text

    def _cells(self, slot: Slot) -> list[str]:
        if slot.diagnosis is None:
            states = ["-" for _ in self._machine.components]
            return [*states, "at rest" if slot.at_rest else "missing"]
        truth = self._truth(slot)
        cells = []
        for component in self._machine.components:
            state = _state(slot, component)
            if truth and state != truth[component]:
                state += f" (label: {truth[component]})"
            cells.append(state)
        status: str = slot.diagnosis.status
        if slot.diagnosis.reasons:
            status += f" ({'; '.join(slot.diagnosis.reasons)})"
        return [*cells, status]

    def _truth(self, slot: Slot) -> dict[str, str]:
        """Each component's label. It is empty where there is none, or the labels change."""
        if self._recording.labels is None or not slot.counted:
            return {}
        edge = ROUNDING if self._window.hop else LABEL_TOLERANCE * slot.seconds
        first = self._row_at(slot.start + edge)
        last = self._row_at(slot.start + slot.seconds - edge)
        labels, *later = self._recording.labels[first : last + 1].tolist()
        if UNLABELLED in labels or any(other != labels for other in later):
            return {}
        pairs = zip(self._machine.components.items(), labels, strict=True)
        return {name: component.states[label].name for (name, component), label in pairs}

    def _name(self, slots: list[Slot]) -> str:
        """What the first column calls these neighbours."""
        if self._window.hop:
            origin = self._times[0] - self._first_number * self._recording.seconds
            start = slots[0].start - origin
            end = slots[-1].start + self._window.seconds - origin
            return f"{start:.7g}-{end:.7g}"
        first = self._first_number + self._row_at(slots[0].start + ROUNDING)
        last = self._first_number + self._row_at(slots[-1].start + ROUNDING)
        if slots[0].counted:
            return f"{first}-{last}" if last > first else str(first)
        side = "before" if slots[0].start < self._times[0] else "after"
        return f"{len(slots)} {side} {first}"

    def _row_at(self, t: float) -> int:
        return max(0, bisect.bisect(self._times, t) - 1)


def _state(slot: Slot, component: str) -> str:
    if slot.diagnosis is None or component not in slot.diagnosis.components:
        return "-"
    return slot.diagnosis.components[component].state
