"""Imitates what a plant does to clean windows: sensors that tick out of step, or fail."""

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.base.kernel import kernel
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import DERIVED, Machine
from edge_monitor.inference.profile import LeftOut
from edge_monitor.inference.skew import LEAST_SKEW
from edge_monitor.windows.normalizer import offsets

MAX_SHARE_LEFT_OUT = 0.25  # This is a share of the sensors.
CLOCK_IS_OFF = 0.75  # In a shifted window, each clock has this chance of being moved.
NO_FURTHER_SENSOR = 0.7  # After each sensor that is left out, this is the chance of no more.


class Augment:
    def __init__(self, machine: Machine, inputs: list[Input], rng: np.random.Generator) -> None:
        self._rng = rng
        self._bounds = offsets(inputs)
        # A timing is read from the cycle as a whole, and does not fail as a sensor does.
        kinds = [machine.sensors[each.sensor].kind for each in inputs]
        self._sensors = [number for number, kind in enumerate(kinds) if kind not in DERIVED]
        # At least one sensor may be left out, but never the only one.
        count = len(self._sensors)
        self.max_left_out = min(count - 1, max(1, int(MAX_SHARE_LEFT_OUT * count)))
        # Sensors of one native rate usually share a data logger, and so its clock.
        native_rates = [machine.sensors[each.sensor].hz for each in inputs]
        rates, self._clock_of_sensor = np.unique(native_rates, return_inverse=True)
        self._clocks = len(rates)

        # A sensor may be off by half a sample, or by a skew too small to be corrected.
        seconds = machine.window.seconds
        least_period = max(seconds / inputs[0].points, 2 * LEAST_SKEW * seconds)
        periods = np.maximum(1 / rates[self._clock_of_sensor], least_period)
        self._max_shifts = periods / 2 * np.diff(self._bounds) / seconds  # These are in points.
        if machine.derived:  # A recording and the common shape each round to the nearest sample.
            self._max_shifts *= 2
        if machine.window.hop:
            self._max_shifts[:] = 0  # Sliding windows start anywhere as it is.

    def shift(self, values: Floats, share: float) -> Floats:
        """In that share of the windows, moves the sensors of each clock by a part of a sample."""
        draws = self._rng.uniform(-1, 1, (len(values), self._clocks))
        draws[self._rng.random(draws.shape) >= CLOCK_IS_OFF] = 0
        draws[self._rng.random(len(values)) >= share] = 0
        return _shift(values, self._bounds, draws[:, self._clock_of_sensor] * self._max_shifts)

    def leave_out(self, values: Floats, share: float) -> list[LeftOut]:
        """In that share of the windows, blanks a sensor or, less often, a few. Returns which."""
        counts = self._rng.geometric(NO_FURTHER_SENSOR, len(values)).clip(max=self.max_left_out)
        counts[self._rng.random(len(values)) >= share] = 0
        left_out = []
        for row, count in zip(values, counts, strict=True):
            sensors = self._rng.permutation(self._sensors)[:count].tolist()
            for sensor in sensors:
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0
            left_out.append(frozenset(sensors))
        return left_out


@kernel
def _shift(values: Floats, bounds: Integers, shifts: Doubles) -> Floats:
    """Each point is read off the straight line between its neighbours."""
    result = np.empty_like(values)
    for row in range(len(values)):
        for sensor in range(len(bounds) - 1):
            first = bounds[sensor]
            last = bounds[sensor + 1] - 1
            for at in range(first, last + 1):
                source = min(max(at + shifts[row, sensor], first), last)
                left = int(source)
                rise = values[row, min(left + 1, last)] - values[row, left]
                result[row, at] = values[row, left] + rise * (source - left)
    return result
