"""A model of known faults: the network and the linear path, and the checks around them.

A window that `Triage` lets through is examined in this order. The explanations that concern the
machine come before those that blame a sensor, since leaving sensors out can explain away anything.

1. If its timing has changed, it gets no verdict.
2. If a fault is beyond any in training, or a forest sees one, that is the component's verdict.
3. A sensor is blamed for what is still unusual, where that is the likelier story.
4. Levels beyond the range of training are reported as news about the machine.
5. If a sensor seems to read a little high or low, the window is weighed without it too. A state
   that rests on that sensor is given only as the others see it, and only if it is clear which
   sensor is wrong.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge_monitor.base.arrays import Floats, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN
from edge_monitor.config.settings import Device
from edge_monitor.inference.beyond import BeyondTraining, Overshoot
from edge_monitor.inference.blame import INCONSISTENT, Blame
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.forest import load_forests
from edge_monitor.inference.judgement import Finding, Judgement
from edge_monitor.inference.linear_path import LinearPath
from edge_monitor.inference.miscalibration import Miscalibration
from edge_monitor.inference.ranges import Ranges
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.torchscript import Network, choose_device, use_one_thread
from edge_monitor.inference.triage import Triage
from edge_monitor.inference.verdicts import NO_STATE, Opinion, Weighed, Weighing
from edge_monitor.protocol.messages import Verdict
from edge_monitor.windows.normalizer import offsets
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.window import Window


class Examined(NamedTuple):
    """A window that is to get verdicts."""

    screened: Screened
    overshoots: Sequence[Overshoot] = ()
    beyond_range: Sequence[str] = ()  # These name the levels that are beyond the range of training.
    without_suspect: Screened | None = None  # This lacks a sensor that may be miscalibrated.
    suspect_has_rival: bool = False
    by_forest: Mapping[int, Opinion] = {}  # The keys are the components that a forest decides.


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
        self._blame = Blame(screen, self._ranges, trained)
        self._derived = {
            n for n, each in enumerate(screen.inputs) if each.sensor in trained.derived
        }
        self._miscalibration = Miscalibration(screen)
        self._weighing = Weighing(trained, screen, LinearPath(bundle, screen), load_forests(bundle))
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
        self._miscalibration.suspect(screened)
        find_evidence(self._screen, screened, faulty=1, healthy=0)

    def paths_alone(self, windows: Sequence[Sequence[Stream]]) -> Integers:
        """(network or linear path, window, component): the state that each favours by itself."""
        profile = self._screen.profile
        screened = self._screen.screen(windows)
        paths = [self._logits(screened), np.array([*map(self._weighing.linear_scores, screened)])]
        logits = np.where(profile.is_trained, paths, -np.inf)
        return np.stack([logits[..., part].argmax(2) for part in profile.states_by_component], 2)

    def _decide(self, windows: list[Screened]) -> list[Judgement]:
        """The network runs once for the batch, and its results are dealt out again in order."""
        outcomes = [self._examine(screened) for screened in windows]
        batch: list[Screened] = []
        for outcome in outcomes:
            if isinstance(outcome, Examined):
                batch += filter(None, [outcome.screened, outcome.without_suspect])
        weighed = map(self._weighing.weigh, batch, self._logits(batch) if batch else [])
        judgements = []
        for outcome in outcomes:
            if isinstance(outcome, Examined):
                with_all = next(weighed)
                by_the_others = next(weighed) if outcome.without_suspect else with_all
                outcome = self._conclude(outcome, with_all, by_the_others)
            judgements.append(outcome)
        return judgements

    def _examine(self, screened: Screened) -> Examined | Judgement:
        if refusal := self._triage.refuse_changed_timing(screened):
            return refusal
        overshoots = self._beyond.account_for(screened)
        by_forest = self._weighing.by_forest(screened)
        if overshoots or any(map(self._weighing.is_fault, by_forest.values())):
            return Examined(screened, overshoots=overshoots, by_forest=by_forest)
        if self._screen.can_spare(screened.broken):
            self._blame.assign(screened)
        if refusal := self._triage.refuse_too_few_sensors(screened):
            return refusal
        outside = [i for i in self._ranges.outside(screened) if i not in self._derived]
        beyond_range = [self._ranges.in_words(screened, sensor) for sensor in outside]
        examined = Examined(screened, beyond_range=beyond_range)
        if not screened.left_out:
            examined = examined._replace(by_forest=by_forest)
        suspect = self._miscalibration.suspect(screened)
        if suspect is None or suspect.sensor in self._derived:
            return examined
        if not self._screen.can_spare(screened.left_out | {suspect.sensor}):
            return examined
        without = replace(screened, problems=screened.problems | {suspect.sensor: INCONSISTENT})
        self._screen.update_novelty(without)
        return examined._replace(without_suspect=without, suspect_has_rival=suspect.has_rival)

    def _logits(self, windows: list[Screened]) -> Floats:
        """The network's, by window and state."""
        values = np.array([screened.values for screened in windows])
        for row, screened in zip(values, windows, strict=True):
            for sensor in screened.left_out:
                # Training blanks a sensor that is left out in the same way.
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0
        return self._network.logits(values)

    def _conclude(self, examined: Examined, with_all: Weighed, by_the_others: Weighed) -> Judgement:
        """`by_the_others` is weighed without the suspect, and is the same if there is none."""
        screened = examined.screened
        problems = screened.problems
        verdicts = {}
        for number, name in enumerate(self._components):
            opinion = with_all.opinions[number]
            second_opinion = by_the_others.opinions[number]
            if not examined.without_suspect or second_opinion.state == opinion.state:
                verdicts[name] = self._weighing.verdict(screened, number, opinion)
                continue
            problems = examined.without_suspect.problems
            if examined.suspect_has_rival or with_all.unlike_training:
                verdicts[name] = NO_STATE
            else:
                without = examined.without_suspect
                verdicts[name] = self._weighing.verdict(without, number, second_opinion)
        for number, opinion in examined.by_forest.items():
            verdicts[self._components[number]] = self._weighing.verdict(screened, number, opinion)
        for overshoot in examined.overshoots:
            verdicts[overshoot.worst.component] = self._beyond.verdict(screened, overshoot)
        verdicts |= self._screen.switches.verdicts(screened.tripped, screened.left_out)

        reasons = self._screen.reasons(problems)
        finding: Finding = ""
        if with_all.unlike_training or examined.beyond_range:
            finding = "unlike_training"
            reasons += ["the data is unlike the training data", *examined.beyond_range]
        reasons += _remarks(verdicts)
        return Judgement(finding, problems, reasons, verdicts)


def _remarks(verdicts: dict[str, Verdict]) -> list[str]:
    remarks = []
    if worse := [name for name, verdict in verdicts.items() if verdict.beyond_training]:
        remarks.append(f"{', '.join(worse)}: worse than anything in training")
    if unknown := [name for name, verdict in verdicts.items() if verdict.state == UNKNOWN]:
        remarks.append(f"{', '.join(unknown)}: no state is likely enough")
    return remarks
