"""A bundle ready to judge windows: screens them, runs both paths as a batch, and weighs up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from edge_monitor.arrays import Doubles, Integers
from edge_monitor.bundle import Bundle
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.torchscript import Network
from edge_monitor.inference.verdicts import weigh
from edge_monitor.machine import UNKNOWN
from edge_monitor.messages import Diagnosis, Status, Verdict, format_time, make_id
from edge_monitor.windows.aligner import Window, warm_up
from edge_monitor.windows.normalizer import offsets
from edge_monitor.windows.quality import FROZEN, NO_DATA, Problems
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.template import load_template

BATCH = 64

# What is the matter with a window as a whole.
Finding = Literal["", "idle", "aborted", "no_cycle", "too_few_sensors", "unlike_training", "error"]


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
        self._seconds = self.manifest.machine.window.seconds
        self._bounds = offsets(self.manifest.inputs)
        self._network = Network(bundle.script, device)
        self.gpu_fault = self._network.gpu_fault
        states = [len(component.states) for component in self.manifest.machine.components.values()]
        self._profile = Profile(self.manifest.inputs, states, bundle.part("profile"))
        learnt: Any = bundle.part("calibration")
        self._calibration = Calibration(**learnt)
        self._screen = Screen(bundle, self._profile, self._calibration)
        self._no_cycle = (
            "no cycle was found in the signals" if load_template(bundle) else "no cycle mark came"
        )

    @property
    def device(self) -> torch.device:
        return self._network.device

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
            logits = self._both_paths([screened[i] for i in usable])
            for i, paths in zip(usable, logits, strict=True):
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
        # Outside a cycle, ranges mean nothing: only an absent or frozen sensor is surely at fault.
        dead = {i: p for i, p in window.problems.items() if p in (NO_DATA, FROZEN)}
        if window.idle:
            absent = {i: problem for i, problem in dead.items() if problem == NO_DATA}
            return Judgement("idle", absent, ["the machine is at rest"], {})
        if span.kind == "unclaimed":
            return Judgement("no_cycle", dead, [self._no_cycle, *self._reasons(dead)], {})
        if span.kind == "doubtful" and len(lacking) <= self._calibration.most_left_out:
            if window.novelty > 1 or len(window.left_out) > len(lacking):
                cause = "the signals do not show a cycle at its mark"
                return Judgement("no_cycle", dead, [cause, *self._reasons(lacking | dead)], {})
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
        verdicts, novel = weigh(self.manifest, self._profile, self._calibration, window, paths)
        reasons = self._reasons(window.problems)
        if novel:
            reasons.append("the data is unlike the training data")
        if unknown := [name for name, verdict in verdicts.items() if verdict.state == UNKNOWN]:
            reasons.append(f"{', '.join(unknown)}: no state is likely enough")
        return Judgement("unlike_training" if novel else "", window.problems, reasons, verdicts)

    def _reasons(self, problems: Problems) -> list[str]:
        sensors = defaultdict(list)
        for sensor, problem in sorted(problems.items()):
            sensors[problem.detail].append(self.sensors[sensor])
        return [f"{', '.join(names)}: {detail}" for detail, names in sensors.items()]
