"""Conditions, such as the oil's temperature or the pace, which explain the other sensors.

Their *terms* are powers and products of their levels. The profile has a column for each term, after
those of the sensors, and takes these columns as given. So it judges the sensors by what is usual
under the present conditions, even where they depend on those along a curve. A condition that is
left out takes its terms with it, which keeps leaving out exact.

A condition itself is watched by its range, beyond which it has some *room*. Training cannot say
exactly how the other sensors follow it there, so they get leeway, and the more the less it varied.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from edge_monitor.base.arrays import Arrays, Doubles, Integers

TERM_WEIGHT = 1000.0  # A term is so large that the profile's ridge does not bend a curve.
# A level's place is -1 and 1 at the ends of its trained range. Beyond these places its terms are
# held still, so that a wild reading cannot swamp the arithmetic.
FURTHEST_ON_CURVE = 3.0
FURTHEST_ON_LINE = 100.0


class Excursion(NamedTuple):
    """What follows from the conditions that are beyond their ranges in one window."""

    doubt: float = 0.0  # The other sensors may be off by this many times the variance of noise.
    carried: frozenset[int] = frozenset()  # These temperatures have only gone along.


NO_EXCURSION = Excursion()


class Conditions(NamedTuple):
    """Levels are normalized values. Bundles store the fields by these names."""

    sensors: Integers
    lowest: Doubles
    highest: Doubles
    # (lowest or highest, condition): the range that is normal. It is wider than the one above if
    # the machine was colder or warmer in another of its modes.
    normal: Doubles
    rooms: Doubles  # A level may be at least this far beyond its range without being an anomaly.
    reaches: Doubles  # The doubt is 1 when a level is this far beyond it.
    powers: Integers  # (term, condition)
    # (condition, sensor): the steepest that a sensor is taken to follow a condition, where training
    # was too steady to show that. It is 0 for all but temperatures.
    slopes: Doubles
    windows: Integers  # This single number counts the windows of training that did not overlap.

    @classmethod
    def of(cls, arrays: Arrays) -> "Conditions":
        """From the arrays of a profile, which need not have any conditions."""
        if "conditions/sensors" not in arrays:
            return NO_CONDITIONS
        return cls(*(arrays[f"conditions/{name}"] for name in cls._fields))

    def arrays(self) -> Arrays:
        fields = self._asdict() if len(self.sensors) else {}
        return {f"conditions/{name}": array for name, array in fields.items()}

    def terms(self, levels: Doubles) -> Doubles:
        """From (window, condition) to (window, term)."""
        middles = (self.lowest + self.highest) / 2
        highest_powers = self.powers.max(0)
        furthest = np.where(highest_powers > 1, FURTHEST_ON_CURVE, FURTHEST_ON_LINE)
        places = ((levels - middles) / self._half_widths()).clip(-furthest, furthest)
        # Legendre's polynomials stand in for plain powers, which are too alike to tell apart.
        curves = legvander(places, highest_powers.max())
        terms: Doubles = curves[:, np.arange(len(self.sensors)), self.powers].prod(2)
        return TERM_WEIGHT * terms

    def terms_of(self, sensors: Collection[int]) -> Integers:
        """The numbers of the terms in which any of those sensors has a part."""
        among = [sensor in sensors for sensor in self.sensors.tolist()]
        return np.flatnonzero(self.powers[:, among].any(1))

    def term_variances(self, level_variances: Doubles) -> Doubles:
        """About how much noise the terms get from this much in the conditions' levels."""
        mean_square_slopes = self.powers * (self.powers + 1) / 2
        of_places = level_variances / self._half_widths() ** 2
        variances: Doubles = TERM_WEIGHT**2 * mean_square_slopes @ of_places
        return variances

    def excursion(self, levels: Doubles, broken: Collection[int]) -> Excursion:
        """From the levels of all sensors in one window."""
        if not len(self.sensors):
            return NO_EXCURSION
        own = levels[self.sensors]
        beyond = np.maximum(own - self.highest, self.lowest - own)
        outside = (beyond > 0) & [sensor not in broken for sensor in self.sensors.tolist()]
        if not outside.any():
            return NO_EXCURSION
        # Normalized levels are 0 on average, so a sensor that follows lies between 0 and this.
        furthest = self.slopes[outside] * own[outside, None]
        carried = (levels * (furthest - levels) > 0).any(0)
        doubt = float((beyond / self.reaches)[outside].max() ** 2)
        return Excursion(doubt, frozenset(np.flatnonzero(carried).tolist()))

    def _half_widths(self) -> Doubles:
        """A condition that never varied has no terms, so any width will do for it."""
        return np.where(self.highest > self.lowest, (self.highest - self.lowest) / 2, 1)


NO_CONDITIONS = Conditions(
    sensors=np.zeros(0, int),
    lowest=np.zeros(0),
    highest=np.zeros(0),
    normal=np.zeros((2, 0)),
    rooms=np.zeros(0),
    reaches=np.zeros(0),
    powers=np.zeros((0, 0), int),
    slopes=np.zeros((0, 0)),
    windows=np.array(0),
)
