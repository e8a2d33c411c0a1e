"""Runs a model on labelled windows, and sums up how it did."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import UNKNOWN, Machine
from edge_monitor.inference.classifier import Classifier
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import Model
from edge_monitor.protocol.messages import Verdict
from edge_monitor.training.examples import Examples
from edge_monitor.windows.aligner import Window
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span

NO_STATE = -1
CONFIDENCE_BINS = [0, 0.6, 0.7, 0.8, 0.9, 0.99, 1.01]


class Outcome(NamedTuple):
    """Arrays of (window, component), but for `ok`."""

    truth: Integers
    predictions: dict[str, Integers]  # by method; `model` is what the daemon would say
    confidence: Doubles
    ok: Flags


def judge_examples(model: Model, examples: Examples) -> list[Judgement]:
    span = Span(0, examples.seconds)
    batches = ([Window(span, 0, each) for each in batch] for batch in _streams(model, examples))
    return [judgement for batch in batches for judgement in model.judge(batch)]


def _streams(model: Model, examples: Examples) -> Iterator[list[list[Stream]]]:
    for each in model.manifest.inputs:
        if examples.points(each.sensor) < each.points:
            raise UserError(f"the recording has {each.sensor} at a lower rate than the model needs")
    for chosen in examples.batches():
        yield [[*map(Stream, each)] for each in examples.windows(model.manifest.inputs, chosen)]


def score(model: Classifier, examples: Examples) -> Outcome:
    machine, judgements = model.manifest.machine, judge_examples(model, examples)
    paths = [*map(model.paths_alone, _streams(model, examples))]
    network, linear = np.concatenate(paths, axis=1)
    confidence = [
        [j.verdicts[c].confidence if j.verdicts else 0.0 for c in machine.components]
        for j in judgements
    ]
    states = np.array([state_numbers(machine, judgement.verdicts) for judgement in judgements])
    return Outcome(
        examples.labels,
        {"model": states, "network alone": network, "linear path alone": linear},
        np.array(confidence),
        np.array([judgement.status == "ok" for judgement in judgements]),
    )


def state_numbers(machine: Machine, verdicts: dict[str, Verdict]) -> list[int]:
    return [
        NO_STATE
        if name not in verdicts or verdicts[name].state == UNKNOWN
        else [state.name for state in component.states].index(verdicts[name].state)
        for name, component in machine.components.items()
    ]


def summarize(outcomes: list[Outcome], machine: Machine, scored: list[str]) -> dict[str, Any]:
    """Shares are pooled over all the folds' windows; a spread is the deviation between folds."""
    columns = [list(machine.components).index(name) for name in scored]
    truth = np.concatenate([outcome.truth for outcome in outcomes])[:, columns]
    accuracy = {}
    for method in outcomes[0].predictions:
        right = [(o.predictions[method] == o.truth)[:, columns] for o in outcomes]
        pooled, by_fold = np.concatenate(right), [fold.mean() for fold in right]
        accuracy[method] = {
            "mean": pooled.mean(),
            "spread": np.std(by_fold),
            "folds": by_fold,
            "components": dict(zip(scored, pooled.mean(0), strict=True)),
        }
    summary: dict[str, Any] = {"windows": len(truth), "accuracy": accuracy}
    if "model" not in accuracy:
        return summary

    states = np.concatenate([outcome.predictions["model"] for outcome in outcomes])[:, columns]
    judged = states != NO_STATE
    confusion = {}
    for name, true, given in zip(scored, truth.T, states.T, strict=True):
        names = [state.name for state in machine.components[name].states]
        counts = np.zeros((len(names), len(names) + 1), int)
        np.add.at(counts, (true, given), 1)  # NO_STATE is the last column
        confusion[name] = {"states": [*names, UNKNOWN], "counts": counts.tolist()}
    confidence = np.concatenate([outcome.confidence for outcome in outcomes])[:, columns]
    return summary | {
        "wrong": (judged & (states != truth)).mean(),
        "unknown": 1 - judged.mean(),
        "not_ok": 1 - np.concatenate([outcome.ok for outcome in outcomes]).mean(),
        "confusion": confusion,
        "calibration": _calibration(confidence[judged], (states == truth)[judged]),
    }


def _calibration(confidence: Doubles, right: Flags) -> dict[str, Any]:
    place = np.digitize(confidence, CONFIDENCE_BINS)
    bins = [
        {
            "count": int(inside.sum()),
            "confidence": confidence[inside].mean(),
            "right": right[inside].mean(),
        }
        for inside in (place == number for number in np.unique(place))
    ]
    error = sum(b["count"] * abs(b["confidence"] - b["right"]) for b in bins) / max(1, len(right))
    return {"expected_error": error, "bins": bins}
