"""Grows a forest for each component that it judges clearly better than the other two paths."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from edge_monitor.base.arrays import Arrays, Doubles, Floats, Integers
from edge_monitor.config.machine import Machine
from edge_monitor.inference.forest import Forest, summarize
from edge_monitor.inference.profile import state_counts
from edge_monitor.training.learn import Learner
from edge_monitor.windows.measures import measure
from edge_monitor.windows.normalizer import normalize

TREES = 60
# On the runs that are held back, it must make this share of the others' errors, and so many fewer.
CLEARLY_FEWER = 0.8
LEAST_FEWER = 3
LEAF = -1  # scikit-learn gives a leaf this child.


def learn_forests(learner: Learner, machine: Machine, errors: Doubles, seed: int) -> Arrays:
    """`errors` has, for each component, the share that the leading path gets wrong."""
    summaries = _summaries(learner, machine)
    states = state_counts(machine)
    arrays: Arrays = {}
    for component, truth in enumerate(learner.examples.labels.T):
        others = errors[component] * len(truth)
        if others < LEAST_FEWER:
            continue
        wrong = 0
        for fold in np.unique(learner.folds):
            held = learner.folds == fold
            given = _grow(summaries[~held], truth[~held], seed).predict(summaries[held])
            wrong += int((given != truth[held]).sum())
        if wrong <= min(CLEARLY_FEWER * others, others - LEAST_FEWER):
            forest = _export(_grow(summaries, truth, seed), states[component])
            arrays |= {f"forest{component}/{name}": x for name, x in forest._asdict().items()}
    return arrays


def _summaries(learner: Learner, machine: Machine) -> Floats:
    inputs = learner.inputs
    no_rest = np.full(len(inputs), np.nan, np.float32)
    no_corners = np.zeros(sum(each.points for each in inputs), bool)
    batches = []
    for chosen in learner.examples.batches():
        data = normalize(inputs, learner.examples.windows(inputs, chosen))
        batches.append(summarize(measure(inputs, data, no_rest, no_corners)))
    summaries = np.concatenate(batches)
    # Trees cannot reach beyond their examples, so they get no steady sensor, such as a temperature.
    levels, swings = np.split(summaries, 2, axis=1)
    is_derived = np.array([each.sensor in machine.derived for each in inputs])
    is_steady = ~is_derived & (np.median(swings, axis=0) < levels.std(axis=0))
    summaries[:, np.tile(is_steady, 2)] = 0
    return summaries


def _grow(summaries: Floats, truth: Integers, seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(TREES, random_state=seed).fit(summaries, truth)


def _export(grown: RandomForestClassifier, states: int) -> Forest:
    trees = [each.tree_ for each in grown.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        own = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(own == LEAF, np.arange(tree.node_count)[:, None], own))
    counts = np.concatenate([tree.value[:, 0] for tree in trees])
    shares = np.zeros((len(counts), states), np.float32)
    shares[:, grown.classes_] = counts / counts.sum(1, keepdims=True)
    return Forest(
        roots=roots,
        columns=np.concatenate([tree.feature.clip(min=0) for tree in trees]),
        limits=np.concatenate([tree.threshold for tree in trees]),
        children=np.concatenate(children),
        shares=shares,
    )
