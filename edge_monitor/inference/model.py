"""A bundle ready to judge windows, and what all kinds of model do before they decide."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Device
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.profile import Profile
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.protocol.messages import Diagnosis, format_time, make_id
from edge_monitor.windows.aligner import Window
from edge_monitor.windows.quality import FROZEN, NO_DATA, SensorProblems
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.template import load_template
from edge_monitor.windows.warm_up import warm_up

BATCH = 64


def open_model(bundle: Bundle, device: Device = "cpu") -> "Model":
    from edge_monitor.inference.anomaly import AnomalyModel
    from edge_monitor.inference.classifier import Classifier
    from edge_monitor.inference.torchscript import choose_device

    if bundle.manifest.kind == "untrained":
        return Model(bundle)
    if bundle.manifest.kind == "anomaly":
        return AnomalyModel(bundle)
    return Classifier(bundle, choose_device(device))


class Model:
    """By itself, that of a machine that is only recorded: it notes which sensors are absent."""

    def __init__(self, bundle: Bundle) -> None:
        self.name, self.manifest = bundle.name, bundle.manifest
        # For intake and the dashboard, without the large parts that only the model reads.
        small = {key: array for key, array in bundle.learnt.items() if "profile/" not in key}
        self.bundle = Bundle(self.manifest, b"", b"", small)
        self.sensors = [each.sensor for each in self.manifest.inputs]
        self.machine = self.manifest.machine  # with every component that can get a verdict
        self.gpu_problem = DaemonProblem("")

    @property
    def problems(self) -> list[str]:
        """The troubles of its own that it is working around, for the daemon's status."""
        return [self.gpu_problem.text] if self.gpu_problem.text else []

    @property
    def device(self) -> str:
        return "cpu"

    def warm_up(self) -> None:
        """The first calls compile kernels and allocate; no real window should wait for that."""
        warm_up(self.bundle)

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        absent = ([i for i, s in enumerate(w.streams) if np.isnan(s.padded).all()] for w in windows)
        return [Judgement("recording", dict.fromkeys(each, NO_DATA), [], {}) for each in absent]

    def diagnosis(self, asset: str, window: Window, judgement: Judgement) -> Diagnosis:
        start, end = format_time(window.span.start), format_time(window.span.end)
        identity = make_id(asset, window.timeline, start)
        status, reasons, verdicts = judgement.status, judgement.reasons, judgement.verdicts
        return Diagnosis(identity, asset, self.name, start, end, status, reasons, verdicts)


class TrainedModel(Model, ABC):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self._seconds = self.manifest.machine.window.seconds
        states = [len(component.states) for component in self.manifest.machine.components.values()]
        self.profile = Profile(self.manifest.inputs, states, bundle.part("profile"))
        learnt: Any = bundle.part("calibration")
        self.calibration = Calibration(**learnt)
        self.screen = Screen(bundle, self.profile, self.calibration)
        self._no_cycle = (
            "no cycle was found in the signals" if load_template(bundle) else "no cycle mark came"
        )

    @abstractmethod
    def decide(self, windows: list[Screened]) -> list[Judgement]:
        """On windows that are fit to be judged."""

    def investigate(self, window: Screened) -> None:
        """Mend or leave out what makes a window unusual, where that can be told."""
        self.screen.correct_skew(window)

    def warm_up(self) -> None:
        (window,) = self.screen.screen([warm_up(self.bundle).streams])
        window.problems, window.novelty = {}, 0.0  # so that it goes the way of a sound one
        self.rehearse(window)

    def rehearse(self, window: Screened) -> None:
        self.decide([window])

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        batches = (windows[at : at + BATCH] for at in range(0, len(windows), BATCH))
        return [judgement for batch in batches for judgement in self._judge(batch)]

    def _judge(self, windows: Sequence[Window]) -> list[Judgement]:
        cut = [i for i, window in enumerate(windows) if window.streams]
        streams = [windows[i].streams for i in cut]
        screened = dict(zip(cut, self.screen.screen(streams) if cut else [], strict=True))
        results = {
            i: refusal
            for i, window in enumerate(windows)
            if (refusal := self._refuse(window.span, screened.get(i)))
        }
        if usable := [i for i in screened if i not in results]:
            results.update(zip(usable, self.decide([screened[i] for i in usable]), strict=True))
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
            return Judgement("no_cycle", dead, [self._no_cycle, *self.reasons(dead)], {})
        if span.kind == "doubtful" and len(lacking) <= self.calibration.most_left_out:
            if window.novelty > 1 or len(window.left_out) > len(lacking):
                cause = "the signals do not show a cycle at its mark"
                return Judgement("no_cycle", dead, [cause, *self.reasons(lacking | dead)], {})
        elif len(window.left_out) <= self.calibration.most_left_out:
            self.investigate(window)
        if len(window.left_out) > self.calibration.most_left_out:
            return Judgement("too_few_sensors", window.problems, self.reasons(window.problems), {})
        return None

    def reasons(self, problems: SensorProblems) -> list[str]:
        sensors = defaultdict(list)
        for sensor, problem in sorted(problems.items()):
            sensors[problem.detail].append(self.sensors[sensor])
        return [f"{', '.join(names)}: {detail}" for detail, names in sensors.items()]
