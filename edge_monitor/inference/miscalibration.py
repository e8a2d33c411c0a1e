"""Finds the sensor that seems to read a little high or low, by what the others imply.

An error of a few per cent leaves a window usual as a whole, and can yet imitate a fault or hide
one. But it moves the window in a direction that is known beforehand: an offset changes that one
sensor's level, and a gain its shape too.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.inference.profile import LeftOut, Profile
from edge_monitor.inference.screening import Screen, Screened

# An error is suspected if it would explain this much of the distance, and this share of it.
LEAST_DISTANCE = 50
LEAST_SHARE = 0.15
RIVAL_SHARE = 0.9  # A rival explains at least this share of what the suspect does.
# In a signal that is flatter than this many times its noise, a gain is the same as an offset.
LEAST_SHAPE = 100
NO_DIRECTION = 1e-9  # A sensor that is left out or flat has directions as short as this.


class Suspect(NamedTuple):
    sensor: int
    has_rival: bool  # An error of another sensor would explain the window nearly as well.


class Miscalibration:
    def __init__(self, screen: Screen) -> None:
        self._usual = screen.calibration.usual
        features = screen.profile.features
        # (sensor, offset or gain, feature)
        self._directions = np.zeros((len(features.columns), 2, features.count))
        for sensor, (offset, gain) in enumerate(self._directions):
            offset[features.levels[sensor]] = 1
            shape = features.typicals[sensor] @ features.bases[sensor] / features.noises[sensor]
            if np.linalg.norm(shape) >= LEAST_SHAPE:
                gain[features.shape_columns(sensor)] = shape / np.linalg.norm(shape)
        self._tests = lru_cache(16)(self._make_tests)

    def suspect(self, screened: Screened) -> Suspect | None:
        deviations = self._tests(screened.profile, screened.left_out) @ screened.described
        explained = (deviations**2).sum(1)
        sensor = int(explained.argmax())
        if explained[sensor] <= max(LEAST_DISTANCE, LEAST_SHARE * screened.novelty * self._usual):
            return None
        rivals = np.count_nonzero(explained > RIVAL_SHARE * explained[sensor]) - 1
        return Suspect(sensor, has_rival=bool(rivals))

    def _make_tests(self, profile: Profile, left_out: LeftOut) -> Doubles:
        """Two rows for each sensor, which give independent errors in standard deviations."""
        pulls = profile.pull_without(profile.pull(self._directions), left_out)
        sizes, axes = np.linalg.eigh(pulls @ self._directions.swapaxes(1, 2))
        scales = np.where(sizes > NO_DIRECTION, sizes, np.inf) ** -0.5
        tests: Doubles = scales[..., None] * (axes.swapaxes(1, 2) @ pulls)
        return tests
