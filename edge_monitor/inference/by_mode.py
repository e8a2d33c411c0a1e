"""Has each window judged by the model of its mode, and tells the result in the window's own terms.

That model sees a cycle in its common shape, with the durations of its phases as further inputs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN, Component
from edge_monitor.inference.anomaly import anomaly_verdict
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.durations import Delay, Durations
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.shaping import Shaped, Shaper, Tags, peak_input
from edge_monitor.inference.triage import AT_REST
from edge_monitor.phases.common_shape import Phases
from edge_monitor.protocol.messages import Evidence, Verdict
from edge_monitor.windows.quality import NO_DATA
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.warm_up import warm_up
from edge_monitor.windows.window import Window

NOT_ABOUT_THE_MODE = ("idle", "two_sources")  # These findings hold whatever the tags say.
NO_PHASES = "the cycle did not run through its usual phases"
EVIDENCE_DECIMALS = 3
# The signals may show a lag before the durations do. From this score on, it is put into words.
TELLING_DELAY = 0.5


class Prepared(NamedTuple):
    tags: Tags
    shaped: Shaped
    is_known: bool  # If not, the tags show no mode of training, and the shape is the first mode's.


class ByMode(Detector):
    def __init__(self, bundle: Bundle, detectors: Sequence[Detector]) -> None:
        self._manifest = manifest = bundle.manifest
        self._detectors = detectors
        self._shaper = Shaper(bundle)
        self._sensors = [each.sensor for each in manifest.inputs]
        self._bundles = [Bundle(each.manifest, b"", b"", {}) for each in bundle.by_mode]
        parts = [bundle.part(f"durations{mode}") for mode in range(len(detectors))]
        self._durations = [Durations(**part) for part in parts if part]
        components: dict[str, Component] = {}
        for detector in detectors:
            components |= detector.machine.components
        self.machine = structs.replace(manifest.machine, components=components)

    @property
    def device(self) -> str:
        return self._detectors[0].device

    @property
    def problems(self) -> list[str]:
        return sorted({problem for each in self._detectors for problem in each.problems})

    def rehearse(self, window: Window) -> None:
        self._shaper.shape(window, {})
        for detector, bundle in zip(self._detectors, self._bundles, strict=True):
            detector.rehearse(warm_up(bundle))

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        """A fixed cycle that was aborted has no samples, and so no mode."""
        judged = iter(self._judge_whole([window for window in windows if window.streams]))
        first = self._detectors[0]
        return [next(judged) if window.streams else first.judge([window])[0] for window in windows]

    def _judge_whole(self, windows: Sequence[Window]) -> list[Judgement]:
        """Each mode's model takes its windows as one batch."""
        prepared = [self._prepare(window) for window in windows]
        judgements = {}
        for mode, detector in enumerate(self._detectors):
            own = {n: each for n, each in enumerate(prepared) if each.shaped.mode == mode}
            batch = [self._for_model(windows[n], each.shaped) for n, each in own.items()]
            for (n, each), inner in zip(own.items(), detector.judge(batch), strict=True):
                judgements[n] = self._retell(windows[n], each.tags, each.shaped, inner)
                if not each.is_known and judgements[n].finding not in NOT_ABOUT_THE_MODE:
                    judgements[n] = self._without_mode(each.tags, judgements[n])
        return [judgements[n] for n in range(len(windows))]

    def _prepare(self, window: Window) -> Prepared:
        tags = self._shaper.read_tags(window)
        if shaped := self._shaper.shape(window, tags):
            return Prepared(tags, shaped, is_known=True)
        # Any mode's model can tell whether the machine is at rest.
        shaped = self._shaper.shape(window, self._manifest.modes[0].tags)
        assert shaped
        return Prepared(tags, shaped, is_known=False)

    def _for_model(self, window: Window, shaped: Shaped) -> Window:
        manifest = self._bundles[shaped.mode].manifest
        streams = shaped.streams.copy()
        kind = window.span.kind
        if shaped.phases:
            durations = self._durations[shaped.mode]
            is_cycle = kind != "unclaimed"
            timed = self._timed(shaped.phases) if is_cycle else durations.means
            peaks = {peak_input(name): peak for name, peak in shaped.peaks.items()}
            derived = durations.as_inputs(timed) | peaks
            for each in manifest.inputs:
                if each.sensor in derived:
                    # The peak of a dead sensor is taken to be the usual one.
                    value = np.nan_to_num(derived[each.sensor], nan=each.mean)
                    streams[each.sensor] = Stream(np.full(1, value, np.float32))
            kind = "whole" if is_cycle else kind
        return window._replace(
            span=Span(0.0, manifest.machine.window.seconds, kind),
            streams=[streams[each.sensor] for each in manifest.inputs],
            was_paused=bool(shaped.phases and len(shaped.phases.pauses)),
        )

    def _timed(self, phases: Phases) -> Doubles:
        return self._durations[phases.pattern].completed(phases.durations, phases.are_timed)

    def _retell(self, window: Window, tags: Tags, shaped: Shaped, inner: Judgement) -> Judgement:
        names = [each.sensor for each in self._bundles[shaped.mode].manifest.inputs]
        problems = {
            self._sensors.index(names[sensor]): problem
            for sensor, problem in inner.problems.items()
            if names[sensor] in self._sensors
        }
        absent = [name for name in self._shaper.tags if name not in tags]
        problems |= {self._shaper.tags[name]: NO_DATA for name in absent}
        reasons = inner.reasons + [f"{name}: {NO_DATA.detail}" for name in absent]
        judgement = inner._replace(problems=problems, reasons=reasons)
        if not inner.verdicts:
            is_unclaimed = inner.finding == "no_cycle" and window.span.kind == "unclaimed"
            if is_unclaimed and self._shaper.stands_between_cycles(window):
                dead = {sensor: each for sensor, each in problems.items() if each == NO_DATA}
                return Judgement("idle", dead, [AT_REST], {})
            return judgement
        judgement = judgement._replace(mode=self._manifest.modes[shaped.mode].name)
        return self._with_timing(judgement, shaped, shaped.phases) if shaped.phases else judgement

    def _without_mode(self, tags: Tags, judgement: Judgement) -> Judgement:
        """A model of another mode can vouch for nothing but a sensor's absence."""
        absent = {sensor: each for sensor, each in judgement.problems.items() if each == NO_DATA}
        if any(math.isnan(value) for value in tags.values()):
            cause = "the mode changed within the window"
        elif lacking := [name for name in self._shaper.tags if name not in tags]:
            cause = f"the mode cannot be told without {', '.join(lacking)}"
        else:
            cause = f"{mode_name(tags)} is a mode that training never had"
        return Judgement("unknown_mode", absent, [cause], {})

    def _with_timing(self, judgement: Judgement, shaped: Shaped, phases: Phases) -> Judgement:
        if shaped.is_blurred:
            return _without_faults(judgement)
        delay = self._durations[shaped.mode].oddest(self._timed(phases))
        if shaped.is_variant:  # Its phases are only estimates.
            delay = delay._replace(score=0.0)
        elif not phases.fits:
            delay = delay._replace(words=NO_PHASES)
        verdicts = {
            name: self._in_cycle_terms(verdict, phases, delay)
            for name, verdict in judgement.verdicts.items()
        }
        judgement = judgement._replace(verdicts=verdicts)
        is_explained = any(verdict.evidence for verdict in verdicts.values())
        if delay.score <= 1 or is_explained:
            return judgement
        reasons = [*judgement.reasons, delay.words]
        return judgement._replace(finding=judgement.finding or "changed_timing", reasons=reasons)

    def _in_cycle_terms(self, verdict: Verdict, phases: Phases, delay: Delay) -> Verdict:
        """Under an anomaly model, an unusual timing is an anomaly by itself."""
        is_by_timing = verdict.score is not None and delay.score > max(verdict.score, 1)
        evidence = None
        if verdict.evidence or is_by_timing:
            evidence = self._evidence(verdict.evidence, phases, delay)
        # A cycle that lacks a sensor must stay `unknown`, however usual its timing is.
        if (
            verdict.score is not None
            and delay.score > verdict.score
            and (verdict.severity or is_by_timing)
        ):
            (component,) = self._manifest.machine.components.values()
            return anomaly_verdict(component, delay.score, evidence)
        return structs.replace(verdict, evidence=evidence)

    def _evidence(self, inner: Evidence | None, phases: Phases, delay: Delay) -> Evidence:
        """`inner` is in the seconds of the common shape, and may name derived inputs."""
        named = [name.removeprefix(peak_input("")) for name in (inner.sensors if inner else [])]
        sensors = [name for name in dict.fromkeys(named) if name in self._sensors]
        is_about_timing = delay.score > TELLING_DELAY or not sensors
        if inner and not (is_about_timing and phases.fits):
            seconds = phases.actual_times(np.array(inner.seconds, float))
        else:
            seconds = phases.times_of(delay.phase)
        if not sensors:  # The first guide stands for those that timed the phase.
            assert self._shaper.patterns
            sensors = [self._sensors[self._shaper.patterns.guides.sensors[0]]]
        start, end = seconds.clip(min=0).round(EVIDENCE_DECIMALS).tolist()
        return Evidence(sensors, (start, end), delay.words if is_about_timing else "")


def _without_faults(judgement: Judgement) -> Judgement:
    """What was bridged across an edge looks like a fault, so only a healthy verdict can stand."""
    faulty = {name: verdict for name, verdict in judgement.verdicts.items() if verdict.evidence}
    if not faulty:
        return judgement
    unknown = {name: Verdict(UNKNOWN, None, 0.0, None, each.score) for name, each in faulty.items()}
    reasons = [*judgement.reasons, "a hole in the samples hides a change of phase"]
    return judgement._replace(verdicts=judgement.verdicts | unknown, reasons=reasons)


def mode_name(tags: Tags) -> str:
    return ", ".join(f"{name} {value:.10g}" for name, value in tags.items())
