"""Imitates what a plant does to clean windows: sensors that tick out of step, or fail."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.kernel import kernel
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.inference.skew import LEAST_SKEW
from edge_monitor.windows.normalizer import offsets


def most_left_out(inputs: list[Input]) -> int:
    return min(len(inputs) - 1, max(1, len(inputs) // 4))


class Augment:
    def __init__(self, machine: Machine, inputs: list[Input], rng: np.random.Generator) -> None:
        self._rng, self._bounds, self._most = rng, offsets(inputs), most_left_out(inputs)
        seconds = machine.window.seconds
        rates, self._clock = np.unique(
            [machine.sensors[i.sensor].hz for i in inputs], return_inverse=True
        )
        # A sensor may be off by half a sample, or by a skew too small to be corrected.
        step = max(seconds / inputs[0].points, 2 * LEAST_SKEW * seconds)
        period = np.maximum(1 / rates[self._clock], step)
        self._reach = period / 2 * np.diff(self._bounds) / seconds * (not machine.window.hop)

    def shift(self, values: Floats, share: float) -> Floats:
        """In that share of the windows, move the sensors of each rate by a part of a sample."""
        draws = self._rng.uniform(-1, 1, (len(values), self._clock.max() + 1))
        draws *= self._rng.random(draws.shape) < 0.75
        draws *= self._rng.random((len(values), 1)) < share
        return _shift(values, self._bounds, draws[:, self._clock] * self._reach)

    def leave_out(self, values: Floats, share: float) -> list[frozenset[int]]:
        """In that share of the windows, blank a sensor or, less often, a few. Returns which."""
        counts = np.minimum(self._rng.geometric(0.7, len(values)), self._most)
        counts *= self._rng.random(len(values)) < share
        chosen = [self._rng.permutation(len(self._clock))[:count].tolist() for count in counts]
        for row, sensors in zip(values, chosen, strict=True):
            for sensor in sensors:
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0
        return [frozenset(sensors) for sensors in chosen]


@kernel
def _shift(values: Floats, bounds: Integers, shifts: Doubles) -> Floats:
    result = np.empty_like(values)
    for row in range(len(values)):
        for i in range(len(bounds) - 1):
            first, last = bounds[i], bounds[i + 1] - 1
            for at in range(first, last + 1):
                place = min(max(at + shifts[row, i], first), last)
                left = int(place)
                rise = values[row, min(left + 1, last)] - values[row, left]
                result[row, at] = values[row, left] + rise * (place - left)
    return result
