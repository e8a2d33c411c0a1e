"""Notices a sensor whose level has left the range of training, such as oil that runs hotter.

The profile's distance is spread over hundreds of features, so one level that is a little beyond
any in training hardly shows in it, above all if the other sensors have followed. The level
of a condition does not count in that distance at all, and is watched only here.
"""

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.inference.screening import Screen, Screened

# The margin around the range is the largest of these.
SHARE_OF_RANGE = 0.3
SHARE_OF_READING = 0.05  # An instrument may be off by this much, and the profile judges the rest.
STEPS = 6  # This multiplies the usual change of level from one window to the next.
LEAST_MARGIN = 1.0  # This is in standard deviations of the level.
# The other sensors follow a condition out of their ranges. For each margin that it is beyond its
# own, theirs grow by so many.
FOLLOWING = 10


class Ranges:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        levels = screen.profile.training_levels
        self._lowest = levels.min(0)
        self._highest = levels.max(0)
        step = np.median(np.abs(np.diff(levels, axis=0)), axis=0)
        # Levels count standard deviations from the mean, so the mean reading is converted to those.
        means = np.array([screen.reading(sensor, 0) for sensor in range(len(step))])
        deviations = np.array([screen.reading(sensor, 1) for sensor in range(len(step))]) - means
        margins = [
            SHARE_OF_RANGE * (self._highest - self._lowest),
            SHARE_OF_READING * np.abs(means / deviations),
            STEPS * step,
        ]
        self._margins = np.max(margins, axis=0)
        conditions = screen.profile.conditions
        self._conditions = conditions.sensors
        spreads = screen.profile.features.spreads[self._conditions]
        least = np.maximum(conditions.rooms / spreads, LEAST_MARGIN)
        self._margins[self._conditions] = np.maximum(margins[0][self._conditions], least)
        self._margins = self._margins.clip(min=LEAST_MARGIN)
        # These two are in normalized values.
        self._normal = conditions.normal
        widths = conditions.normal[1] - conditions.normal[0]
        self._normal_margins = np.maximum(SHARE_OF_RANGE * widths, least * spreads)

    def excess(self, screened: Screened) -> Doubles:
        """How far each sensor is beyond its range, in margins. It is 0 for a broken one."""
        excess = self._beyond_training(screened)
        if len(self._conditions):
            excess /= 1 + FOLLOWING * excess[self._conditions].max(initial=0)
            levels = screened.measures.level[self._conditions]
            beyond = np.maximum(self._normal[0] - levels, levels - self._normal[1])
            excess[self._conditions] = beyond / self._normal_margins
            excess[list(screened.broken | screened.excursion.carried)] = 0
        return excess

    def outside(self, screened: Screened) -> list[int]:
        """The sensors that are beyond the margin, the furthest first.

        Steady ones come before those that move with the work, since a condition such as the oil's
        temperature takes the pressures with it, and not the other way round.
        """
        excess = self.excess(screened)
        moves = self._screen.limits.idle_swing > 0
        sensors: list[int] = np.flatnonzero(excess > 1).tolist()
        return sorted(sensors, key=lambda sensor: (moves[sensor], -excess[sensor]))

    def far_conditions(self, screened: Screened, margins: float) -> list[int]:
        """The conditions that are so many margins beyond what this model was trained on."""
        if not len(self._conditions):
            return []
        is_far = self._beyond_training(screened)[self._conditions] > margins
        conditions: list[int] = self._conditions[is_far].tolist()
        return conditions

    def is_beyond(self, sensor: int, level: float, above: bool) -> bool:
        return bool(level > self._highest[sensor] if above else level < self._lowest[sensor])

    def in_words(self, screened: Screened, sensor: int) -> str:
        name = self._screen.inputs[sensor].sensor
        reading = np.nanmean(screened.streams[sensor].samples(), dtype=float)
        lowest, highest = (
            self._screen.reading(sensor, end[sensor]) for end in (self._lowest, self._highest)
        )
        return f"{name} averages {reading:.4g}, and in training {lowest:.4g} to {highest:.4g}"

    def _beyond_training(self, screened: Screened) -> Doubles:
        levels = screened.profile.levels(screened.described)
        excess: Doubles = np.maximum(levels - self._highest, self._lowest - levels) / self._margins
        excess[list(screened.broken)] = 0
        return excess
