"""Decides whether an unusual window is the fault of a sensor, or news about the machine.

Leaving out enough sensors makes any window usual, so that alone proves nothing. A sensor is blamed
only where that is the likelier story:

- it is the only odd one, and the others contradict it; or
- a wrong scale or a swap of two cables accounts for it exactly; or
- its reading is absurd.

Several sensors that leave their range together, or one that the others cannot vouch for, are news.
"""

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.inference.profile import LeftOut
from edge_monitor.inference.ranges import Ranges
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.quality import SensorProblem, SensorProblems, is_clipped

INCONSISTENT = SensorProblem("inconsistent", "at odds with the other sensors")
MAX_REMAINING = 0.5  # Leaving out the sensors to blame must bring the distance down to this share.
# The others vouch for a sensor if they imply its level to within this share of its deviation.
MAX_UNCERTAINTY = 0.5
LEAST_SCALE_ERROR = 0.15
OTHER_UNIT = 5  # No change of the machine makes a steady reading this many times what it was.
MAX_SCALE = 1e9


class Blame:
    def __init__(self, screen: Screen, ranges: Ranges) -> None:
        self._screen = screen
        self._ranges = ranges

    def assign(self, window: Screened) -> None:
        """Changes the window's problems, its unfamiliar sensors and its novelty."""
        out_of_range = [i for i, each in window.problems.items() if each.reason == "out_of_range"]
        odd = self._odd_sensors(window)
        suspects = [*out_of_range, *odd]
        if not suspects:
            return
        left_out = window.left_out | set(odd)
        # An explanation is tested by whether it makes the window usual, so the rest must be usual.
        rest_is_usual = bool(odd) or window.novelty <= 1
        explained = self._explain(window, left_out, suspects) if rest_is_usual else {}
        absurd = [sensor for sensor in suspects if is_clipped(sensor, window.measures)]
        unexplained = [each for each in suspects if each not in explained and each not in absurd]

        blamed = absurd
        news = unexplained
        if len(unexplained) == 1 and self._is_contradicted(window, left_out, unexplained[0]):
            blamed = absurd + unexplained
            news = []
        # A sensor that is out of range has that as its problem already.
        window.problems |= {sensor: INCONSISTENT for sensor in blamed if sensor in odd}
        window.problems |= explained
        for sensor in set(news) & set(out_of_range):
            del window.problems[sensor]
        if len(news) == 1:
            window.unfamiliar |= set(news)  # The others can still give a verdict without it.
        self._screen.update_novelty(window)

    def _explain(self, window: Screened, left_out: LeftOut, suspects: list[int]) -> SensorProblems:
        explained: SensorProblems = {}
        for sensor in suspects:
            if sensor not in explained:
                swapped = self._swap(window, left_out, sensor)
                explained |= swapped or self._scale(window, left_out, sensor)
        return explained

    def _odd_sensors(self, window: Screened) -> list[int]:
        """The few without which an unusual window is usual, and far nearer to training."""
        if window.novelty <= 1:
            return []
        room = self._screen.calibration.most_left_out - len(window.left_out)
        odd = self._screen.oddest(window, room)
        (remaining,) = self._screen.novelties(window, [window.left_out | set(odd)])
        return odd if remaining <= min(1, MAX_REMAINING * window.novelty) else []

    def _is_contradicted(self, window: Screened, left_out: LeftOut, sensor: int) -> bool:
        """Only a level beyond the range of training can be news. The others may bear it out."""
        level = window.profile.levels(window.described)[sensor]
        if not self._ranges.is_beyond(sensor, level, above=level > 0):
            return True
        expected, uncertainty = window.profile.expected_level(window.described, left_out, sensor)
        followed = self._ranges.is_beyond(sensor, expected, above=level > 0)
        return uncertainty < MAX_UNCERTAINTY and not followed

    def _swap(self, window: Screened, left_out: LeftOut, sensor: int) -> SensorProblems:
        streams = [stream.samples() for stream in window.streams]
        for other in range(len(streams)):
            if other == sensor or len(streams[other]) != len(streams[sensor]):
                continue
            trial = streams.copy()
            trial[sensor], trial[other] = streams[other], streams[sensor]
            if self._is_usual(window, trial, left_out - {sensor, other}):
                name, other_name = self._screen.names([sensor, other])
                return {
                    sensor: SensorProblem("swapped", f"swapped with {other_name}"),
                    other: SensorProblem("swapped", f"swapped with {name}"),
                }
        return {}

    def _scale(self, window: Screened, left_out: LeftOut, sensor: int) -> SensorProblems:
        streams = [stream.samples() for stream in window.streams]
        level, uncertainty = window.profile.expected_level(window.described, left_out, sensor)
        expected = self._screen.reading(sensor, level)
        factor = float(np.nanmean(streams[sensor], dtype=float)) / (expected or np.inf)
        if not 1 / MAX_SCALE < factor < MAX_SCALE or abs(factor - 1) < LEAST_SCALE_ERROR:
            return {}
        # Some factor fits any level of a steady sensor, such as that of oil which has overheated.
        is_steady = not self._screen.limits.idle_swing[sensor]
        if is_steady and uncertainty >= MAX_UNCERTAINTY and 1 / OTHER_UNIT < factor < OTHER_UNIT:
            return {}
        streams[sensor] = streams[sensor] / np.float32(factor)
        if not self._is_usual(window, streams, left_out - {sensor}):
            return {}
        detail = f"wrong scale, reads {factor:.3g} times what the others imply"
        return {sensor: SensorProblem("wrong_scale", detail)}

    def _is_usual(self, window: Screened, streams: list[Floats], left_out: LeftOut) -> bool:
        described = window.profile.describe(normalize(self._screen.inputs, [streams]).values)
        return bool(window.profile.distance(described, left_out) <= self._screen.calibration.usual)
