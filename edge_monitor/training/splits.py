"""Ways to hold windows out of training."""

import numpy as np

from edge_monitor.base.arrays import Integers


def has_enough_runs(runs: Integers, folds: int) -> bool:
    return len(np.unique(runs)) >= 2 * folds


def run_folds(runs: Integers, folds: int, seed: int) -> Integers:
    """Each item's fold, with whole runs kept together: neighbouring cycles are near copies.

    Where there are too few runs to go round, each is cut into consecutive pieces instead.
    """
    _, first, runs, lengths = np.unique(
        runs, return_index=True, return_inverse=True, return_counts=True
    )
    if not has_enough_runs(runs, folds):
        pieces: Integers = (np.arange(len(runs)) - first[runs]) * folds // lengths[runs]
        return pieces
    chosen: Integers = np.random.default_rng(seed).permutation(len(first)) % folds
    return chosen[runs]
