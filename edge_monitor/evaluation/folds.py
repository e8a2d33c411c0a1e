"""Divides a recording's cycles into those to train on and those to score."""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Flags
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.splits import has_enough_runs, run_folds


class Fold(NamedTuple):
    name: str
    seed: int
    held_out: Flags  # by cycle


def make_folds(
    split: str, count: int, seed: int, recording: Recording, machine: Machine
) -> list[Fold]:
    """`split` is `runs`, `random`, or a component whose states are held out in turn."""
    labels = recording.require_labels()
    if split == "runs":
        if count < 2:
            raise UserError("holding out runs takes at least two folds; raise --folds")
        number = run_folds(recording.runs(), count, seed)
        folds = [Fold(f"fold-{k}", seed, number == k) for k in range(count)]
    elif split == "random":
        orders = {
            s: np.random.default_rng(s).permutation(len(labels)) for s in range(seed, seed + count)
        }
        folds = [Fold(f"seed-{s}", s, order < len(labels) // 5) for s, order in orders.items()]
    elif split in machine.components and len(machine.components) > 1:
        column = labels[:, list(machine.components).index(split)]
        states = machine.components[split].states
        folds = [Fold(states[i].name, seed, column == i) for i in np.unique(column) if i >= 0]
    else:
        choices = ["runs", "random", *(machine.components if len(machine.components) > 1 else [])]
        raise UserError(f"cannot split by {split!r}; {suggest(split, choices)}")
    if not all(fold.held_out.any() and not fold.held_out.all() for fold in folds):
        raise UserError(f"the recording has too few cycles or states to split by {split}")
    return folds


def describe_split(split: str, count: int, recording: Recording) -> str:
    if split == "random":
        return "a random 20% of cycles held out"
    if split != "runs":
        return f"one state of the {split} held out"
    if has_enough_runs(recording.runs(), count):
        return "whole runs held out"
    return "a piece of each run held out (which flatters, but there are too few whole runs)"
