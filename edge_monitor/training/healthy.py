"""An anomaly model, from healthy data alone."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from edge_monitor.config.bundle import ANOMALY, Bundle
from edge_monitor.config.machine import Component, Machine, State
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.by_mode import train_by_mode
from edge_monitor.training.examples import Examples, cut_examples
from edge_monitor.training.learn import Learner
from edge_monitor.training.plan import Plan

ADVICE = "Inspect the machine around these sensors; if it is sound, add this data and retrain."


def has_faults(recording: Recording) -> bool:
    return recording.labels is not None and bool((recording.labels > 0).any())


def as_one_component(machine: Machine) -> Machine:
    """It cannot tell which component is at fault, unless there is only one."""
    name = "machine"
    healthy = "normal"
    if len(machine.components) == 1:
        ((name, component),) = machine.components.items()
        healthy = component.states[0].name
    states = [State(healthy, "ok"), State(ANOMALY, "warning", advice=ADVICE)]
    return structs.replace(machine, components={name: Component(states)})


def taken_as_healthy(recording: Recording) -> Recording:
    """Labelled as healthy or not. With no labels, all of it is healthy."""
    if recording.labels is None:
        return replace(recording, labels=np.zeros((len(recording), 1), int))
    return recording.healthy_or_not()


def train_on_healthy(recording: Recording, machine: Machine, seed: int, note: str = "") -> Bundle:
    whole = as_one_component(machine)
    examples = cut_examples(taken_as_healthy(recording), whole)
    examples = examples.take(np.flatnonzero(examples.labels[:, 0] == 0))
    fit = partial(train_one_mode, seed=seed, note=note)
    bundle = train_by_mode(examples, Plan.make(whole, ANOMALY), fit)
    return bundle._replace(manifest=structs.replace(bundle.manifest, labelled=machine.components))


def train_one_mode(examples: Examples, plan: Plan, seed: int, note: str = "") -> Bundle:
    learner = Learner(examples, plan, seed)
    learnt = learner.learn()
    return Bundle(learner.manifest(note, losses=[], device="cpu"), b"", b"", learnt)
