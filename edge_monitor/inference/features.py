"""Sums up each sensor's window in a few numbers: its level, its shape, and what is left over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Floats, Integers
from edge_monitor.base.kernel import kernel, summing_kernel
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import offsets, pool, pool_stream

MAX_POINTS = 600  # A faster stream is averaged down to this many.
# One standard deviation of a level weighs this much, where the noise of a shape weighs 1.
LEVEL_WEIGHT = 50.0


class Summary(NamedTuple):
    """How one sensor is summed up."""

    typical: Floats  # This is its mean shape.
    basis: Floats  # (point, direction): the main ways in which the shape varies
    scales: Floats  # These are the spread of its level, and the noise of its shape.


class Features:
    """Each sensor has these columns: its level, a weight for each direction, and the remainder."""

    def __init__(self, inputs: Sequence[Input], arrays: Arrays) -> None:
        self.bounds = offsets(inputs)
        learnt = [
            Summary(*(arrays[f"{name}{sensor}"] for name in Summary._fields))
            for sensor in range(len(inputs))
        ]
        ends = np.cumsum([summary.basis.shape[1] + 2 for summary in learnt])
        self.columns = np.split(np.arange(ends[-1]), ends[:-1])  # Each sensor has its own.
        self.count = int(ends[-1])
        self.levels = np.array([columns[0] for columns in self.columns])
        self._scales = np.array([summary.scales for summary in learnt], np.float32)
        self.spreads, self.noises = self._scales.T
        # The kernel takes all sensors' arrays end to end. The lists are views into those.
        self._sizes = np.array([summary.basis.shape for summary in learnt])
        self._typicals = np.concatenate([summary.typical for summary in learnt], dtype=np.float32)
        self._bases = np.concatenate([each.basis.ravel() for each in learnt], dtype=np.float32)
        self.typicals = np.split(self._typicals, self._sizes[:, 0].cumsum()[:-1])
        parts = np.split(self._bases, self._sizes.prod(1).cumsum()[:-1])
        self.bases = [part.reshape(size) for part, size in zip(parts, self._sizes, strict=True)]

    def of(self, values: Floats) -> Doubles:
        """From normalized windows to (window, feature)."""
        values = np.ascontiguousarray(values)
        return _describe(
            values, self.bounds, self._sizes, self._scales, self._typicals, self._bases
        )

    def normalized_levels(self, features: Doubles, sensors: Integers) -> Doubles:
        """From (window, feature) to (window, sensor): the means of those sensors' values."""
        levels: Doubles = features[:, self.levels[sensors]] * self.spreads[sensors] / LEVEL_WEIGHT
        return levels

    def shapes(self, values: Floats) -> list[Floats]:
        """Each sensor's part of one normalized window, with as many points as its typical shape."""
        streams = np.split(values[None], self.bounds[1:-1], axis=1)
        return [pool(stream, MAX_POINTS)[0] for stream in streams]

    def shape_start(self, sensor: int) -> int:
        """The column of the sensor's first direction, which follows that of its level."""
        return int(self.levels[sensor]) + 1

    def shape_columns(self, sensor: int) -> Integers:
        columns: Integers = self.columns[sensor][1:-1]
        return columns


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
    # Where the present sensor begins in `described`, `typicals` and `bases`.
    column = typical_at = basis_at = 0
    for sensor in range(len(sizes)):
        points, directions = sizes[sensor]
        spread = scales[sensor, 0]
        noise = scales[sensor, 1]
        basis = bases[basis_at : basis_at + points * directions].reshape(points, directions)
        change = np.empty(points, np.float32)
        weights = np.empty(directions, np.float32)
        for row in range(len(values)):
            pool_stream(values[row, bounds[sensor] : bounds[sensor + 1]], change)
            level = change.astype(np.float64).mean()
            weights[:] = 0
            for point in range(points):
                change[point] = (change[point] - level - typicals[typical_at + point]) / noise
                for direction in range(directions):
                    weights[direction] += change[point] * basis[point, direction]
            remainder = 0.0
            for point in range(points):
                remainder += (change[point] - dot(basis[point], weights)) ** 2
            described[row, column] = level * LEVEL_WEIGHT / spread
            for direction in range(directions):
                described[row, column + 1 + direction] = weights[direction]
            described[row, column + 1 + directions] = np.sqrt(remainder)
        column += directions + 2
        typical_at += points
        basis_at += basis.size
    return described


@summing_kernel
def dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total  # type: ignore[return-value]
