"""Allows for a source that rounds its values more coarsely than the one of training did.

A PLC that sends tenths makes a steady sensor read the same for minutes, and adds an error of its
own to every reading. Neither is a fault of the sensor or of the machine.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.features import LEVEL_WEIGHT
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.switches import declared_switches
from edge_monitor.windows.measures import Measures, smallest_step

LEAST_STEP = 0.5  # This is in units of the sensor's noise. Finer steps make no difference.
COARSER = 1.5  # A step must also be this many times that of training.
# A change is a real one if it exceeds the sensor's deviation, and also both of these.
LARGEST_OF_MEAN = 0.05
LARGEST_OF_NOISE = 6
NOISE_IS_HIDDEN = 20  # A step of this many times the noise hides it altogether.
# Rounding can hide a swing of so many steps, plus so many times the noise.
HIDDEN_STEPS = 3
HIDDEN_NOISE = 4
LEAST_FLICKER = 1e-12
FLOAT32_PRECISION = 2e-7
DECIMAL_STEPS = (1.0, 0.1, 0.01, 0.001)
ROUNDING_VARIANCE = 1 / 12  # This multiplies the square of a step.

Steps = tuple[tuple[int, float], ...]  # Each rounded sensor comes with its step, in its own unit.


class Allowance(NamedTuple):
    profile: Profile
    flat_factors: Doubles  # Each sensor may stay flat this many times as long as in training.


class Resolution:
    def __init__(self, bundle: Bundle, profile: Profile) -> None:
        inputs = bundle.manifest.inputs
        self._profile = profile
        self._stds = np.array([each.std for each in inputs])
        self._noises = profile.features.noises * self._stds
        # A bundle need not say what training's samples were like. Its steps then count as fine.
        learnt = bundle.part("resolution")
        self._trained = learnt.get("steps", np.zeros(len(inputs)))
        # A sensor's flicker is its usual change from one sample to the next. The noise of its shape
        # may be far larger, since that includes the scatter of its edges.
        flickers = np.minimum(self._noises, learnt.get("flickers", np.inf))
        self._flickers = np.maximum(flickers, self._trained).clip(min=LEAST_FLICKER)
        least = np.maximum(LEAST_STEP * self._flickers, COARSER * self._trained)
        # Any change of a switch, or of a sensor that was constant in training, is a real one.
        never_rounded = profile.constant | declared_switches(bundle.manifest)
        self._least = np.where(never_rounded, np.inf, least).tolist()
        self._largest = [
            max(each.std, LARGEST_OF_MEAN * abs(each.mean), LARGEST_OF_NOISE * flicker)
            for each, flicker in zip(inputs, self._flickers.tolist(), strict=True)
        ]
        self._swings = np.array([np.ptp(t) for t in profile.features.typicals]) * self._stds
        self._allowance = lru_cache(8)(self._allow)

    def allow_for(self, streams: Sequence[Floats], measures: Measures) -> Allowance:
        """`streams` has each sensor's samples, in its own unit."""
        steps = []
        # Rounding that matters makes a sensor repeat its value.
        repeats = np.maximum(measures.flat, measures.flat_at_rest) > 1
        for sensor in np.flatnonzero(repeats).tolist():
            samples = streams[sensor]
            step = smallest_step(samples, self._least[sensor])
            if step > self._largest[sensor]:
                step = self._decimal_step(sensor, samples)
            if self._least[sensor] <= step <= self._largest[sensor]:
                steps.append((sensor, float(f"{step:.2g}")))
        return self._allowance(tuple(steps))

    def _decimal_step(self, sensor: int, samples: Floats) -> float:
        """A sensor that never flickers shows no step, but its values' last digits suggest one.

        It is 0 if rounding cannot be why the sensor is so still.
        """
        present = samples[np.isfinite(samples)]
        if not present.any():
            return 0.0  # A sensor that has died often reads zero.
        values = np.unique(present).astype(float)
        noise = self._flickers[sensor]
        for step in DECIMAL_STEPS:
            rounded = np.round(values / step) * step
            if step <= self._largest[sensor] and np.allclose(values, rounded, FLOAT32_PRECISION, 0):
                hides_its_work = self._swings[sensor] < HIDDEN_STEPS * step + HIDDEN_NOISE * noise
                return step if step > noise and (len(values) > 1 or hides_its_work) else 0.0
        return 0.0

    def _allow(self, steps: Steps) -> Allowance:
        features = self._profile.features
        flat_factors = np.ones(len(self._stds))
        if not steps:
            return Allowance(self._profile, flat_factors)
        variances = np.zeros(features.count)
        for sensor, step in steps:
            # The chance that noise reaches the next step falls off very fast.
            coarseness = min(step / self._flickers[sensor], NOISE_IS_HIDDEN)
            flat_factors[sensor] = coarseness + np.exp(coarseness)
            error = ROUNDING_VARIANCE * (step**2 - self._trained[sensor] ** 2)
            # A steady signal is rounded the same way throughout, so its errors do not average out.
            level_unit = features.spreads[sensor] * self._stds[sensor] / LEVEL_WEIGHT
            of_shape = error * len(features.typicals[sensor]) / self._noises[sensor] ** 2
            level, *directions, remainder = features.columns[sensor]
            variances[level] = error / level_unit**2
            variances[directions] = of_shape / max(1, len(directions))
            variances[remainder] = of_shape
        return Allowance(self._profile.with_noise(variances), flat_factors)
