"""Measures, on training runs held back in turn, how far each path can be trusted."""

from collections.abc import Callable

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.profile import Profile
from edge_monitor.training.augment import Augment, most_left_out
from edge_monitor.training.learn_profile import learn_profile

FOLDS = 4
ALLOWANCE = 1.5  # on the distance that 99% of held-back windows stay within
MISLABELLED = 0.003  # assumed, so that one wild window cannot set a weight by itself
LINEAR_WEIGHTS = np.geomspace(0.5, 0.001, 28)
TEMPERATURES = np.geomspace(1, 4, 13)


def calibrate(
    inputs: list[Input],
    states: list[int],
    values: Floats,
    shifted: Floats,
    labels: Integers,
    folds: Integers,
    augment: Augment,
    twin: Callable[[Floats], Floats] | None,
    sliding: bool,
    anomaly: bool,
) -> Calibration:
    """`twin` is a network trained without fold 0. With none, as in the paper's recipe, the
    network decides alone and no sensor may be missing.
    """
    incomplete = values.copy()
    left_out = augment.leave_out(incomplete, 1.0)
    linear = np.zeros((2, len(values), sum(states)))  # clean, and with sensors left out
    distances, remoteness = np.zeros((2, len(values)))
    known = np.zeros((len(values), sum(states)), bool)
    for fold in np.unique(folds):
        rest, held = folds != fold, np.flatnonzero(folds == fold)
        if rest.sum() < 2:
            continue
        arrays = learn_profile(inputs, states, values[rest], shifted[rest], labels[rest])
        profile = Profile(inputs, states, arrays)
        described = profile.describe(values[held])
        distances[held], known[held] = profile.distance(described), profile.seen
        remoteness[held] = profile.remoteness(described)
        linear[0, held] = profile.scores(described)
        linear[1, held] = [profile.scores(described[n], left_out[i]) for n, i in enumerate(held)]

    trust = np.zeros((2, 2, len(states)))
    trust[:, 0] = 1
    held = folds == 0
    for case, data in enumerate((values, incomplete) if twin else ()):
        assert twin
        network = twin(data[held])
        for c, part in enumerate(np.split(np.arange(sum(states)), np.cumsum(states)[:-1])):
            scores, truth, seen = linear[case][:, part], labels[:, c], known[:, part]
            # A sliding window starts anywhere in the machine's work, so a linear model sees only
            # its levels, and votes a mild fault healthy.
            weight = 0.0 if sliding else _best(LINEAR_WEIGHTS, scores, truth, seen)
            both = network[:, part] + weight * scores[held]
            scale = _best(1 / TEMPERATURES, both, truth[held], seen[held])
            trust[case, :, c] = scale, scale * weight
    if anomaly:
        # An alert takes two windows in a row, so a lone odd one need not raise the threshold.
        distances = np.minimum(distances[1:], distances[:-1])
    # The floors matter only for a recording too short to hold anything back from.
    usual, common = np.maximum(np.quantile(distances, [0.99, 0.95]), 10.0 * len(inputs))
    familiar, remote = np.maximum(np.quantile(remoteness, [0.75, 0.95]), 0.01)
    return Calibration(
        trust,
        ALLOWANCE * usual,
        common,
        familiar,
        remote,
        most_left_out(inputs) if twin or anomaly else 0,
    )


def _best(factors: Doubles, logits: Doubles, truth: Integers, seen: Flags) -> float:
    """The factor under which the true states are likeliest, or the first on a tie."""
    fair = seen[np.arange(len(truth)), truth]  # a state that was never shown cannot be expected
    scaled = np.where(seen[fair], factors[:, None, None] * logits[fair], -np.inf)
    odds = np.exp(scaled - scaled.max(2, keepdims=True))
    likelihood = odds[:, np.arange(fair.sum()), truth[fair]] / odds.sum(2)
    return float(factors[np.log(likelihood + MISLABELLED).sum(1).argmax()])
