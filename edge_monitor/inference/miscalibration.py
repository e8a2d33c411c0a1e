"""Finds the sensor that seems to read a little high or low, by what the others imply.

An error of a few per cent leaves a window usual as a whole, and can yet imitate a fault or hide
one. But it moves the window in a direction that is known beforehand: an offset changes that one
sensor's level, and a gain its shape too.
"""

from functools import lru_cache

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.inference.profile import LeftOut, Profile
from edge_monitor.inference.screening import Screen, Screened

# An error is suspected if it would explain this much of the distance, and this share of it.
LEAST_DISTANCE = 50
LEAST_SHARE = 0.15
# In a signal that is flatter than this many times its noise, a gain is the same as an offset.
LEAST_SHAPE = 100


class Miscalibration:
    def __init__(self, screen: Screen) -> None:
        self._usual = screen.calibration.usual
        features = screen.profile.features
        # (sensor, offset or gain, feature)
        self._directions = np.zeros((len(features.columns), 2, sum(map(len, features.columns))))
        for sensor, (offset, gain) in enumerate(self._directions):
            offset[features.levels[sensor]] = 1
            shape = features.typicals[sensor] @ features.bases[sensor] / features.noises[sensor]
            if np.linalg.norm(shape) >= LEAST_SHAPE:
                gain[features.shape_columns(sensor)] = shape / np.linalg.norm(shape)
        self._tests = lru_cache(16)(self._make_tests)

    def suspect(self, window: Screened) -> int | None:
        deviations = self._tests(window.profile, window.left_out) @ window.described
        explained = (deviations**2).sum(1)
        sensor = int(explained.argmax())
        least = max(LEAST_DISTANCE, LEAST_SHARE * window.novelty * self._usual)
        return sensor if explained[sensor] > least else None

    def _make_tests(self, profile: Profile, left_out: LeftOut) -> Doubles:
        """Two rows for each sensor, which give independent errors in standard deviations."""
        pulls = profile.pull_without(profile.pull(self._directions), left_out)
        sizes, axes = np.linalg.eigh(pulls @ self._directions.swapaxes(1, 2))
        scales = np.where(sizes > 1e-9, np.abs(sizes) + 1e-30, np.inf) ** -0.5
        tests: Doubles = scales[..., None] * (axes.swapaxes(1, 2) @ pulls)
        return tests
