"""The alert rules over a whole recording, each cycle judged by a model that never saw it."""

import json
from pathlib import Path

import numpy as np
from msgspec import structs

from edge_monitor.alerts.asset import Alerts
from edge_monitor.base.arrays import Integers
from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.machine import Machine
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import open_model
from edge_monitor.protocol.messages import Diagnosis, Verdict
from edge_monitor.recordings.diagnose import diagnose_recording
from edge_monitor.recordings.read import read_recording
from lab.plant import START, expect

WITHIN = 3  # cycles


def alert_rates(source: Path, evaluation: Path) -> str:
    """`evaluation` is the folder that `edge-monitor evaluate --split runs` wrote."""
    held_out = json.loads((evaluation / "evaluation.json").read_text())["held_out"]
    models = [open_model(read_bundle(f"{evaluation / n}.bundle")) for n in held_out]
    machine = models[0].manifest.machine
    recording, by_cycle = read_recording(source, machine), dict[int, Diagnosis]()
    for model, cycles in zip(models, held_out.values(), strict=True):
        part = recording.take(np.array(cycles))
        diagnoses = diagnose_recording(part, model, Asset(), "a", part.times(START, 0, False))
        by_cycle.update(zip(cycles, diagnoses, strict=True))
    labels, judged = recording.require_labels(), [by_cycle[c] for c in range(len(recording))]
    perfect = [_told(d, machine, row) for d, row in zip(judged, labels, strict=True)]
    met, report = _rates(judged, labels, machine)
    report += f"\nwith perfect verdicts:\n{_rates(perfect, labels, machine)[1]}"
    expect(met, report)
    return report


def _told(diagnosis: Diagnosis, machine: Machine, labels: Integers) -> Diagnosis:
    truth = {n: c.states[i] for (n, c), i in zip(machine.components.items(), labels, strict=True)}
    verdicts = {name: Verdict(state.name, state.severity, 1) for name, state in truth.items()}
    return structs.replace(diagnosis, components=verdicts)


def _rates(diagnoses: list[Diagnosis], labels: Integers, machine: Machine) -> tuple[bool, str]:
    alerts, names = Alerts("a", machine, Asset("")), list(machine.components)
    shown, false = np.zeros_like(labels), 0
    for cycle, diagnosis in enumerate(diagnoses):
        for event in alerts.on_diagnosis(diagnosis):
            c = names.index(event.component)
            states = [state.name for state in machine.components[event.component].states]
            shown[cycle:, c] = states.index(event.state)
            false += event.event == "raised" and not labels[cycle, c]
    # A fault run is an unbroken stretch in which one component has the same faulty state.
    found = []
    for truth, alert in zip(labels.T, shown.T, strict=True):
        firsts = np.flatnonzero(np.diff(truth, prepend=-1))
        bounds = zip(firsts, [*firsts[1:], len(truth)], strict=True)
        found += [truth[a] in alert[a : min(b, a + WITHIN)] for a, b in bounds if truth[a]]
    healthy = labels == 0
    wrongly = (shown > 0) & healthy
    active, each = wrongly.sum() / healthy.sum(), wrongly.sum(0) / healthy.sum(0)
    shares = ", ".join(f"{name} {share:.2%}" for name, share in zip(names, each, strict=True))
    return bool(np.mean(found) >= 0.98 and false <= 5 and active <= 0.03), (
        f"  right state within {WITHIN} cycles: {sum(found)} of {len(found)} fault runs, "
        f"{np.mean(found):.1%}\n  raised on a healthy component: {false}\n"
        f"  active on {active:.2%} of healthy cycles: {shares}"
    )
