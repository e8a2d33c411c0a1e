"""How well an anomaly model tells healthy windows from faulty ones."""

import numpy as np
from sklearn.metrics import roc_auc_score

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import Machine
from edge_monitor.evaluation.folds import describe_split, make_folds
from edge_monitor.evaluation.judging import judge_examples
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import taken_as_healthy, train_on_healthy

FOLDS = 5


def held_out_alarms(recording: Recording, machine: Machine, seed: int) -> str:
    """Trains again without a fifth of the data, and scores that fifth and all the faults."""
    recording = taken_as_healthy(recording)
    # Of consecutive pieces the last is held out, as the future would be.
    held = make_folds("runs", FOLDS, seed, recording, machine)[-1].held_out
    bundle = train_on_healthy(recording.take(np.flatnonzero(~held)), machine, seed)
    faulty = recording.require_labels()[:, 0] > 0
    alarms = describe_alarms(bundle, recording.take(np.flatnonzero(held | faulty)))
    return f"With {describe_split('runs', FOLDS, recording)}:\n{alarms}"


def describe_alarms(bundle: Bundle, recording: Recording) -> str:
    machine = bundle.manifest.machine
    examples = cut_examples(taken_as_healthy(recording), machine, machine.window.period)
    if not len(examples):
        raise UserError("no whole window is left to score; use a longer recording")
    scores = np.array([_score(each) for each in judge_examples(open_model(bundle), examples)])
    faulty = examples.labels[:, 0] > 0
    judged = np.isfinite(scores)
    groups = {"healthy": scores[~faulty], "faulty": scores[faulty]}
    lines = [_flagged(name, group) for name, group in groups.items() if len(group)]
    if faulty[judged].any() and not faulty[judged].all():
        lines.append(f"ROC area: {roc_auc_score(faulty[judged], scores[judged]):.4f}")
    if recording.simulated:
        lines.append("The data is simulated.")
    return "\n".join(lines)


def _score(judgement: Judgement) -> float:
    """A high score that led to `unknown` was not trusted, and so is none."""
    scores = [
        verdict.score
        for verdict in judgement.verdicts.values()
        if verdict.score is not None and (verdict.severity or verdict.score <= 1)
    ]
    return max(scores, default=np.nan)


def _flagged(name: str, scores: Doubles) -> str:
    flagged = np.count_nonzero(scores > 1)
    share = flagged / len(scores)
    line = f"{flagged} of {len(scores)} {name} windows are called anomalous ({share:.1%})"
    if unjudged := np.count_nonzero(np.isnan(scores)):
        line += f", and {unjudged} get no verdict"
    return line
