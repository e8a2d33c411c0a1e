"""A bundle ready to judge windows: screens them, runs both paths as a batch, and weighs up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from edge_monitor.arrays import Doubles, Integers
from edge_monitor.bundle import Bundle
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.torchscript import Network
from edge_monitor.machine import UNKNOWN
from edge_monitor.messages import Diagnosis, Status, Verdict, format_time, make_id
from edge_monitor.windows.aligner import Window, warm_up
from edge_monitor.windows.normalizer import offsets
from edge_monitor.windows.quality import Problems
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span

BATCH = 64
# The least confidence at which a state is given.
SURE_ON_CLEAN_DATA = 0.5
SURE_ON_IMPERFECT_DATA = 0.95
FOREIGN = 3  # times the usual distance, beyond which no state is given at all

# What is the matter with a window as a whole.
Finding = Literal["", "idle", "aborted", "no_cycle", "too_few_sensors", "unlike_training"]


class Judgement(NamedTuple):
    finding: Finding
    problems: Problems
    reasons: list[str]
    verdicts: dict[str, Verdict]

    @property
    def status(self) -> Status:
        return "no_verdict" if not self.verdicts else "degraded" if self.reasons else "ok"


class Model:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self.bundle, self.name, self.manifest = bundle, bundle.name, bundle.manifest
        self.sensors = [each.sensor for each in self.manifest.inputs]
        self._components = self.manifest.machine.components
        self._seconds = self.manifest.machine.window.seconds
        self._bounds = offsets(self.manifest.inputs)
        self._network = Network(bundle.script, device)
        states = [len(component.states) for component in self._components.values()]
        self._profile = Profile(self.manifest.inputs, states, bundle.part("profile"))
        learnt: Any = bundle.part("calibration")
        self._calibration = Calibration(**learnt)
        self._screen = Screen(bundle, self._profile, self._calibration)
        self._trust = np.repeat(self._calibration.trust, states, axis=2)

    def warm_up(self) -> None:
        """The first calls compile kernels and allocate; no real window should wait for that."""
        streams = warm_up(self.bundle).streams
        for _ in range(2):
            self._both_paths(self._screen.screen([streams]))

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        batches = (windows[at : at + BATCH] for at in range(0, len(windows), BATCH))
        return [judgement for batch in batches for judgement in self._judge(batch)]

    def paths_alone(self, windows: Sequence[Sequence[Stream]]) -> Integers:
        """(network or linear path, window, component): the state that each favours by itself."""
        both = self._both_paths(self._screen.screen(windows)).swapaxes(0, 1)
        both = np.where(self._profile.seen, both, -np.inf)
        return np.stack([both[..., part].argmax(2) for part in self._profile.parts], 2)

    def diagnosis(self, asset: str, window: Window, judgement: Judgement) -> Diagnosis:
        start, end = format_time(window.span.start), format_time(window.span.end)
        identity = make_id(asset, window.timeline, start)
        status, reasons, verdicts = judgement.status, judgement.reasons, judgement.verdicts
        return Diagnosis(identity, asset, self.name, start, end, status, reasons, verdicts)

    def _judge(self, windows: Sequence[Window]) -> list[Judgement]:
        cut = [i for i, window in enumerate(windows) if window.streams]
        streams = [windows[i].streams for i in cut]
        screened = dict(zip(cut, self._screen.screen(streams) if cut else [], strict=True))
        results = {
            i: refusal
            for i, window in enumerate(windows)
            if (refusal := self._refuse(window.span, screened.get(i)))
        }
        if usable := [i for i in screened if i not in results]:
            for i, paths in zip(
                usable, self._both_paths([screened[i] for i in usable]), strict=True
            ):
                results[i] = self._weigh(screened[i], paths)
        return [results[i] for i in range(len(windows))]

    def _refuse(self, span: Span, window: Screened | None) -> Judgement | None:
        """Why no verdict can be given, if so."""
        if window is None:
            lasted = f"{span.end - span.start:.3g} s of {self._seconds:g} s"
            return Judgement("aborted", {}, [f"the next cycle began after {lasted}"], {})
        lacking = {
            i: p for i, p in window.problems.items() if p.reason in ("missing", "wrong_rate")
        }
        # Outside a cycle, only a sensor that says nothing at all is known to be at fault.
        absent = {i: problem for i, problem in lacking.items() if problem.detail == "no data"}
        if window.idle:
            return Judgement("idle", absent, ["the machine is at rest"], {})
        if span.kind == "unclaimed":
            cause = (
                "no cycle was found in the signals"
                if self.bundle.part("template")
                else "no cycle mark came"
            )
            return Judgement("no_cycle", absent, [cause, *self._reasons(absent)], {})
        if span.kind == "doubtful" and len(lacking) <= self._calibration.most_left_out:
            if window.novelty > 1 or len(window.left_out) > len(lacking):
                cause = "the signals do not show a cycle at its mark"
                return Judgement("no_cycle", absent, [cause, *self._reasons(lacking)], {})
        elif len(window.left_out) <= self._calibration.most_left_out:
            self._screen.investigate(window)
        if len(window.left_out) > self._calibration.most_left_out:
            return Judgement("too_few_sensors", window.problems, self._reasons(window.problems), {})
        return None

    def _both_paths(self, windows: list[Screened]) -> Doubles:
        """Logits of (window, network or linear path, state)."""
        values = np.array([window.values for window in windows])
        for row, window in zip(values, windows, strict=True):
            for sensor in window.left_out:
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0  # as in training
        linear = [self._profile.scores(window.described, window.left_out) for window in windows]
        return np.stack([self._network.logits(values), np.array(linear)], 1, dtype=float)

    def _weigh(self, window: Screened, paths: Doubles) -> Judgement:
        limits, left_out = self._calibration, window.left_out
        (remoteness,) = self._profile.remoteness(window.described[None], left_out)
        uncommon = window.novelty * limits.usual > limits.common
        novel = window.novelty > 1 or (uncommon and remoteness > limits.remote)
        network, linear = np.where(
            self._profile.seen, paths * self._trust[int(bool(left_out))], -np.inf
        )
        # Away from its training data a network errs sooner than a linear model, and neither
        # loses confidence by itself.
        logits = network / max(1, remoteness / limits.familiar) + linear
        if novel:
            logits /= max(1, window.novelty / 2, (remoteness / limits.remote) ** 0.5)

        reasons = self._reasons(window.problems)
        if novel:
            reasons.append("the data is unlike the training data")
        least = SURE_ON_IMPERFECT_DATA if reasons else SURE_ON_CLEAN_DATA
        verdicts = {}
        for (name, component), part in zip(
            self._components.items(), self._profile.parts, strict=True
        ):
            best = int(logits[part].argmax())
            confidence = round(float(1 / np.exp(logits[part] - logits[part[best]]).sum()), 4)
            disputed = novel and network[part].argmax() != linear[part].argmax()
            if confidence < least or disputed or window.novelty > FOREIGN:
                verdicts[name] = Verdict(UNKNOWN, None, 0.0)
                reasons.append(f"{name}: no state is likely enough")
                continue
            evidence = None
            if best:
                evidence = find_evidence(
                    self._profile,
                    self.sensors,
                    self._seconds,
                    window.described,
                    window.left_out,
                    part[best],
                    part[0],
                )
            state = component.states[best]
            verdicts[name] = Verdict(state.name, state.severity, confidence, evidence)
        return Judgement("unlike_training" if novel else "", window.problems, reasons, verdicts)

    def _reasons(self, problems: Problems) -> list[str]:
        sensors = defaultdict(list)
        for sensor, problem in sorted(problems.items()):
            sensors[problem.detail].append(self.sensors[sensor])
        return [f"{', '.join(names)}: {detail}" for detail, names in sensors.items()]
