"""A model of healthy data alone: how far a window lies from it, and which sensors make it so."""

from edge_monitor.inference.evidence import MOST_SENSORS
from edge_monitor.inference.model import Judgement, TrainedModel
from edge_monitor.inference.screening import Screened
from edge_monitor.messages import Evidence, Verdict

STEEPNESS = 8  # of the confidence, which is 0.5 at the threshold and 0.96 at 1.5 times it


class AnomalyModel(TrainedModel):
    def decide(self, windows: list[Screened]) -> list[Judgement]:
        ((name, component),) = self.manifest.machine.components.items()
        judgements = []
        for window in windows:
            score = max(float(window.novelty), 1e-3)
            state = component.states[score > 1]
            confidence = round(1 / (1 + min(score, 1 / score) ** STEEPNESS), 4)
            evidence = self._deviating(window) if score > 1 else None
            verdict = Verdict(state.name, state.severity, confidence, evidence, round(score, 3))
            judgements.append(
                Judgement("", window.problems, self.reasons(window.problems), {name: verdict})
            )
        return judgements

    def _deviating(self, window: Screened) -> Evidence:
        """Leave out the sensor that explains the most, until the rest are usual."""
        left_out, named = window.left_out, list[str]()
        while len(named) < MOST_SENSORS and len(left_out) < len(self.sensors):
            others = [i for i in range(len(self.sensors)) if i not in left_out]
            choices = [left_out | {i} for i in others]
            novelties = self.screen.novelties(window, choices)
            left_out = choices[best := novelties.argmin()]
            named.append(self.sensors[others[best]])
            if novelties[best] <= 1:
                break
        return Evidence(named, (0.0, self.manifest.machine.window.seconds))
