"""Which holes in a sensor's samples are ordinary, which can be bridged, and which are too much.

Training and the daemon both go by this one rule.
"""

from typing import NamedTuple, Self

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.windows.measures import Measures

# This much is bridged whatever training saw: 6 s and 2 s of a 60 s cycle, and always one point.
MAX_MISSING = 0.1
LONGEST_GAP = 1 / 30
BRIDGED_OVER_ORDINARY = 2  # So are holes of up to this many times the ordinary ones.


class Holes(NamedTuple):
    """Per input, the points that an ordinary window may lack. Bundles store them by these names.

    The methods take the measures of one window or of many, and answer for each input.
    """

    missing: Doubles
    longest_gap: Doubles
    delicate_missing: Doubles

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        """A bundle need not have them. No hole is then ordinary."""
        learnt = bundle.part("holes")
        none = np.zeros(len(bundle.manifest.inputs))
        return cls(*(learnt.get(name, none) for name in cls._fields))

    def are_ordinary(self, measures: Measures) -> Flags:
        return (
            (measures.missing <= self.missing)
            & (measures.longest_gap <= self.longest_gap)
            & (measures.delicate_missing <= self.delicate_missing)
        )

    def are_too_large(self, measures: Measures, points: Integers) -> Flags:
        most = np.maximum(MAX_MISSING * points, BRIDGED_OVER_ORDINARY * self.missing)
        longest = np.maximum(LONGEST_GAP * points, BRIDGED_OVER_ORDINARY * self.longest_gap)
        too_many = (measures.missing > most) | (measures.longest_gap > longest)
        too_large: Flags = (measures.missing == points) | ((measures.missing > 1) & too_many)
        return too_large

    def hide_a_corner(self, measures: Measures) -> Flags:
        return measures.delicate_missing > BRIDGED_OVER_ORDINARY * self.delicate_missing
