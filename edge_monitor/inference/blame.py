"""Decides whether an unusual window is the fault of a sensor, or news about the machine.

Leaving out enough sensors makes any window usual, so that alone proves nothing. A sensor is blamed
only where that is the likelier story:

- it is clearly the odd one out, and the others contradict it; or
- a wrong scale or a swap of two cables accounts for it exactly; or
- its reading is absurd.

Several sensors that leave their range together, or one that the others cannot vouch for, are news.
"""

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.config.machine import DERIVED, Machine
from edge_monitor.inference.profile import LeftOut
from edge_monitor.inference.ranges import Ranges
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.quality import SensorProblem, SensorProblems, is_clipped

INCONSISTENT = SensorProblem("inconsistent", "at odds with the other sensors")
MAX_REMAINING = 0.5  # Leaving out the sensors to blame must bring the distance down to this share.
NEARLY_AS_GOOD = 1.5  # Another sensor is as likely if it leaves this many times as much.
# The others vouch for a sensor if they imply its level to within this share of its deviation.
MAX_UNCERTAINTY = 0.5
LEAST_SCALE_ERROR = 0.15
OTHER_UNIT = 5  # No change of the machine makes a steady reading this many times what it was.
MAX_SCALE = 1e9


class Blame:
    def __init__(self, screen: Screen, ranges: Ranges, machine: Machine) -> None:
        kinds = [machine.sensors[each.sensor].kind for each in screen.inputs]
        # No instrument measures these, so whatever they show is true of the machine.
        self._blameless = {
            number for number, kind in enumerate(kinds) if kind in (*DERIVED, "step")
        }
        self._screen = screen
        self._ranges = ranges

    def assign(self, screened: Screened) -> None:
        """Changes the window's problems, its sensors beyond training and its novelty."""
        if cleared := self._blameless & _out_of_range(screened):
            screened.problems = {i: p for i, p in screened.problems.items() if i not in cleared}
            self._screen.update_novelty(screened)
        out_of_range = sorted(_out_of_range(screened))
        odd = self._odd_sensors(screened)
        if self._blameless.intersection(odd):
            odd = []
        suspects = [*out_of_range, *odd]
        if not suspects:
            return
        left_out = screened.left_out | set(odd)
        # An explanation is tested by whether it makes the window usual, so the rest must be usual.
        rest_is_usual = bool(odd) or screened.novelty <= 1
        explained = self._explain(screened, left_out, suspects) if rest_is_usual else {}
        absurd = [sensor for sensor in suspects if is_clipped(sensor, screened.measures)]
        unexplained = [each for each in suspects if each not in explained and each not in absurd]

        blamed = absurd
        news = unexplained
        if len(unexplained) == 1 and self._is_contradicted(screened, left_out, unexplained[0]):
            blamed = absurd + unexplained
            news = []
        # A sensor that is out of range has that as its problem already.
        screened.problems |= {sensor: INCONSISTENT for sensor in blamed if sensor in odd}
        screened.problems |= explained
        for sensor in set(news) & set(out_of_range):
            del screened.problems[sensor]
        if len(news) == 1:
            screened.beyond_training |= set(news)  # The others can still give a verdict without it.
        self._screen.update_novelty(screened)

    def _explain(
        self, screened: Screened, left_out: LeftOut, suspects: list[int]
    ) -> SensorProblems:
        explained: SensorProblems = {}
        for sensor in suspects:
            if sensor not in explained:
                swapped = self._swap(screened, left_out, sensor)
                explained |= swapped or self._scale(screened, left_out, sensor)
        return explained

    def _odd_sensors(self, screened: Screened) -> list[int]:
        """The few without which an unusual window is usual, and far nearer to training."""
        if screened.novelty <= 1:
            return []
        room = self._screen.calibration.most_left_out - len(screened.left_out)
        odd = self._screen.oddest(screened, room)
        (remaining,) = self._screen.novelties(screened, [screened.left_out | set(odd)])
        if remaining > min(1, MAX_REMAINING * screened.novelty):
            return []
        # Two sensors that vouch only for each other leave it open which of them is wrong.
        others = set(range(len(self._screen.inputs))) - screened.left_out - set(odd)
        rivals = self._screen.novelties(screened, [screened.left_out | {i} for i in others])
        return [] if (rivals <= min(1, NEARLY_AS_GOOD * remaining)).any() else odd

    def _is_contradicted(self, screened: Screened, left_out: LeftOut, sensor: int) -> bool:
        """Only a level beyond the range of training can be news. The others may bear it out."""
        level = screened.profile.levels(screened.described)[sensor]
        if not self._ranges.is_beyond(sensor, level, above=level > 0):
            return True
        expected, uncertainty = screened.profile.expected_level(
            screened.described, left_out, sensor
        )
        followed = self._ranges.is_beyond(sensor, expected, above=level > 0)
        return uncertainty < MAX_UNCERTAINTY and not followed

    def _swap(self, screened: Screened, left_out: LeftOut, sensor: int) -> SensorProblems:
        streams = [stream.samples() for stream in screened.streams]
        for other in range(len(streams)):
            if other == sensor or len(streams[other]) != len(streams[sensor]):
                continue
            trial = streams.copy()
            trial[sensor], trial[other] = streams[other], streams[sensor]
            if self._is_usual(screened, trial, left_out - {sensor, other}):
                name, other_name = self._screen.names([sensor, other])
                return {
                    sensor: SensorProblem("swapped", f"swapped with {other_name}"),
                    other: SensorProblem("swapped", f"swapped with {name}"),
                }
        return {}

    def _scale(self, screened: Screened, left_out: LeftOut, sensor: int) -> SensorProblems:
        streams = [stream.samples() for stream in screened.streams]
        level, uncertainty = screened.profile.expected_level(screened.described, left_out, sensor)
        expected = self._screen.reading(sensor, level)
        factor = float(np.nanmean(streams[sensor], dtype=float)) / (expected or np.inf)
        if not 1 / MAX_SCALE < factor < MAX_SCALE or abs(factor - 1) < LEAST_SCALE_ERROR:
            return {}
        # Some factor fits any level of a steady sensor, such as that of oil which has overheated.
        is_steady = not self._screen.limits.idle_swing[sensor]
        if is_steady and uncertainty >= MAX_UNCERTAINTY and 1 / OTHER_UNIT < factor < OTHER_UNIT:
            return {}
        streams[sensor] = streams[sensor] / np.float32(factor)
        if not self._is_usual(screened, streams, left_out - {sensor}):
            return {}
        detail = f"wrong scale, reads {factor:.3g} times what the others imply"
        return {sensor: SensorProblem("wrong_scale", detail)}

    def _is_usual(self, screened: Screened, streams: list[Floats], left_out: LeftOut) -> bool:
        described = screened.profile.describe(normalize(self._screen.inputs, [streams]).values)
        return bool(
            screened.profile.distance(described, left_out) <= self._screen.calibration.usual
        )


def _out_of_range(screened: Screened) -> set[int]:
    return {i for i, problem in screened.problems.items() if problem.reason == "out_of_range"}
