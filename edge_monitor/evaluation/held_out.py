"""The score that `train` ends with: the same recipe, trained again without a fifth of the data."""

from collections.abc import Callable

import torch

from edge_monitor.base.columns import format_columns
from edge_monitor.base.errors import UserError
from edge_monitor.evaluation.alarms import FOLDS
from edge_monitor.evaluation.baseline import predict_baseline
from edge_monitor.evaluation.folds import describe_split, make_folds
from edge_monitor.evaluation.report import accuracy_rows, footnote
from edge_monitor.evaluation.score import score, summarize
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train


def held_out_score(
    recording: Recording, plan: Plan, seed: int, device: torch.device, on_epoch: Callable[[], None]
) -> str:
    machine = plan.machine
    # Of consecutive pieces the last is held out, as the future would be.
    held = make_folds("runs", FOLDS, seed, recording, machine)[-1].held_out
    fit = cut_examples(recording, machine).within(~held)
    test = cut_examples(recording, machine, machine.window.period).within(held)
    if not len(test):
        raise UserError("no whole window is left to score")
    bundle = train(fit, plan, seed, device, on_epoch)
    outcome = score(bundle, device, test)
    predictions = {
        "model": outcome.predictions["model"],
        "linear baseline": predict_baseline(fit, test, bundle.manifest.inputs),
    }
    result = summarize([outcome._replace(predictions=predictions)], machine, [*machine.components])
    result["protocol"] = describe_split("runs", FOLDS, recording)
    result["simulated"] = recording.simulated
    without_spread = [row[:-1] for row in accuracy_rows(result)]
    return f"{format_columns(without_spread)}\n{footnote(result)}"
