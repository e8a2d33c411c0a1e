"""Runs a model on labelled windows, and sums up how it did."""

from typing import Any, NamedTuple

import numpy as np
import torch

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN, Component, Machine
from edge_monitor.evaluation.judging import (
    NO_STATE,
    judge_examples,
    state_numbers,
    window_batches,
)
from edge_monitor.inference.classifier import Classifier
from edge_monitor.inference.model import Model, open_model
from edge_monitor.training.examples import Examples

CONFIDENCE_BINS = [0, 0.6, 0.7, 0.8, 0.9, 0.99, 1.01]


class Outcome(NamedTuple):
    """The arrays are (window, component), except that `ok` is by window."""

    truth: Integers
    predictions: dict[str, Integers]  # The keys are methods; `model` is what the daemon would say.
    confidence: Doubles
    ok: Flags


def score(bundle: Bundle, device: torch.device, examples: Examples) -> Outcome:
    machine = bundle.manifest.machine
    model = open_model(bundle, "cuda" if device.type == "cuda" else "cpu")
    judgements = judge_examples(model, examples)
    states = np.array([state_numbers(machine, each.verdicts) for each in judgements])
    confidence = [
        [each.verdicts[name].confidence if each.verdicts else 0.0 for name in machine.components]
        for each in judgements
    ]
    return Outcome(
        truth=examples.labels,
        predictions={"model": states} | _paths_alone(model, examples),
        confidence=np.array(confidence),
        ok=np.array([each.status == "ok" for each in judgements]),
    )


def _paths_alone(model: Model, examples: Examples) -> dict[str, Integers]:
    """Only a classifier of one kind of window has two paths to score by themselves."""
    if not isinstance(model.detector, Classifier):
        return {}
    paths = [
        model.detector.paths_alone([window.streams for window in windows])
        for _, windows in window_batches(model, examples)
    ]
    network, linear = np.concatenate(paths, axis=1)
    return {"network alone": network, "linear path alone": linear}


def summarize(outcomes: list[Outcome], machine: Machine, scored: list[str]) -> dict[str, Any]:
    """Shares are pooled over all the folds' windows; a spread is the deviation between folds."""
    columns = [list(machine.components).index(name) for name in scored]
    truth = np.concatenate([outcome.truth for outcome in outcomes])[:, columns]
    accuracy = {}
    for method in outcomes[0].predictions:
        right = [(each.predictions[method] == each.truth)[:, columns] for each in outcomes]
        accuracy[method] = _accuracy(right, scored)
    summary: dict[str, Any] = {"windows": len(truth), "accuracy": accuracy}
    if "model" not in accuracy:
        return summary

    states = np.concatenate([outcome.predictions["model"] for outcome in outcomes])[:, columns]
    confidence = np.concatenate([outcome.confidence for outcome in outcomes])[:, columns]
    judged = states != NO_STATE
    return summary | {
        "wrong": (judged & (states != truth)).mean(),
        "unknown": 1 - judged.mean(),
        "not_ok": 1 - np.concatenate([outcome.ok for outcome in outcomes]).mean(),
        "confusion": {
            name: _confusion(machine.components[name], true, given)
            for name, true, given in zip(scored, truth.T, states.T, strict=True)
        },
        "calibration": _calibration(confidence[judged], (states == truth)[judged]),
    }


def _accuracy(right_by_fold: list[Flags], scored: list[str]) -> dict[str, Any]:
    pooled = np.concatenate(right_by_fold)
    by_fold = [fold.mean() for fold in right_by_fold]
    return {
        "mean": pooled.mean(),
        "spread": np.std(by_fold),
        "folds": by_fold,
        "components": dict(zip(scored, pooled.mean(0), strict=True)),
    }


def _confusion(component: Component, true: Integers, given: Integers) -> dict[str, Any]:
    names = [state.name for state in component.states]
    counts = np.zeros((len(names), len(names) + 1), int)
    np.add.at(counts, (true, given), 1)  # NO_STATE falls in the last column.
    return {"states": [*names, UNKNOWN], "counts": counts.tolist()}


def _calibration(confidence: Doubles, right: Flags) -> dict[str, Any]:
    bin_numbers = np.digitize(confidence, CONFIDENCE_BINS)
    bins = []
    error = 0.0
    for number in np.unique(bin_numbers):
        inside = bin_numbers == number
        count = int(inside.sum())
        claimed = confidence[inside].mean()
        achieved = right[inside].mean()
        bins.append({"count": count, "confidence": claimed, "right": achieved})
        error += count * abs(claimed - achieved)
    return {"expected_error": error / max(1, len(right)), "bins": bins}
