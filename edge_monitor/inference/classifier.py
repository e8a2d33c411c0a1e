"""A model of known faults: the network and the linear path, and the checks around them.

A window that `Triage` lets through is examined in this order. The explanations that concern the
machine come before those that blame a sensor, since leaving sensors out can explain away anything.

1. If its timing has changed, it gets no verdict.
2. If a fault is beyond any in training, that is the component's verdict.
3. A sensor is blamed for what is still unusual, where that is the likelier story.
4. Levels beyond the range of training are reported as news about the machine.
5. If a sensor seems to read a little high or low, the window is weighed without it too. A state
   that depends on that sensor is given only as the others see it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN
from edge_monitor.config.settings import Device
from edge_monitor.inference.beyond import BeyondTraining, Overshoot
from edge_monitor.inference.blame import INCONSISTENT, Blame
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.judgement import Finding, Judgement
from edge_monitor.inference.miscalibration import Miscalibration
from edge_monitor.inference.ranges import Ranges
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.torchscript import Network, choose_device, use_one_thread
from edge_monitor.inference.triage import Triage, too_few_sensors
from edge_monitor.inference.verdicts import Weighed, Weighing
from edge_monitor.protocol.messages import Verdict
from edge_monitor.windows.normalizer import offsets
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.window import Window


class Examined(NamedTuple):
    """A window that is to get verdicts."""

    window: Screened
    overshoots: Sequence[Overshoot] = ()
    news: Sequence[str] = ()  # These name the levels that are beyond the range of training.
    without_suspect: Screened | None = None  # This lacks a sensor that may be miscalibrated.


class Classifier(Detector):
    def __init__(self, bundle: Bundle, device: Device) -> None:
        trained = bundle.manifest.machine
        self._components = list(trained.components)
        self._bounds = offsets(bundle.manifest.inputs)
        self._network = Network(bundle.script, choose_device(device))
        self._screen = screen = Screen(bundle)
        self._triage = Triage(bundle, screen)
        self._beyond = BeyondTraining(trained, screen)
        self._ranges = Ranges(screen)
        self._blame = Blame(screen, self._ranges)
        self._miscalibration = Miscalibration(screen)
        self._weighing = Weighing(trained, screen)
        components = trained.components | screen.switches.components
        self.machine = structs.replace(trained, components=components)

    @property
    def device(self) -> str:
        return self._network.device.type

    @property
    def problems(self) -> list[str]:
        text = self._network.gpu_problem.text
        return [text] if text else []

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        return self._triage.judge(windows, self._decide)

    def rehearse(self, window: Window) -> None:
        use_one_thread()
        screened = self._triage.rehearse(window)
        for _ in range(2):  # TorchScript's second call is slow too.
            self._logits([screened])
        self._examine(screened)
        find_evidence(self._screen, screened, faulty=1, healthy=0)

    def paths_alone(self, windows: Sequence[Sequence[Stream]]) -> Integers:
        """(network or linear path, window, component): the state that each favours by itself."""
        profile = self._screen.profile
        logits = self._logits(self._screen.screen(windows)).swapaxes(0, 1)
        logits = np.where(profile.seen, logits, -np.inf)
        return np.stack([logits[..., part].argmax(2) for part in profile.parts], 2)

    def _decide(self, windows: list[Screened]) -> list[Judgement]:
        outcomes = [self._examine(window) for window in windows]
        batch: list[Screened] = []
        for outcome in outcomes:
            if isinstance(outcome, Examined):
                batch += filter(None, [outcome.window, outcome.without_suspect])
        weighed = map(self._weighing.weigh, batch, self._logits(batch) if batch else [])
        judgements = []
        for outcome in outcomes:
            if isinstance(outcome, Examined):
                first = next(weighed)
                second = next(weighed) if outcome.without_suspect else first
                outcome = self._conclude(outcome, first, second)
            judgements.append(outcome)
        return judgements

    def _examine(self, window: Screened) -> Examined | Judgement:
        if refusal := self._triage.refuse_changed_timing(window):
            return refusal
        if overshoots := self._beyond.account_for(window):
            return Examined(window, overshoots=overshoots)
        if len(window.broken) <= self._screen.calibration.most_left_out:
            self._blame.assign(window)
        if refusal := too_few_sensors(self._screen, window):
            return refusal
        news = [self._ranges.in_words(window, i) for i in self._ranges.outside(window)]
        return Examined(window, news=news, without_suspect=self._without_suspect(window))

    def _without_suspect(self, window: Screened) -> Screened | None:
        if len(window.left_out) >= self._screen.calibration.most_left_out:
            return None
        suspect = self._miscalibration.suspect(window)
        if suspect is None:
            return None
        without = replace(window, problems=window.problems | {suspect: INCONSISTENT})
        self._screen.update_novelty(without)
        return without

    def _logits(self, windows: list[Screened]) -> Doubles:
        """(window, network or linear path, state)"""
        values = np.array([window.values for window in windows])
        for row, window in zip(values, windows, strict=True):
            for sensor in window.left_out:
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0  # So does training.
        linear = [window.profile.scores(window.described, window.left_out) for window in windows]
        return np.stack([self._network.logits(values), np.array(linear)], 1, dtype=float)

    def _conclude(self, examined: Examined, first: Weighed, second: Weighed) -> Judgement:
        """`second` is weighed without the suspect, and is `first` again if there is none."""
        window = examined.window
        problems = window.problems
        verdicts = {}
        for number, name in enumerate(self._components):
            opinion = first.opinions[number]
            others = second.opinions[number]
            if examined.without_suspect and others.state != opinion.state:
                problems = examined.without_suspect.problems
                verdicts[name] = self._weighing.verdict(examined.without_suspect, number, others)
            else:
                verdicts[name] = self._weighing.verdict(window, number, opinion)
        for overshoot in examined.overshoots:
            verdicts[overshoot.worst.component] = self._beyond.verdict(window, overshoot)
        verdicts |= self._screen.switches.verdicts(window.tripped, window.left_out)

        reasons = self._screen.reasons(problems)
        finding: Finding = ""
        if first.unlike_training or examined.news:
            finding = "unlike_training"
            reasons += ["the data is unlike the training data", *examined.news]
        reasons += _remarks(verdicts)
        return Judgement(finding, problems, reasons, verdicts)


def _remarks(verdicts: dict[str, Verdict]) -> list[str]:
    remarks = []
    if worse := [name for name, verdict in verdicts.items() if verdict.beyond_training]:
        remarks.append(f"{', '.join(worse)}: worse than anything in training")
    if unknown := [name for name, verdict in verdicts.items() if verdict.state == UNKNOWN]:
        remarks.append(f"{', '.join(unknown)}: no state is likely enough")
    return remarks
