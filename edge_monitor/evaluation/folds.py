"""Divides a recording's cycles into those to train on and those to score."""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Flags
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import UNLABELLED, Recording
from edge_monitor.training.splits import has_enough_runs, run_folds

RANDOM_PARTS = 5  # A random split holds out one of this many parts of the cycles.


class Fold(NamedTuple):
    name: str
    seed: int
    held_out: Flags  # Each cycle has a flag.


def make_folds(
    split: str, count: int, seed: int, recording: Recording, machine: Machine
) -> list[Fold]:
    """`split` is `runs`, `random`, or a component whose states are held out in turn."""
    labels = recording.require_labels()
    # Holding out a state of the only component would leave nothing to score.
    components = list(machine.components) if len(machine.components) > 1 else []
    if split == "runs":
        folds = _by_runs(recording, count, seed)
    elif split == "random":
        folds = [_at_random(len(labels), seed + number) for number in range(count)]
    elif split in components:
        column = labels[:, components.index(split)]
        folds = [
            Fold(machine.components[split].states[label].name, seed, column == label)
            for label in np.unique(column)
            if label != UNLABELLED
        ]
    else:
        choices = ["runs", "random", *components]
        raise UserError(f"cannot split by {split!r}; {suggest(split, choices)}")
    if any(fold.held_out.all() or not fold.held_out.any() for fold in folds):
        raise UserError(f"the recording has too few cycles or states to split by {split}")
    return folds


def _by_runs(recording: Recording, count: int, seed: int) -> list[Fold]:
    if count < 2:
        raise UserError("holding out runs takes at least two folds; raise --folds")
    fold_of_cycle = run_folds(recording.runs(), count, seed)
    return [Fold(f"fold-{number}", seed, fold_of_cycle == number) for number in range(count)]


def _at_random(cycles: int, seed: int) -> Fold:
    ranks = np.random.default_rng(seed).permutation(cycles)
    return Fold(f"seed-{seed}", seed, ranks < cycles // RANDOM_PARTS)


def describe_split(split: str, count: int, recording: Recording) -> str:
    if split == "random":
        return f"a random {1 / RANDOM_PARTS:.0%} of cycles held out"
    if split != "runs":
        return f"one state of the {split} held out"
    if has_enough_runs(recording.runs(), count):
        return "whole runs held out"
    return "a piece of each run held out (which flatters, but there are too few whole runs)"
