"""Tells a machine at rest from one that has come to a stop under load.

The *moving* sensors are those that moved in every window of training. When they are still, the
sensors vote by their levels: some are off, and some stand at working levels. No single sensor
decides, since one may be dead, and an accumulator may hold its pressure all night.
"""

import math
from typing import Literal

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats
from edge_monitor.config.bundle import Manifest
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.windows.measures import Measures
from edge_monitor.windows.normalizer import CLIP

Activity = Literal["running", "at_rest", "stalled"]

NEARLY_ALL = 0.75  # This is a share of the sensors.
ENOUGH_VOTERS = 3
CLEAR_MAJORITY = 2  # So many sensors must be off for each that works.
SLOW_HZ = 1.0  # Sensors this slow are mostly temperatures, which stay up at rest.
NEAR_ZERO = 1 / 8  # A sensor reads zero below this share of its mean plus its deviation.
SWITCHED_OFF = 0.5  # It is off below this share of its lowest level in training.
LOW_END = 0.25  # A level above this share of the range of training is a working one.
LEAST_WORKING = 0.75  # So is one above this share of the highest, if that range is narrow.
NEAR_HOME = 0.1  # A level is the one at which a cycle ends, if within this share of the range.
TAIL = 0.25  # This share of a sliding window shows whether the machine has stopped by its end.


class Rest:
    def __init__(self, manifest: Manifest, screen: Screen) -> None:
        limits = screen.limits
        profile = screen.profile
        self._inputs = inputs = manifest.inputs
        self._is_sliding = bool(manifest.machine.window.hop)
        self._measured = np.array([each.sensor not in manifest.machine.derived for each in inputs])
        self._idle_swings = limits.idle_swing
        self._moving = limits.idle_swing > 0
        self._voters = _voters(manifest, self._moving) & ~profile.constant
        self._half_of_points = np.array([each.points / 2 for each in inputs])
        # All is in normalized values. Levels count as distances from zero, whatever their sign.
        self._zeros = np.array([-each.mean / each.std for each in inputs])
        self._near_zero = NEAR_ZERO * (np.abs(self._zeros) + 1)
        trained = zip(self._trained_levels(profile), self._zeros, strict=True)
        sizes = [np.abs(levels - zero) for levels, zero in trained]
        lowest = np.array([size.min() for size in sizes])
        highest = np.array([size.max() for size in sizes])
        self._off_below = np.where(lowest > self._near_zero / 2, SWITCHED_OFF * lowest, 0)
        working = np.minimum(lowest + LOW_END * (highest - lowest), LEAST_WORKING * highest)
        self._working_above = np.maximum(working, self._near_zero)
        self._home = np.array([size[-1] for size in sizes])
        self._near_home = NEAR_HOME * (highest - lowest)

    def activity(self, screened: Screened) -> Activity:
        """What the machine does in one window. If that is in doubt, it is running."""
        measures = screened.measures
        # Zero can lie so far from a steady sensor's training that normalizing cuts it off.
        if max(measures.high.max(), -measures.low.min()) >= CLIP:
            measures = self._measure_again(screened, share=1)
        activity = self._vote(measures)
        # An unusual sliding window may only show the machine running down.
        if self._is_sliding and activity == "running" and screened.novelty > 1:
            return self._vote(self._measure_again(screened, TAIL))
        return activity

    def _vote(self, measures: Measures) -> Activity:
        present = measures.missing < self._half_of_points
        furthest = np.maximum(measures.high - self._zeros, self._zeros - measures.low)
        at_zero = present & self._measured & (furthest < self._near_zero)
        if at_zero.sum() > NEARLY_ALL * self._measured.sum():
            return "at_rest"
        moving = present & self._moving
        still = moving & (measures.swing < self._idle_swings)
        may_be_steady = self._is_sliding and not moving.any()
        if still.sum() <= NEARLY_ALL * moving.sum() and not may_be_steady:
            return "running"

        size = np.abs(measures.level - self._zeros)
        off = present & self._voters & (size < self._off_below)
        working = present & self._voters & (size > self._working_above)
        if self._is_sliding:
            # Such a machine may well run smoothly for a while, so it is for the model to judge.
            is_off = off.any() and off.sum() >= CLEAR_MAJORITY * working.sum()
            return "at_rest" if is_off else "running"
        if (moving & at_zero).any():
            # An unloaded machine waits where its cycle ends, perhaps with the pump still running.
            working &= np.abs(size - self._home) > self._near_home
        if off.sum() >= working.sum():
            return "at_rest"
        # Working values without a flicker come from a frozen gateway, whose sensors count as stuck.
        frozen = moving & (measures.low == measures.high) & ~at_zero
        return "running" if frozen.sum() > moving.sum() / 2 else "stalled"

    def _measure_again(self, screened: Screened, share: float) -> Measures:
        """Measures the last `share` of the window from its samples, with nothing cut off."""
        parts = []
        for each, stream in zip(self._inputs, screened.streams, strict=True):
            samples = stream.samples()
            last = samples[-math.ceil(share * len(samples)) :].astype(float)
            present = last[np.isfinite(last)]
            parts.append((present - each.mean) / each.std if len(present) else np.zeros(1))
        return screened.measures._replace(
            low=np.array([part.min() for part in parts]),
            high=np.array([part.max() for part in parts]),
            level=np.array([part.mean() for part in parts]),
            swing=np.array([part.std() for part in parts]),
        )

    def _trained_levels(self, profile: Profile) -> list[Floats] | list[Doubles]:
        """Each sensor's levels through a typical cycle, or in the sliding windows of training."""
        if self._is_sliding:
            return list(profile.normalized_levels(profile.training_levels).T)
        return profile.features.typicals


def _voters(manifest: Manifest, moving: Flags) -> Flags:
    """If few sensors of a sliding window move, the steady ones such as a speed vote too."""
    if not manifest.machine.window.hop or moving.sum() >= ENOUGH_VOTERS:
        return moving
    rates = np.array([manifest.machine.sensors[each.sensor].hz for each in manifest.inputs])
    voters: Flags = (rates > SLOW_HZ) | (rates >= rates[moving].min(initial=rates.max()))
    return voters
