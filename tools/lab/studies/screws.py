"""Train on the first half of the screw-driving cycles, and judge the second, with peers beside it.

Each cycle goes through the daemon's aligner and model. `unknown` and no verdict count as errors,
and as the lowest score.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.config.machine import Machine, load_machine
from edge_monitor.evaluation.judging import state_numbers
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import train_on_healthy
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train
from lab.studies.by_cycle import verdicts_by_cycle

DESCRIPTION = Path(__file__).parents[3] / "docs" / "screws.toml"
FALSE_ALARMS = 0.01
CURVE_POINTS = 40
NEIGHBOURS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="screws.parquet, with its labels beside it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cycles", type=int, help="use only the first so many, as in development")


def run(options: argparse.Namespace) -> None:
    machine = load_machine(str(DESCRIPTION))
    recording = read_recording(options.recording, machine).take(slice(options.cycles))
    half = len(recording) // 2
    first = recording.take(slice(half))
    second = recording.take(slice(half, None))
    truth = second.require_labels()[:, 0]
    print(f"{half} cycles train; {len(second)} are judged, of which {truth.sum()} are faulty.")
    _from_healthy(machine, first, second, options.seed)
    _with_labels(machine, first, second, options.seed)


def _from_healthy(machine: Machine, first: Recording, second: Recording, seed: int) -> None:
    truth = second.require_labels()[:, 0]
    bundle = train_on_healthy(first, machine, seed)
    for marks in (True, False):
        verdicts = verdicts_by_cycle(bundle, second, marks)
        scores = np.array([each["joint"].score if each else 0.0 for each in verdicts])
        print(
            f"{_ranking(_name('anomaly model', marks), truth, scores)}; "
            f"{np.mean([bool(each) for each in verdicts]):.2%} have a verdict; it flags "
            f"{(scores[truth == 0] > 1).mean():.1%} of the healthy and "
            f"{(scores[truth > 0] > 1).mean():.1%} of the faulty",
            flush=True,
        )
    healthy = _features(first)[first.require_labels()[:, 0] == 0]
    scaler = StandardScaler().fit(healthy)
    known = scaler.transform(healthy)
    judged = scaler.transform(_features(second))
    distances, _ = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(known).kneighbors(judged)
    print(_ranking("Gaussian", truth, LedoitWolf().fit(known).mahalanobis(judged)))
    print(_ranking("nearest neighbours", truth, distances.mean(1)))
    print(_ranking("length alone", truth, np.abs(judged[:, -1])))


def _with_labels(machine: Machine, first: Recording, second: Recording, seed: int) -> None:
    truth = second.require_labels()[:, 0]
    bundle = train(cut_examples(first, machine), Plan.make(machine), seed, torch.device("cpu"))
    for marks in (True, False):
        verdicts = verdicts_by_cycle(bundle, second, marks)
        states = np.array([state_numbers(machine, each)[0] for each in verdicts])
        print(
            f"{_name('classifier', marks):<26}{(states != truth).sum()} errors, of which "
            f"{(states < 0).sum()} have no state; "
            f"{np.mean([bool(each) for each in verdicts]):.2%} have a verdict"
        )
    forest = RandomForestClassifier(random_state=seed)
    forest.fit(_features(first), first.require_labels()[:, 0])
    print(f"{'random forest':<26}{(forest.predict(_features(second)) != truth).sum()} errors")


def _name(model: str, marks: bool) -> str:
    return model if marks else f"{model}, no marks"


def _ranking(name: str, truth: Integers, scores: Doubles) -> str:
    caught = (scores[truth > 0] > np.quantile(scores[truth == 0], 1 - FALSE_ALARMS)).mean()
    area = roc_auc_score(truth, scores)
    return f"{name:<26}ROC area {area:.4f}, {caught:.1%} caught at {FALSE_ALARMS:.0%} false alarms"


def _features(recording: Recording) -> Doubles:
    """For the peers: both curves at a fixed number of points, the peak torque, and the length."""
    rows = []
    for row in range(len(recording)):
        cycle = recording.cycle(row)
        length = len(cycle["torque"])
        points = np.linspace(0, length - 1, CURVE_POINTS)
        curves = []
        for samples in (cycle["torque"], cycle["angle"]):
            present = np.flatnonzero(np.isfinite(samples))
            curves += np.interp(points, present, samples[present]).tolist()
        rows.append([*curves, np.nanmax(cycle["torque"]), length])
    return np.array(rows)
