"""Sums up each sensor's window in a few numbers: its level, its shape, and what is left over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.arrays import Arrays, Doubles, Floats
from edge_monitor.bundle import Input
from edge_monitor.windows.normalizer import offsets, pool

MOST_POINTS = 600  # a faster stream is averaged down to this many
LEVEL_WEIGHT = 50.0  # per standard deviation, against 1 for a change of shape as large as the noise


class Summary(NamedTuple):
    """How one sensor is summed up."""

    typical: Floats  # its mean shape
    basis: Floats  # (point, direction): the main ways in which the shape varies
    scales: Floats  # the usual spread of its level, and the noise of its shape


class Features:
    def __init__(self, inputs: Sequence[Input], arrays: Arrays) -> None:
        self._bounds = offsets(inputs)
        self.summaries = [
            Summary(*(arrays[f"{name}{i}"].astype(np.float32) for name in Summary._fields))
            for i in range(len(inputs))
        ]
        ends = np.cumsum([summary.basis.shape[1] + 2 for summary in self.summaries])
        self.columns = np.split(np.arange(ends[-1]), ends[:-1])  # of each sensor
        self.levels = [columns[0] for columns in self.columns]

    def of(self, values: Floats) -> Doubles:
        """From normalized windows to (window, feature)."""
        parts = []
        for (typical, basis, (spread, noise)), stream in zip(
            self.summaries, np.split(values, self._bounds[1:-1], axis=1), strict=True
        ):
            level, shape = level_and_shape(stream)
            shape = (shape - typical) / noise
            weights = shape @ basis
            rest = shape - weights @ basis.T
            misfit = np.sqrt((rest * rest).sum(1, keepdims=True))
            parts += [level * (LEVEL_WEIGHT / spread), weights, misfit]
        return np.concatenate(parts, axis=1, dtype=np.float64)


def level_and_shape(stream: Floats) -> tuple[Floats, Floats]:
    stream = pool(stream, MOST_POINTS)
    level = stream.sum(1, keepdims=True) / stream.shape[1]
    return level, stream - level
