"""Decides what of a window can be trusted, before any verdict is drawn from it.

Each sensor is first checked alone, and any skew between them is corrected. If they are still unlike
the training data, a few may be at odds with all the others.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.profile import LeftOut, Profile
from edge_monitor.windows.normalizer import normalize, offsets
from edge_monitor.windows.quality import Limits, SensorProblem, SensorProblems, check_sensors
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.skew import Skews, suspect_skews
from edge_monitor.windows.template import load_template

SHIFTS = [step / 1200 for step in range(-20, 21) if step]  # of a cycle
WORTH_MOVING = 0.8  # of the misfit; some shift or other always helps a little
ODD_SENSOR = 4  # times its expected share of the distance
NAMED_SKEW = 1 / 1000  # of a cycle; less is no more than sensors ticking out of step


@dataclass
class Screened:
    streams: Sequence[Stream]
    values: Floats
    described: Doubles
    pull: Doubles
    problems: SensorProblems
    idle: bool
    novelty: float = math.inf  # above 1, the sensors in use are too few or unlike the training data

    @property
    def left_out(self) -> LeftOut:
        return frozenset(i for i, problem in self.problems.items() if not problem.mended)

    def become(self, other: "Screened") -> None:
        """Take on all that follows from other streams, but keep these, with their margins."""
        self.values, self.described, self.problems = other.values, other.described, other.problems
        self.pull, self.idle, self.novelty = other.pull, other.idle, other.novelty


class Screen:
    def __init__(self, bundle: Bundle, profile: Profile, calibration: Calibration) -> None:
        self._inputs, self._profile = bundle.manifest.inputs, profile
        self._seconds = bundle.manifest.machine.window.seconds
        self._limits = Limits(**bundle.part("limits"))
        self._usual, self._most_left_out = float(calibration.usual), int(calibration.most_left_out)
        self._rates = [bundle.manifest.machine.sensors[each.sensor].hz for each in self._inputs]
        self._template = load_template(bundle)
        timed = self._template.sensors.tolist() if self._template else []
        cornered = np.logical_or.reduceat(self._limits.delicate, offsets(self._inputs)[:-1])
        self._untimed = [i for i in np.flatnonzero(cornered).tolist() if i not in timed]

    def screen(self, windows: Sequence[Sequence[Stream]]) -> list[Screened]:
        data = normalize(self._inputs, [[s.samples() for s in streams] for streams in windows])
        problems, idle = check_sensors(self._inputs, self._seconds, self._limits, data, windows)
        described = self._profile.describe(data.values)
        pulls = self._profile.pull(described)
        rows = zip(windows, data.values, described, pulls, problems, idle.tolist(), strict=True)
        screened = list(itertools.starmap(Screened, rows))
        for window in screened:
            if len(window.left_out) <= self._most_left_out:
                window.novelty = float(self.novelties(window, [window.left_out])[0])
        return screened

    def novelties(self, window: Screened, choices: list[LeftOut]) -> Doubles:
        """For several choices of sensors to leave out."""
        distances = self._profile.distances(window.described[None], choices, window.pull[None])
        return distances[:, 0] / self._usual

    def find_culprits(self, window: Screened) -> None:
        """Leave out the sensors that are at odds with the rest, and say what may ail them."""
        if window.novelty > 1:
            self._blame(window)
        if window.novelty <= 1:
            for sensor in list(window.problems):
                if window.problems[sensor].reason in ("out_of_range", "inconsistent"):
                    window.problems |= self._swap(window, sensor) or self._scale(window, sensor)

    def _novelty(self, windows: list[list[Floats]], left_out: LeftOut) -> Doubles:
        described = self._profile.describe(normalize(self._inputs, windows).values)
        return self._profile.distance(described, left_out) / self._usual

    def correct_skew(self, window: Screened) -> None:
        if not self._template:
            return
        timed = suspect_skews(self._template, self._rates, window.streams, window.left_out)
        troubled = set(window.problems)
        skews = self._try_skews(window, {}, timed)
        skews = self._try_skews(window, skews, self._suspect_untimed(window))
        for sensor, skew in skews.items():
            # A late sensor's last samples have yet to come. That gap is only a sign of the skew.
            problem = window.problems.get(sensor)
            if abs(skew) >= NAMED_SKEW and (
                not problem or (problem.reason == "gap" and sensor not in troubled)
            ):
                detail = f"{abs(skew) * self._seconds:.1g} s {'late' if skew > 0 else 'early'}"
                window.problems[sensor] = SensorProblem("skewed", f"{detail}, corrected")
        window.streams = _moved(window.streams, skews)

    def _try_skews(self, window: Screened, skews: Skews, suspicions: list[Skews]) -> Skews:
        """Add the corrections that bring the window nearer to the profile, the best first."""
        while suspicions:
            trials = self.screen([_moved(window.streams, skews | each) for each in suspicions])
            misfits = [self._misfit(trial) for trial in trials]
            if min(misfits) > WORTH_MOVING * self._misfit(window):
                break
            best = misfits.index(min(misfits))
            window.become(trials[best])
            skews = skews | suspicions[best]
            suspicions = [each for each in suspicions if each.keys() != suspicions[best].keys()]
        return skews

    def _misfit(self, window: Screened) -> float:
        """The distance, with a charge for each sensor left out, since that always shortens it."""
        unused = sum(len(self._profile.features.columns[i]) for i in window.left_out)
        return window.novelty * self._usual + ODD_SENSOR * unused

    def _suspect_untimed(self, window: Screened) -> list[Skews]:
        """Every shift of each sensor that has sharp corners and fits badly with the others.

        A pulse shorter than the model's points gives no edge to time, yet its averages change.
        """
        streams, left_out = window.streams, window.left_out
        sensors = [i for i in self._untimed if streams[i].margin > 1 and i not in left_out]
        choices = [left_out, *(left_out | {i} for i in sensors)]
        whole, *without = self.novelties(window, choices) * self._usual
        columns = self._profile.features.columns
        pairs = zip(sensors, without, strict=True)
        odd = [i for i, rest in pairs if whole - rest > ODD_SENSOR * len(columns[i])]
        return [{sensor: shift} for sensor in odd for shift in SHIFTS]

    def _blame(self, window: Screened) -> None:
        """Leave out the likeliest sensor, one at a time, until the rest agree."""
        left_out = window.left_out
        while len(left_out) < self._most_left_out:
            choices = [left_out | {i} for i in range(len(self._inputs)) if i not in left_out]
            novelties = self.novelties(window, choices)
            left_out = choices[novelties.argmin()]
            if novelties.min() <= 1:
                odd = SensorProblem("inconsistent", "at odds with the other sensors")
                window.problems |= dict.fromkeys(left_out - window.left_out, odd)
                window.novelty = novelties.min()
                return

    def _swap(self, window: Screened, sensor: int) -> SensorProblems:
        streams, inputs = [stream.samples() for stream in window.streams], self._inputs
        for other in range(len(inputs)):
            if other != sensor and len(streams[other]) == len(streams[sensor]):
                trial = streams.copy()
                trial[sensor], trial[other] = streams[other], streams[sensor]
                if self._novelty([trial], window.left_out - {sensor, other}) <= 1:
                    return {
                        a: SensorProblem("swapped", f"swapped with {inputs[b].sensor}")
                        for a, b in ((sensor, other), (other, sensor))
                    }
        return {}

    def _scale(self, window: Screened, sensor: int) -> SensorProblems:
        streams, each = [stream.samples() for stream in window.streams], self._inputs[sensor]
        level = self._profile.expected_level(window.described, window.left_out, sensor)
        factor = float(np.nanmean(streams[sensor], dtype=float)) / (
            level * each.std + each.mean or np.inf
        )
        if 1e-9 < factor < 0.85 or 1.15 < factor < 1e9:
            streams[sensor] = streams[sensor] / np.float32(factor)
            if self._novelty([streams], window.left_out - {sensor}) <= 1:
                detail = f"wrong scale, reads {factor:.3g} times what the others imply"
                return {sensor: SensorProblem("wrong_scale", detail)}
        return {}


def _moved(streams: Sequence[Stream], skews: Skews) -> list[Stream]:
    return [Stream(s.samples(skews.get(i, 0)), 0, s.overlapping) for i, s in enumerate(streams)]
