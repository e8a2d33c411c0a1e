"""Allows for a source that rounds its values more coarsely than the one of training did.

A PLC that sends tenths makes a steady sensor read the same for minutes, and adds an error of its
own to every reading. Neither is a fault of the sensor or of the machine.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.features import LEVEL_WEIGHT
from edge_monitor.inference.profile import Profile
from edge_monitor.windows.measures import smallest_step

LEAST_STEP = 0.5  # in units of the sensor's noise; finer steps make no difference
LARGEST_STEP = 0.02  # of the sensor's mean, or else its deviation; a larger change is a real one
COARSER = 1.5  # times the step of training
DECIMAL_STEPS = (1.0, 0.1, 0.01, 0.001)
ROUNDING_VARIANCE = 1 / 12  # of the square of a step

Steps = tuple[tuple[int, float], ...]  # each rounded sensor, and its step in its own unit


class Allowance(NamedTuple):
    profile: Profile
    flatter: Doubles  # how many times as long as in training each sensor may stay flat


class Resolution:
    def __init__(self, bundle: Bundle, profile: Profile) -> None:
        inputs = bundle.manifest.inputs
        self._profile = profile
        self._stds = np.array([each.std for each in inputs])
        self._noises = profile.features.noises * self._stds
        # A bundle need not have the steps of training. They then count as fine.
        self._trained = bundle.part("resolution").get("steps", np.zeros(len(inputs)))
        self._least = np.maximum(LEAST_STEP * self._noises, COARSER * self._trained).tolist()
        self._largest = [max(each.std, LARGEST_STEP * abs(each.mean)) for each in inputs]
        self._swings = np.array([np.ptp(t) for t in profile.features.typicals]) * self._stds
        self._allowance = lru_cache(8)(self._allow)

    def allow_for(self, window: Sequence[Floats]) -> Allowance:
        """From each sensor's samples, in its own unit."""
        steps = []
        for sensor, samples in enumerate(window):
            step = smallest_step(samples, self._least[sensor])
            if step == math.inf:
                step = self._step_of_constant(sensor, float(samples[0]))
            if self._least[sensor] <= step <= self._largest[sensor]:
                steps.append((sensor, float(f"{step:.2g}")))
        return self._allowance(tuple(steps))

    def _step_of_constant(self, sensor: int, value: float) -> float:
        """A sensor that never changes shows no step, but its value's last digit suggests one.

        It is 0 if no such step could hide what the sensor usually does. A sensor that has died
        often reads zero, so that value suggests none.
        """
        if not value or not math.isfinite(value):
            return 0.0
        for step in DECIMAL_STEPS:
            is_multiple = math.isclose(value, round(value / step) * step, rel_tol=2e-7)
            if is_multiple and step <= self._largest[sensor]:
                hides = self._swings[sensor] < 3 * step + 4 * self._noises[sensor]
                return step if hides and step > self._noises[sensor] else 0.0
        return 0.0

    def _allow(self, steps: Steps) -> Allowance:
        features = self._profile.features
        flatter = np.ones(len(self._stds))
        if not steps:
            return Allowance(self._profile, flatter)
        variances = np.zeros(sum(map(len, features.columns)))
        for sensor, step in steps:
            flatter[sensor] += 2 * step / self._noises[sensor]
            error = ROUNDING_VARIANCE * (step**2 - self._trained[sensor] ** 2)
            # A steady signal is rounded the same way throughout, so its errors do not average out.
            level_unit = features.spreads[sensor] * self._stds[sensor] / LEVEL_WEIGHT
            of_shape = error * len(features.typicals[sensor]) / self._noises[sensor] ** 2
            level, *directions, remainder = features.columns[sensor]
            variances[level] = error / level_unit**2
            variances[directions] = of_shape / max(1, len(directions))
            variances[remainder] = of_shape
        return Allowance(self._profile.with_noise(variances), flatter)
