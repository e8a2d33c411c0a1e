"""Prepares a window for a verdict: normalizes it, checks each sensor, and measures its novelty."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.conditions import NO_EXCURSION, Excursion
from edge_monitor.inference.profile import LeftOut, Profile, state_counts
from edge_monitor.inference.resolution import Resolution
from edge_monitor.inference.switches import Switches, declared_switches
from edge_monitor.protocol.messages import Evidence
from edge_monitor.windows.holes import Holes
from edge_monitor.windows.measures import Measures, measure
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.quality import Limits, SensorChecks, SensorProblems
from edge_monitor.windows.ring import Stream

LEAST_ODDNESS = 0.3  # A condition is odd by itself if it adds this much novelty.


@dataclass
class Screened:
    """A window with all that is known of it so far.

    The later steps change it in place. One that leaves out more sensors, or fewer, must then call
    `Screen.update_novelty`.
    """

    streams: Sequence[Stream]
    values: Floats  # They are normalized.
    measures: Measures
    profile: Profile  # It allows for the resolution of these samples.
    described: Doubles
    pull: Doubles
    problems: SensorProblems
    tripped: dict[int, Evidence]  # The keys are switches.
    excursion: Excursion = NO_EXCURSION
    was_paused: bool = False
    # The sensors that are sound, but show something that the model was not trained for.
    beyond_training: LeftOut = frozenset()
    # Above 1, the sensors in use are too few or unlike the training data.
    novelty: float = math.inf

    @property
    def broken(self) -> LeftOut:
        return frozenset(i for i, problem in self.problems.items() if not problem.mended)

    @property
    def left_out(self) -> LeftOut:
        return self.broken | self.beyond_training


class Screen:
    def __init__(self, bundle: Bundle) -> None:
        manifest = bundle.manifest
        self.inputs = manifest.inputs
        self._points = np.array([each.points for each in self.inputs])
        self.seconds = manifest.machine.window.seconds
        self._kinds = [manifest.machine.sensors[each.sensor].kind for each in self.inputs]
        self._pace = frozenset(i for i, kind in enumerate(self._kinds) if kind == "pace")
        self.profile = Profile(self.inputs, state_counts(manifest.machine), bundle.part("profile"))
        self.calibration = Calibration.of(bundle)
        self.switches = Switches(manifest, self.profile.constant)
        learnt: Any = bundle.part("limits")
        # Neither a switch nor a sensor that was constant in training is stuck at any value.
        never_stuck = self.profile.constant | declared_switches(manifest)
        for limit in ("flat", "flat_at_rest"):
            learnt[limit] = np.where(never_stuck, np.inf, learnt[limit])
        self.limits = Limits(**learnt)
        self._explaining = self.profile.conditions.sensors.tolist()
        if self._pace.intersection(self._explaining):
            self._explaining += [i for i, kind in enumerate(self._kinds) if kind == "duration"]
        moving = np.flatnonzero(self.limits.idle_swing > 0).tolist()
        self._working = frozenset(moving).difference(self._explaining)
        self._checks = SensorChecks(self.inputs, self.seconds, self.limits, Holes.of(bundle))
        self._resolution = Resolution(bundle, self.profile)

    def screen(self, windows: Sequence[Sequence[Stream]]) -> list[Screened]:
        samples = [[stream.samples() for stream in streams] for streams in windows]
        data = normalize(self.inputs, samples)
        tripped = [self.switches.take_out(values) for values in data.values]
        measures = measure(self.inputs, data, self.limits.rest, self.limits.delicate)
        described = self.profile.describe(data.values)
        pulls = self.profile.pull(described)
        results = []
        for row, streams in enumerate(windows):
            own = _less_stretching(measures.of_window(row), streams, self._points)
            profile, flat_factors = self._resolution.allow_for(samples[row], own)
            screened = Screened(
                streams=streams,
                values=data.values[row],
                measures=own,
                profile=profile,
                described=described[row],
                pull=pulls[row] if profile is self.profile else profile.pull(described[row]),
                problems=self._checks.check(streams, own, flat_factors),
                tripped=tripped[row],
            )
            screened.excursion = profile.conditions.excursion(own.level, screened.broken)
            if self.can_spare(screened.left_out):
                self.update_novelty(screened)
            results.append(screened)
        return results

    def can_spare(self, sensors: Sized) -> bool:
        """Whether a verdict can still be given without them."""
        return len(sensors) <= self.calibration.most_left_out

    def update_novelty(self, screened: Screened) -> None:
        screened.novelty = float(self.novelties(screened, [screened.left_out])[0])

    def novelties(self, screened: Screened, choices: Iterable[LeftOut]) -> Doubles:
        """For several choices of sensors to leave out."""
        doubt, carried = screened.excursion
        if carried:
            choices = [choice | carried for choice in choices]
        distances = screened.profile.distances(
            screened.described[None], choices, screened.pull[None]
        )
        # Noise alone adds about 1 to the distance for each feature.
        leeway = doubt * self.profile.features.count
        return distances[:, 0] / (self.calibration.usual + leeway)

    def oddest(self, screened: Screened, limit: int) -> list[int]:
        """Leaves out the sensor that explains the most, and so on until the rest are usual."""
        left_out = screened.left_out
        chosen: list[int] = []
        unnamed = self._pace | self._merely_explaining(screened)
        while len(chosen) < limit and len(left_out | unnamed) < len(self.inputs):
            others = [i for i in range(len(self.inputs)) if i not in left_out | unnamed]
            choices = [left_out | self.with_pace(i) for i in others]
            novelties = self.novelties(screened, choices)
            chosen.append(others[novelties.argmin()])
            left_out = choices[novelties.argmin()]
            if novelties.min() <= 1:
                break
        return chosen

    def _merely_explaining(self, screened: Screened) -> LeftOut:
        """The conditions and durations that are usual as long as the work is not looked at.

        A leak looks much like warmer oil, so the window would be more usual without the oil's
        temperature. That is no reason to name it.
        """
        if not self._explaining:
            return frozenset()
        unseen = screened.left_out | self._working
        choices = [unseen, *(unseen | self.with_pace(i) for i in self._explaining)]
        whole, *without = self.novelties(screened, choices)
        pairs = zip(self._explaining, without, strict=True)
        return frozenset(sensor for sensor, rest in pairs if whole - rest < LEAST_ODDNESS)

    def with_pace(self, sensor: int) -> LeftOut:
        """A phase's duration is part of the pace, so it can be left out only together with that."""
        return (self._pace if self._kinds[sensor] == "duration" else frozenset()) | {sensor}

    def reading(self, sensor: int, level: float) -> float:
        """From a level as the profile gives it, to the sensor's own unit."""
        scaling = self.inputs[sensor]
        normalized = self.profile.normalized_levels(np.full(len(self.inputs), level))[sensor]
        return float(normalized) * scaling.std + scaling.mean

    def names(self, sensors: Iterable[int]) -> list[str]:
        return [self.inputs[sensor].sensor for sensor in sensors]

    def reasons(self, problems: SensorProblems) -> list[str]:
        """A line for each kind of problem, with the sensors that have it."""
        by_detail = defaultdict(list)
        for sensor, problem in sorted(problems.items()):
            by_detail[problem.detail].append(sensor)
        return [f"{', '.join(self.names(some))}: {detail}" for detail, some in by_detail.items()]


def _less_stretching(measures: Measures, streams: Sequence[Stream], points: Integers) -> Measures:
    """A phase that was stretched into the common shape is flat through no fault of the sensor."""
    shares = [stream.stretched for stream in streams]
    if not any(shares):
        return measures
    repeats = np.where(measures.low < measures.high, points * shares, 0)
    return measures._replace(
        flat=measures.flat - repeats, flat_at_rest=measures.flat_at_rest - repeats
    )
