"""Tables 6 and 7 of the MA-MS1DCNN paper: the network alone, with its attention varied."""

from functools import partial

import numpy as np

from edge_monitor.evaluation.score import Outcome
from edge_monitor.inference.profile import state_counts, state_parts
from edge_monitor.training.examples import Examples
from edge_monitor.training.fit import Trainer
from edge_monitor.training.networks.attention import ARRANGEMENTS
from edge_monitor.training.networks.ma_ms1dcnn import MaMs1dcnn
from edge_monitor.training.recipes import Recipe
from edge_monitor.windows.normalizer import normalize


def ablate(trainer: Trainer, recipe: Recipe, train: Examples, test: Examples) -> Outcome:
    inputs = trainer.inputs
    values = normalize(inputs, test.windows(inputs, np.arange(len(test)))).values
    parts = state_parts(state_counts(trainer.machine))
    predictions = {}
    for name, attention in ARRANGEMENTS.items():
        network, _ = trainer.fit(partial(MaMs1dcnn, attention=attention), train, recipe)
        logits = trainer.logits(network, values)
        predictions[name] = np.column_stack([logits[:, part].argmax(1) for part in parts])
    return Outcome(test.labels, predictions, np.zeros(0), np.zeros(0, bool))
