"""The score that `train` ends with: the same recipe, trained again without a fifth of the data."""

from collections.abc import Callable

import numpy as np
import torch

from edge_monitor.base.columns import format_columns
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import ANOMALY
from edge_monitor.evaluation.alarms import describe_alarms
from edge_monitor.evaluation.baseline import predict_baseline
from edge_monitor.evaluation.folds import describe_split, make_folds
from edge_monitor.evaluation.report import accuracy_rows, footnote
from edge_monitor.evaluation.score import score, summarize
from edge_monitor.inference.classifier import Classifier
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import taken_as_healthy, train_on_healthy
from edge_monitor.training.train import Plan, train

FOLDS = 5


def held_out_score(
    recording: Recording, plan: Plan, seed: int, device: torch.device, on_epoch: Callable[[], None]
) -> str:
    machine, anomaly = plan.machine, plan.architecture == ANOMALY
    recording = taken_as_healthy(recording) if anomaly else recording
    protocol = describe_split("runs", FOLDS, recording)
    try:
        # Of consecutive pieces the last, as the future would be.
        held = make_folds("runs", FOLDS, seed, recording, machine)[-1].held_out
        if anomaly:
            bundle = train_on_healthy(recording.take(np.flatnonzero(~held)), machine, seed)
            unseen = recording.take(np.flatnonzero(held | (recording.require_labels()[:, 0] > 0)))
            return f"With {protocol}:\n{describe_alarms(bundle, unseen)}"
        fit = cut_examples(recording, machine).within(~held)
        test = cut_examples(recording, machine, machine.window.period).within(held)
        if not len(test):
            raise UserError("no whole window is left to score")
        bundle = train(fit, plan, seed, device, on_epoch)
    except UserError as error:
        return f"There is no held-out score: {error}"
    outcome = score(Classifier(bundle, device), test)
    baseline = predict_baseline(fit, test, bundle.manifest.inputs)
    predictions = {"model": outcome.predictions["model"], "linear baseline": baseline}
    result = summarize([outcome._replace(predictions=predictions)], machine, [*machine.components])
    result |= {"protocol": protocol, "simulated": recording.simulated}
    return f"{format_columns([row[:-1] for row in accuracy_rows(result)])}\n{footnote(result)}"
