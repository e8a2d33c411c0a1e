"""Finds out what a recording's machine does: which modes it has, and whether its cycles vary."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Integers
from edge_monitor.config.bundle import Input, Mode
from edge_monitor.config.machine import Machine
from edge_monitor.inference.by_mode import mode_name
from edge_monitor.inference.shaping import Tags, tag_value
from edge_monitor.phases.pattern import Patterns
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import Examples, cut_examples
from edge_monitor.training.modes.cycles import ENOUGH_WINDOWS, CycleLearner, thinned
from edge_monitor.training.modes.find import (
    LEAST_WINDOWS,
    MAX_MODES,
    Windows,
    find_tags,
)


class Survey(NamedTuple):
    modes: list[Mode]  # There are none if one ordinary model serves the machine.
    patterns: Patterns | None = None
    warnings: tuple[str, ...] = ()


def sent_inputs(examples: Examples) -> list[Input]:
    """The sensors that have samples, the fastest first. Each mode's model scales them itself."""
    recording = examples.recording
    inputs = [
        Input(sensor, examples.points(sensor), 0.0, 1.0, recording.holds.get(sensor, 0.0))
        for sensor, stream in recording.streams.items()
        if examples.points(sensor) and np.isfinite(stream).any()
    ]
    return sorted(inputs, key=lambda each: -each.points)


def survey(examples: Examples, machine: Machine, is_anomaly: bool = False) -> Survey:
    inputs = sent_inputs(examples)
    if len(examples) < LEAST_WINDOWS or not inputs:  # An ordinary training says what is lacking.
        return Survey([])
    groups, warnings = _group_by_tags(examples, machine, inputs)
    tagged = [Mode(mode_name(tags), tags) for tags, _ in groups if tags]
    if machine.window.hop:
        return Survey(tagged, None, warnings)
    learner = CycleLearner(examples, machine, inputs, list(tagged[0].tags) if tagged else [])
    if tagged:
        learnt = [learner.learn_mode(chosen) for _, chosen in groups]
    else:
        learnt = learner.learn_modes()
        # One model can span cycles of one length, and is then better on a sister machine.
        if len(learnt) > 1 and learner.have_one_length():
            return Survey([], None, warnings)
    # An anomaly model must follow a cycle that a fault has slowed, even if none did in training.
    needs_phases = is_anomaly and len(learnt[0].learnt.pattern.edges.times)
    if len(learnt) == 1 and learner.is_fixed(learnt[0]) and not needs_phases:
        return Survey(tagged, None, warnings)
    if tagged:
        pairs = zip(learnt, groups, strict=True)
        learnt = [learner.with_variants([mode], chosen)[0] for mode, (_, chosen) in pairs]
        return Survey(tagged, learner.patterns(learnt), warnings)
    learnt = learner.with_variants(learnt, np.arange(len(examples)))
    names = [f"mode {n + 1}" for n in range(len(learnt))] if len(learnt) > 1 else [""]
    return Survey([Mode(name, {}) for name in names], learner.patterns(learnt), warnings)


def cycles_vary(recording: Recording, machine: Machine) -> bool:
    """Whether the cycles are of different lengths by nature, so that a short one is whole too."""
    seconds = machine.window.seconds
    if machine.window.hop or not recording.marked or recording.seconds != seconds:
        return False
    if recording.whole().all() and not any(recording.outside or []):
        return False  # Either way, nothing is left out.
    if recording.labels is None:
        recording = replace(recording, labels=np.zeros((len(recording), 1), int))
    return survey(cut_examples(recording, machine), machine).patterns is not None


def _group_by_tags(
    examples: Examples, machine: Machine, inputs: list[Input]
) -> tuple[list[tuple[Tags, Integers]], tuple[str, ...]]:
    """Each mode's tags and windows, and warnings about the modes that have too few."""
    everything = np.arange(len(examples))
    some = thinned(everything, ENOUGH_WINDOWS)
    names = find_tags(machine, _windows(examples, machine, inputs, some), examples.labels[some])
    windows = _windows(examples, machine, [i for i in inputs if i.sensor in names], everything)
    by_values: dict[tuple[float | None, ...], list[int]] = {}
    for number, samples in enumerate(zip(*windows.values(), strict=True)):
        values = tuple(tag_value(each, may_change=not machine.window.hop) for each in samples)
        if all(value is not None and np.isfinite(value) for value in values):
            by_values.setdefault(values, []).append(number)
    groups: list[tuple[Tags, Integers]] = []
    warnings = []
    commonest = sorted(by_values, key=lambda values: -len(by_values[values]))[:MAX_MODES]
    for values, chosen in sorted(by_values.items()):
        tags: Tags = dict(zip(windows, values, strict=True))  # type: ignore[arg-type]
        if len(chosen) >= LEAST_WINDOWS and values in commonest:
            groups.append((tags, np.array(chosen)))
        else:
            warnings.append(
                f"{mode_name(tags)} is not learnt: it has {len(chosen)} windows; a mode needs "
                f"{LEAST_WINDOWS}, and a machine may have {MAX_MODES}"
            )
    return groups or [({}, everything)], tuple(warnings)


def _windows(examples: Examples, machine: Machine, inputs: list[Input], some: Integers) -> Windows:
    """The row of a short cycle goes on into the next, so only what is its own is kept."""
    shares = np.ones(len(some))
    if not machine.window.hop:
        shares = examples.recording.durations()[examples.cycles()[0][some]] / examples.seconds
    windows = examples.windows(inputs, some)
    return {
        each.sensor: [
            window[n][: max(1, round(share * len(window[n])))]
            for window, share in zip(windows, shares.tolist(), strict=True)
        ]
        for n, each in enumerate(inputs)
    }
