"""A model of healthy data alone: how far a window lies from it, and which sensors make it so.

It blames no sensor for a reading that is odd, since an odd reading is all that a fault would show.
"""

from collections.abc import Sequence

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN, Component
from edge_monitor.config.settings import Device
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.evidence import MAX_SENSORS
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.ranges import Ranges
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.triage import Triage
from edge_monitor.protocol.messages import Evidence, Verdict
from edge_monitor.windows.window import Window

STEEPNESS = 8  # The confidence is 0.5 at the threshold, and 0.96 at 1.5 times it.
LEAST_SCORE = 1e-3
FAR = 0.5  # A condition is named with other sensors if it is so many margins beyond its range.
PAUSED_LEEWAY = 2.0  # Paused cycles are few in training, and less alike than the others.
TRIPPED_SCORE = 10.0  # A switch leaves no doubt.
NEW_IN_THIS_MODE = "training had this level only in other modes, so faults may be missed"


def anomaly_verdict(component: Component, score: float, evidence: Evidence | None) -> Verdict:
    normal, anomaly = component.states
    state = anomaly if score > 1 else normal
    confidence = round(1 / (1 + min(score, 1 / score) ** STEEPNESS), 4)
    return Verdict(state.name, state.severity, confidence, evidence, round(score, 3))


class AnomalyDetector(Detector):
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.machine = bundle.manifest.machine
        ((self._name, self._component),) = self.machine.components.items()
        self._screen = Screen(bundle)
        self._triage = Triage(bundle, self._screen)
        self._ranges = Ranges(self._screen)

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        return self._triage.judge(windows, lambda fit: [self._decide(each) for each in fit])

    def rehearse(self, window: Window) -> None:
        self._decide(self._triage.rehearse(window))

    def _decide(self, screened: Screened) -> Judgement:
        if refusal := self._triage.refuse_too_few_sensors(screened):
            return refusal
        reasons = self._screen.reasons(screened.problems)
        score = max(
            LEAST_SCORE,
            screened.novelty / (PAUSED_LEEWAY if screened.was_paused else 1),
            float(self._ranges.excess(screened).max()),
            TRIPPED_SCORE if screened.tripped else 0.0,
        )
        evidence = self._evidence(screened) if score > 1 else None
        verdict = anomaly_verdict(self._component, score, evidence)
        if score > 1:
            reasons += self._triage.timing_reasons(screened)
        elif screened.left_out:
            # A fault may show in one sensor alone, and must not clear when that one fails.
            reasons.append(f"{self._name}: cannot be called healthy without every sensor")
            verdict = Verdict(UNKNOWN, None, 0.0, None, verdict.score)
        else:
            far = self._screen.names(self._ranges.far_conditions(screened, 1))
            reasons += [f"{name}: {NEW_IN_THIS_MODE}" for name in far]
        return Judgement("", screened.problems, reasons, {self._name: verdict})

    def _evidence(self, screened: Screened) -> Evidence:
        """Names the tripped switches, the sensors beyond their range, and then the oddest."""
        sensors = [*screened.tripped, *self._ranges.outside(screened)]
        if screened.novelty > 1:
            # The others may be odd only because a condition has gone where training never was.
            sensors += self._ranges.far_conditions(screened, FAR)
            sensors += self._screen.oddest(screened, MAX_SENSORS)
        named = list(dict.fromkeys(sensors))[:MAX_SENSORS]
        return Evidence(self._screen.names(named), (0.0, self._screen.seconds))
