"""Checks each sensor by itself against what training saw."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats
from edge_monitor.config.bundle import Input
from edge_monitor.protocol.messages import Condition
from edge_monitor.windows.holes import Holes
from edge_monitor.windows.measures import Measures
from edge_monitor.windows.normalizer import CLIP
from edge_monitor.windows.ring import Stream

ABSURD = 1e15  # No sensor reads this much in any unit. Historians write such values for none.
# A sensor is too slow, and not broken off, if it has under this share of its samples and yet has
# some in each of so many parts of the window.
SLOW_SHARE = 0.7
SLOW_PARTS = 6

Reason = Literal[
    "gap", "skewed", "out_of_range", "wrong_scale", "swapped", "inconsistent",
    "missing", "stuck", "wrong_rate",
]  # fmt: skip


class SensorProblem(NamedTuple):
    reason: Reason
    detail: str

    @property
    def mended(self) -> bool:
        """If not, the sensor is left out of the verdict."""
        return self.reason in ("gap", "skewed")

    @property
    def condition(self) -> Condition:
        if self.reason in ("missing", "stuck", "wrong_rate"):
            return "failure"
        return "maintenance_required" if self.mended else "out_of_specification"


NO_DATA = SensorProblem("missing", "no data")
FROZEN = SensorProblem("stuck", "stuck at one value")
PARTLY_FROZEN = SensorProblem("stuck", "stuck for part of the window")
OVERLAPPING = SensorProblem(
    "wrong_rate", "wrong rate, its blocks overlap; give their `hz`, or finer timestamps"
)
SensorProblems = dict[int, SensorProblem]  # The keys are sensors, numbered as the inputs are.


class Limits(NamedTuple):
    """Per input, in normalized values and points. Bundles store them by these names.

    `rest` and `flat_at_rest` are about a sensor's commonest value, and only `idle_swing` is about
    the machine's rest.
    """

    low: Doubles
    high: Doubles
    rest: Floats  # At its commonest value, such as zero flow, a sensor may stay flat for longer.
    flat: Doubles  # This is the longest run of equal values elsewhere.
    flat_at_rest: Doubles
    idle_swing: Doubles  # It varies less than this only at rest. 0 means that it cannot tell.
    delicate: Flags  # At these points the signal is too sharp for a straight line to stand in.


class SensorChecks:
    def __init__(
        self, inputs: Sequence[Input], seconds: float, limits: Limits, holes: Holes
    ) -> None:
        self._inputs = inputs
        self._points = np.array([each.points for each in inputs])
        self._holes = holes
        self._seconds = seconds
        self._limits = limits
        # A model may have no limits short of the clipping, and must still notice an absurd value.
        self._low = np.maximum(limits.low, 1 - CLIP)
        self._high = np.minimum(limits.high, CLIP - 1)

    def check(
        self, streams: Sequence[Stream], measures: Measures, flat_factors: Doubles
    ) -> SensorProblems:
        """One window's problems. `flat_factors` multiply the limits on flat runs."""
        limits = self._limits
        extreme = (measures.low < self._low) | (measures.high > self._high)
        flat = (measures.flat > flat_factors * limits.flat) | (
            measures.flat_at_rest > flat_factors * limits.flat_at_rest
        )
        overlapping = [stream.overlapping for stream in streams]
        doubtful = np.flatnonzero(extreme | flat | overlapping | (measures.missing > 0)).tolist()
        if not doubtful:
            return {}
        too_large = self._holes.are_too_large(measures, self._points)
        hide_a_corner = self._holes.hide_a_corner(measures)
        ordinary = self._holes.are_ordinary(measures)
        problems = {}
        for sensor in doubtful:
            samples = streams[sensor].samples()
            if overlapping[sensor]:
                problems[sensor] = OVERLAPPING
            elif too_large[sensor]:
                problems[sensor] = self._lack(sensor, measures, samples)
            elif extreme[sensor] and (problem := self._out_of_range(sensor, measures, samples)):
                problems[sensor] = problem
            elif flat[sensor] and not _only_clipped(sensor, measures, samples):
                problems[sensor] = (
                    PARTLY_FROZEN if measures.low[sensor] < measures.high[sensor] else FROZEN
                )
            elif hide_a_corner[sensor]:
                cause = "where the signal changes too fast to bridge"
                problems[sensor] = SensorProblem(
                    "missing", f"{self._amount(sensor, measures)}, {cause}"
                )
            elif not ordinary[sensor]:
                problems[sensor] = SensorProblem(
                    "gap", f"{self._amount(sensor, measures)}, bridged"
                )
        return problems

    def _out_of_range(
        self, sensor: int, measures: Measures, samples: Floats
    ) -> SensorProblem | None:
        present = samples[np.isfinite(samples)]
        if measures.high[sensor] > self._limits.high[sensor] or present.max() >= ABSURD:
            reading = present.max()
        elif measures.low[sensor] < self._limits.low[sensor] or present.min() <= -ABSURD:
            reading = present.min()
        else:
            return None
        return SensorProblem("out_of_range", f"out of range, reads {reading:.4g}")

    def _lack(self, sensor: int, measures: Measures, samples: Floats) -> SensorProblem:
        present = np.isfinite(samples)
        if not present.any():
            return NO_DATA
        throughout = all(part.any() for part in np.array_split(present, SLOW_PARTS))
        if throughout and present.mean() < SLOW_SHARE:
            rate = present.sum() / self._seconds
            return SensorProblem("wrong_rate", f"wrong rate, {rate:.3g} samples a second")
        return SensorProblem("missing", f"{self._amount(sensor, measures)}, too much to bridge")

    def _amount(self, sensor: int, measures: Measures) -> str:
        missing = measures.missing[sensor] / self._inputs[sensor].points * self._seconds
        return f"{missing:.3g} s of {self._seconds:g} s missing"


def is_clipped(sensor: int, measures: Measures) -> bool:
    """The sensor is so far from training that normalizing has cut its values off."""
    return bool(max(measures.high[sensor], -measures.low[sensor]) >= CLIP)


def _only_clipped(sensor: int, measures: Measures, samples: Floats) -> bool:
    """A clipped sensor is flat once it is normalized, although it still moves."""
    return is_clipped(sensor, measures) and bool(np.nanmin(samples) < np.nanmax(samples))
