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
    """(window, component). Ridge regression onto the states, then LDA of its few outputs, is
    shrinkage LDA at a fraction of the cost."""
    train = train.take(np.arange(0, len(train), len(train) // MAX_WINDOWS + 1))
    known, asked = _samples(train, inputs), _samples(test, inputs)
    predictions = np.empty_like(test.labels)
    for component, truth in enumerate(train.labels.T):
        states = np.unique(truth)
        if len(states) == 1 or len(states) == len(truth):
            predictions[:, component] = states[0]
            continue
        ridge = Ridge(SHRINKAGE * len(known)).fit(known, truth[:, None] == states[1:])
        seen, unseen = (ridge.predict(x).reshape(len(x), -1) for x in (known, asked))
        predictions[:, component] = LinearDiscriminantAnalysis().fit(seen, truth).predict(unseen)
    return predictions


def _samples(examples: Examples, inputs: list[Input]) -> Doubles:
    rows = []
    for chosen in examples.batches():
        values = normalize(inputs, examples.windows(inputs, chosen)).values
        streams = np.split(values, offsets(inputs)[1:-1], axis=1)
        rows.append(np.hstack([np.add(*level_and_shape(stream)) for stream in streams]))
    return np.concatenate(rows, dtype=float)
