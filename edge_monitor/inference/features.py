"""Sums up each sensor's window in a few numbers: its level, its shape, and what is left over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Floats, Integers
from edge_monitor.base.kernel import kernel, summing_kernel
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import offsets, pool, pool_stream

MAX_POINTS = 600  # a faster stream is averaged down to this many
LEVEL_WEIGHT = 50.0  # per standard deviation, against 1 for a change of shape as large as the noise


class Summary(NamedTuple):
    """How one sensor is summed up."""

    typical: Floats  # its mean shape
    basis: Floats  # (point, direction): the main ways in which the shape varies
    scales: Floats  # the usual spread of its level, and the noise of its shape


class Features:
    def __init__(self, inputs: Sequence[Input], arrays: Arrays) -> None:
        self._bounds = offsets(inputs)
        learnt = [
            Summary(*(arrays[f"{n}{i}"] for n in Summary._fields)) for i in range(len(inputs))
        ]
        ends = np.cumsum([summary.basis.shape[1] + 2 for summary in learnt])
        self.columns = np.split(np.arange(ends[-1]), ends[:-1])  # of each sensor
        self.levels = np.array([columns[0] for columns in self.columns])
        self.scales = np.array([summary.scales for summary in learnt], np.float32)
        # End to end, for the kernel.
        self._sizes = np.array([summary.basis.shape for summary in learnt])
        self._typicals = np.concatenate([summary.typical for summary in learnt], dtype=np.float32)
        self._bases = np.concatenate([each.basis.ravel() for each in learnt], dtype=np.float32)
        parts = np.split(self._bases, self._sizes.prod(1).cumsum()[:-1])
        self.bases = [part.reshape(size) for part, size in zip(parts, self._sizes, strict=True)]

    def of(self, values: Floats) -> Doubles:
        """From normalized windows to (window, feature)."""
        learnt = self._sizes, self.scales, self._typicals, self._bases
        return _describe(np.ascontiguousarray(values), self._bounds, *learnt)


def level_and_shape(stream: Floats) -> tuple[Floats, Floats]:
    stream = pool(stream, MAX_POINTS)
    level = stream.sum(1, keepdims=True) / stream.shape[1]
    return level, stream - level


@kernel
def _describe(
    values: Floats,
    bounds: Integers,
    sizes: Integers,
    scales: Floats,
    typicals: Floats,
    bases: Floats,
) -> Doubles:
    described = np.zeros((len(values), (sizes[:, 1] + 2).sum()))
    column = typical = basis = 0
    for sensor in range(len(sizes)):
        points, directions = sizes[sensor]
        shape, weights = np.empty(points, np.float32), np.empty(directions, np.float32)
        rows = bases[basis : basis + points * directions].reshape(points, directions)
        for row in range(len(values)):
            pool_stream(values[row, bounds[sensor] : bounds[sensor + 1]], shape)
            level, squares = shape.astype(np.float64).mean(), 0.0
            weights[:] = 0
            for point in range(points):
                change = (shape[point] - level - typicals[typical + point]) / scales[sensor, 1]
                shape[point] = change
                for direction in range(directions):
                    weights[direction] += shape[point] * rows[point, direction]
            for point in range(points):
                squares += (shape[point] - dot(rows[point], weights)) ** 2
            described[row, column] = level * LEVEL_WEIGHT / scales[sensor, 0]
            for direction in range(directions):
                described[row, column + 1 + direction] = weights[direction]
            described[row, column + 1 + directions] = np.sqrt(squares)
        column, typical, basis = column + directions + 2, typical + points, basis + rows.size
    return described


@summing_kernel
def dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total  # type: ignore[return-value]
