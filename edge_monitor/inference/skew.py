"""Moves the sensors that disagree about a cycle's start, where that makes the cycle more usual."""

from collections.abc import Sequence

import numpy as np

from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.windows.quality import SensorProblem
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.template import Template, outline_mismatch, running_sums

# These are shares of a cycle.
LEAST_SKEW = 1 / 1700  # That is 0.035 s of a minute.
NAMED_SKEW = 1 / 1000  # Less than this is only sensors that tick out of step.
SHIFTS = [step / 1200 for step in range(-20, 21) if step]

WORTH_MOVING = 0.8  # The misfit must fall to this share, since some shift always helps a little.
ODD_SENSOR = 4  # A sensor fits badly with this many times its expected share of the distance.

Skews = dict[int, float]  # Each sensor is late by this share of a cycle.


class SkewCorrector:
    def __init__(self, bundle: Bundle, template: Template | None, screen: Screen) -> None:
        self._template = template
        self._screen = screen
        sensors = bundle.manifest.machine.sensors
        self._native_rates = [sensors[each.sensor].hz for each in screen.inputs]
        features = screen.profile.features
        self._sizes = [len(columns) for columns in features.columns]
        cornered = np.logical_or.reduceat(screen.limits.delicate, features.bounds[:-1])
        timed = template.sensors.tolist() if template else []
        self._untimed = [i for i in np.flatnonzero(cornered).tolist() if i not in timed]

    def correct(self, original: Screened) -> Screened:
        streams = original.streams
        screened, skews = self._try(streams, original, {}, self._suspect_timed(original))
        screened, skews = self._try(
            streams, screened, skews, self._suspect_untimed(streams, screened)
        )
        for sensor, skew in skews.items():
            problem = screened.problems.get(sensor)
            # A late sensor's last samples have yet to come. That gap is only a sign of the skew.
            only_late = problem and problem.reason == "gap" and sensor not in original.problems
            if abs(skew) >= NAMED_SKEW and (not problem or only_late):
                way = "late" if skew > 0 else "early"
                detail = f"{abs(skew) * self._screen.seconds:.1g} s {way}, corrected"
                screened.problems[sensor] = SensorProblem("skewed", detail)
        return screened

    def _try(
        self, streams: Sequence[Stream], screened: Screened, skews: Skews, suspicions: list[Skews]
    ) -> tuple[Screened, Skews]:
        """Adds the corrections that bring the window nearer to the profile, the best first."""
        while suspicions:
            trials = self._screen.screen([_moved(streams, skews | each) for each in suspicions])
            misfits = [self._misfit(trial) for trial in trials]
            if min(misfits) > WORTH_MOVING * self._misfit(screened):
                break
            best = misfits.index(min(misfits))
            screened = trials[best]
            skews = skews | suspicions[best]
            suspicions = [each for each in suspicions if each.keys() != suspicions[best].keys()]
        return screened, skews

    def _misfit(self, screened: Screened) -> float:
        """The distance, with a charge for each sensor left out, since that always shortens it."""
        unused = sum(self._sizes[sensor] for sensor in screened.left_out)
        return screened.novelty * self._screen.calibration.usual + ODD_SENSOR * unused

    def _suspect_timed(self, screened: Screened) -> list[Skews]:
        """The corrections suggested by the edges that no fault moves."""
        template = self._template
        if not template:
            return []
        left_out = screened.left_out
        suspicions = []
        for number, sensor in enumerate(template.sensors.tolist()):
            stream = screened.streams[sensor]
            if not stream.margin or sensor in left_out:
                continue
            sums = running_sums(stream.padded)
            length = float(len(stream.padded) - 2 * stream.margin)
            as_cut = np.array([float(stream.margin)])
            variant = int(
                outline_mismatch(sums, as_cut, length, template.outlines[number]).argmin()
            )
            start = template.match_edges(number, variant, sums, 2 * stream.margin + 1, length)
            skew = 0.0 if start is None else (start - stream.margin) / length
            if abs(skew) >= LEAST_SKEW:
                # Sensors of one native rate usually share a data logger, and so its clock.
                rates = self._native_rates
                alike = [other for other, rate in enumerate(rates) if rate == rates[sensor]]
                suspicions += [dict.fromkeys(alike, skew), {sensor: skew}]
        return suspicions

    def _suspect_untimed(self, streams: Sequence[Stream], screened: Screened) -> list[Skews]:
        """Every shift of each sensor that has sharp corners and fits badly with the others.

        A pulse shorter than the model's points gives no edge to time, yet its averages change.
        """
        left_out = screened.left_out
        sensors = [i for i in self._untimed if streams[i].margin > 1 and i not in left_out]
        if not sensors:
            return []
        choices = [left_out, *(left_out | {i} for i in sensors)]
        whole, *without = self._screen.novelties(screened, choices) * self._screen.calibration.usual
        return [
            {sensor: shift}
            for sensor, rest in zip(sensors, without, strict=True)
            if whole - rest > ODD_SENSOR * self._sizes[sensor]
            for shift in SHIFTS
        ]


def _moved(streams: Sequence[Stream], skews: Skews) -> list[Stream]:
    return [
        stream._replace(padded=stream.samples(skews.get(sensor, 0)), margin=0)
        for sensor, stream in enumerate(streams)
    ]
