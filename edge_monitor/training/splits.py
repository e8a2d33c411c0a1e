"""Ways to hold windows out of training."""

import numpy as np

from edge_monitor.base.arrays import Integers


def has_enough_runs(runs: Integers, folds: int) -> bool:
    return len(np.unique(runs)) >= 2 * folds


def run_folds(runs: Integers, folds: int, seed: int) -> Integers:
    """Each item's fold, with whole runs kept together: neighbouring cycles are near copies.

    Where there are too few runs to go round, each is cut into consecutive pieces instead.
    """
    found = np.unique_all(runs)
    run_of_item = found.inverse_indices
    if not has_enough_runs(runs, folds):
        place_in_run = np.arange(len(runs)) - found.indices[run_of_item]
        pieces: Integers = place_in_run * folds // found.counts[run_of_item]
        return pieces
    fold_of_run: Integers = np.random.default_rng(seed).permutation(len(found.values)) % folds
    return fold_of_run[run_of_item]
