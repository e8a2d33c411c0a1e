"""Learns the band within which each signal lay while the machine was healthy, for people to see."""

import numpy as np

from edge_monitor.base.arrays import Arrays, Floats, Integers
from edge_monitor.config.bundle import BAND_POINTS, Input
from edge_monitor.windows.normalizer import offsets, pool

ENOUGH = 100  # windows


def learn_band(inputs: list[Input], values: Floats, labels: Integers) -> Arrays:
    """By sensor, (low or high, point) in its own unit.

    Where few windows are healthy in every component, those with the fewest faults join them, less
    the mean effect of each fault.
    """
    faults = np.count_nonzero(labels, axis=1)
    chosen = faults <= np.sort(faults)[:ENOUGH][-1]
    present = [column == state for column in labels[chosen].T for state in {*column} - {0}]
    design = np.column_stack([np.ones(chosen.sum()), *present])
    bands = {}
    for each, stream in zip(inputs, np.split(values, offsets(inputs)[1:-1], axis=1), strict=True):
        seen = pool(stream[chosen], BAND_POINTS)
        healthy = seen - design[:, 1:] @ np.linalg.lstsq(design, seen)[0][1:]
        band = np.quantile(healthy, [0.005, 0.995], 0) * each.std + each.mean
        bands[each.sensor] = band.astype(np.float32)
    return bands
