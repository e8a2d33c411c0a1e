"""Learns the band within which each signal lay while the machine was healthy, for people to see."""

import numpy as np

from edge_monitor.base.arrays import Arrays, Floats, Integers
from edge_monitor.config.bundle import BAND_POINTS, Input
from edge_monitor.windows.normalizer import offsets, pool

ENOUGH_WINDOWS = 100
EDGES = [0.005, 0.995]  # These are quantiles.


def learn_band(inputs: list[Input], values: Floats, labels: Integers) -> Arrays:
    """By sensor, (low or high, point) in its own unit.

    Where few windows are healthy in every component, those with the fewest faults join them, less
    the mean effect of each fault.
    """
    faults = np.count_nonzero(labels, axis=1)
    chosen = faults <= np.sort(faults)[:ENOUGH_WINDOWS][-1]
    present = [column == state for column in labels[chosen].T for state in {*column} - {0}]
    # A fit on these columns gives the healthy mean, and then the effect of each fault.
    design = np.column_stack([np.ones(chosen.sum()), *present])
    bands = {}
    for each, stream in zip(inputs, np.split(values, offsets(inputs)[1:-1], axis=1), strict=True):
        seen = pool(stream[chosen], BAND_POINTS)
        fitted, *_ = np.linalg.lstsq(design, seen)
        healthy = seen - design[:, 1:] @ fitted[1:]
        band = np.quantile(healthy, EDGES, 0) * each.std + each.mean
        bands[each.sensor] = band.astype(np.float32)
    return bands
