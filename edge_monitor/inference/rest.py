"""Tells a machine at rest from one that has come to a stop under load.

The witnesses are the sensors that moved in every window of training. When they are still, their
levels decide: a jammed valve leaves pressure and power at working levels.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from edge_monitor.config.bundle import Input
from edge_monitor.inference.profile import Profile
from edge_monitor.windows.measures import Measures
from edge_monitor.windows.quality import Limits

# `frozen` means working values without a flicker, so it is the gateway that has stopped.
Activity = Literal["moving", "at_rest", "stalled", "frozen"]

NEARLY_ALL = 0.75  # This is a share of the sensors.
NEAR_ZERO = 1 / 8  # A sensor reads zero below this share of its mean plus its deviation.
SWITCHED_OFF = 0.5  # The drive is off below this share of the lowest level in a cycle.
LOW_END = 0.25  # A level above this share of the cycle's range is a working one.
LEAST_WORKING = 0.75  # So is one above this share of the highest, if that range is narrow.
NEAR_HOME = 0.1  # A level is the one at which a cycle ends, if within this share of the range.


class Rest:
    def __init__(self, inputs: Sequence[Input], limits: Limits, profile: Profile) -> None:
        self._idle_swings = limits.idle_swing
        self._witnesses = limits.idle_swing > 0
        self._half_of_points = np.array([each.points / 2 for each in inputs])
        self._zeros = np.array([-each.mean / each.std for each in inputs])  # They are normalized.
        self._near_zero = NEAR_ZERO * (np.abs(self._zeros) + 1)
        # Levels are compared as distances from zero, so that their sign does not matter.
        typicals = profile.features.typicals
        sizes = [
            np.abs(typical - zero) for typical, zero in zip(typicals, self._zeros, strict=True)
        ]
        lowest = np.array([size.min() for size in sizes])
        highest = np.array([size.max() for size in sizes])
        self._off_below = np.where(lowest > self._near_zero, SWITCHED_OFF * lowest, 0)
        working = np.minimum(lowest + LOW_END * (highest - lowest), LEAST_WORKING * highest)
        self._working_above = np.maximum(working, self._near_zero)
        self._home = np.array([size[-1] for size in sizes])
        self._near_home = NEAR_HOME * (highest - lowest)

    def activity(self, seen: Measures) -> Activity:
        """Of one window."""
        present = seen.missing < self._half_of_points
        furthest = np.maximum(seen.high - self._zeros, self._zeros - seen.low)
        at_zero = present & (furthest < self._near_zero)
        if np.count_nonzero(at_zero) > NEARLY_ALL * len(at_zero):
            return "at_rest"
        witnesses = present & self._witnesses
        count = np.count_nonzero(witnesses)
        if np.count_nonzero(witnesses & (seen.swing < self._idle_swings)) <= NEARLY_ALL * count:
            return "moving"
        if np.count_nonzero(witnesses & (seen.low == seen.high) & ~at_zero) > count / 2:
            return "frozen"

        size = np.abs(seen.level - self._zeros)
        if (witnesses & (size < self._off_below)).any():
            return "at_rest"  # The drive is off, although an accumulator may hold its pressure.
        working = witnesses & (size > self._working_above)
        if (witnesses & at_zero).any():
            # An unloaded machine waits where its cycle ends, perhaps with the pump still running.
            working &= np.abs(size - self._home) > self._near_home
        return "stalled" if working.any() else "at_rest"
