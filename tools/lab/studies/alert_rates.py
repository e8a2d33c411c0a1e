"""The alert rules over a whole recording, each cycle judged by a model that never saw it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge_monitor.alerts.asset import Alerts
from edge_monitor.base.arrays import Integers
from edge_monitor.config.machine import Machine
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Diagnosis, Verdict
from edge_monitor.recordings.diagnose import diagnose_recording
from edge_monitor.recordings.read import read_recording
from lab.plant import START, expect
from lab.studies.held_out import held_out_models

WITHIN = 3  # This counts cycles.
# The trial fails beyond these.
LEAST_FOUND = 0.98
MAX_FALSE_ALERTS = 5
MAX_WRONGLY_ACTIVE = 0.03


class Rates(NamedTuple):
    are_good: bool
    report: str


def alert_rates(source: Path, evaluation: Path) -> str:
    """`evaluation` is the folder that `edge-monitor evaluate --split runs` wrote."""
    held_out = held_out_models(evaluation)
    machine = held_out[0][0].manifest.machine
    recording = read_recording(source, machine)
    by_cycle: dict[int, Diagnosis] = {}
    for model, cycles in held_out:
        part = recording.take(cycles)
        diagnoses = diagnose_recording(part, model, Asset(), "a", part.times(START, 0, False))
        by_cycle.update(zip(cycles.tolist(), diagnoses, strict=True))
    labels = recording.require_labels()
    judged = [by_cycle[cycle] for cycle in range(len(recording))]
    perfect = [_made_right(d, machine, row) for d, row in zip(judged, labels, strict=True)]
    rates = _rates(judged, labels, machine)
    report = f"{rates.report}\nwith perfect verdicts:\n{_rates(perfect, labels, machine).report}"
    expect(rates.are_good, report)
    return report


def _made_right(diagnosis: Diagnosis, machine: Machine, labels: Integers) -> Diagnosis:
    verdicts = {}
    for (name, component), label in zip(machine.components.items(), labels, strict=True):
        state = component.states[label]
        verdicts[name] = Verdict(state.name, state.severity, 1)
    return structs.replace(diagnosis, components=verdicts)


def _rates(diagnoses: list[Diagnosis], labels: Integers, machine: Machine) -> Rates:
    alerts = Alerts("a", machine, Asset(""))
    names = list(machine.components)
    shown = np.zeros_like(labels)  # This is the state that the alert shows after each cycle.
    false_alerts = 0
    for cycle, diagnosis in enumerate(diagnoses):
        for event in alerts.on_diagnosis(diagnosis):
            column = names.index(event.component)
            states = [state.name for state in machine.components[event.component].states]
            shown[cycle:, column] = states.index(event.state)
            false_alerts += event.event == "raised" and not labels[cycle, column]

    found = [each for pair in zip(labels.T, shown.T, strict=True) for each in _found(*pair)]
    healthy = labels == 0
    wrongly = (shown > 0) & healthy
    active = wrongly.sum() / healthy.sum()
    by_component = zip(names, wrongly.sum(0) / healthy.sum(0), strict=True)
    shares = ", ".join(f"{name} {share:.2%}" for name, share in by_component)
    return Rates(
        sum(found) >= LEAST_FOUND * len(found)
        and false_alerts <= MAX_FALSE_ALERTS
        and active <= MAX_WRONGLY_ACTIVE,
        f"  right state within {WITHIN} cycles: {sum(found)} of {len(found)} fault runs, "
        f"{np.mean(found):.1%}\n  raised on a healthy component: {false_alerts}\n"
        f"  active on {active:.2%} of healthy cycles: {shares}",
    )


def _found(truth: Integers, shown: Integers) -> list[bool]:
    """For each unbroken run of one faulty state, whether the alert showed that state in time."""
    firsts = np.flatnonzero(np.diff(truth, prepend=-1))
    runs = zip(firsts, [*firsts[1:], len(truth)], strict=True)
    return [
        truth[first] in shown[first : min(stop, first + WITHIN)]
        for first, stop in runs
        if truth[first]
    ]
