"""The classical yardstick: shrinkage LDA on each sensor's scaled samples."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.inference.features import level_and_shape
from edge_monitor.training.examples import Examples
from edge_monitor.windows.normalizer import normalize, offsets

SHRINKAGE = 1e-4
MAX_WINDOWS = 4000


def predict_baseline(train: Examples, test: Examples, inputs: list[Input]) -> Integers:
    """The state that it predicts for each test window, as (window, component)."""
    every = len(train) // MAX_WINDOWS + 1
    train = train.take(np.arange(0, len(train), every))
    train_samples = _samples(train, inputs)
    test_samples = _samples(test, inputs)
    predictions = np.empty_like(test.labels)
    for component, labels in enumerate(train.labels.T):
        predictions[:, component] = _predict(train_samples, labels, test_samples)
    return predictions


def _predict(train: Doubles, labels: Integers, test: Doubles) -> Integers:
    """Ridge regression onto the states, then LDA of its few outputs, is a cheap shrinkage LDA."""
    states = np.unique(labels)
    if len(states) in (1, len(labels)):  # LDA needs two states, and more examples than states.
        return np.full(len(test), states[0])
    is_in_state = labels[:, np.newaxis] == states[1:]
    ridge = Ridge(SHRINKAGE * len(train)).fit(train, is_in_state)
    train_outputs = ridge.predict(train).reshape(len(train), -1)
    test_outputs = ridge.predict(test).reshape(len(test), -1)
    states = LinearDiscriminantAnalysis().fit(train_outputs, labels).predict(test_outputs)
    return np.asarray(states)


def _samples(examples: Examples, inputs: list[Input]) -> Doubles:
    """A row per window, with all its sensors end to end."""
    rows = []
    for chosen in examples.batches():
        values = normalize(inputs, examples.windows(inputs, chosen)).values
        streams = np.split(values, offsets(inputs)[1:-1], axis=1)
        parts = (level_and_shape(stream) for stream in streams)
        rows.append(np.hstack([level + shape for level, shape in parts]))
    return np.concatenate(rows, dtype=float)
