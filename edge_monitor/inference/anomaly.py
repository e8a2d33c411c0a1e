"""A model of healthy data alone: how far a window lies from it, and which sensors make it so."""

from edge_monitor.config.machine import UNKNOWN
from edge_monitor.inference.evidence import MAX_SENSORS
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import TrainedModel
from edge_monitor.inference.screening import Screened
from edge_monitor.protocol.messages import Evidence, Verdict

STEEPNESS = 8  # of the confidence, which is 0.5 at the threshold and 0.96 at 1.5 times it


class AnomalyModel(TrainedModel):
    def decide(self, windows: list[Screened]) -> list[Judgement]:
        return [*map(self._decide, windows)]

    def _decide(self, window: Screened) -> Judgement:
        ((name, component),) = self.manifest.machine.components.items()
        score, reasons = max(window.novelty, 1e-3), self.reasons(window.problems)
        if score <= 1 and window.left_out:
            # A fault may show in one sensor alone, and must not clear when that one fails.
            reasons.append(f"{name}: cannot be called healthy without every sensor")
            verdict = Verdict(UNKNOWN, None, 0.0, None, round(score, 3))
        else:
            state = component.states[score > 1]
            confidence = round(1 / (1 + min(score, 1 / score) ** STEEPNESS), 4)
            evidence = self._deviating(window) if score > 1 else None
            verdict = Verdict(state.name, state.severity, confidence, evidence, round(score, 3))
        return Judgement("", window.problems, reasons, {name: verdict})

    def _deviating(self, window: Screened) -> Evidence:
        """Leave out the sensor that explains the most, until the rest are usual."""
        left_out, named = window.left_out, list[str]()
        while len(named) < MAX_SENSORS and len(left_out) < len(self.sensors):
            others = [i for i in range(len(self.sensors)) if i not in left_out]
            choices = [left_out | {i} for i in others]
            novelties = self.screen.novelties(window, choices)
            left_out = choices[best := novelties.argmin()]
            named.append(self.sensors[others[best]])
            if novelties[best] <= 1:
                break
        return Evidence(named, (0.0, self.manifest.machine.window.seconds))
