"""One evaluation from start to end: train and score each fold, then write the results."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge_monitor.base.arrays import Flags
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Bundle, write_bundle
from edge_monitor.config.machine import Machine
from edge_monitor.evaluation.ablation import ablate
from edge_monitor.evaluation.baseline import predict_baseline
from edge_monitor.evaluation.folds import Fold
from edge_monitor.evaluation.insight import Insight, look_inside
from edge_monitor.evaluation.report import html_report
from edge_monitor.evaluation.score import Outcome, score, summarize
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import Examples, cut_examples
from edge_monitor.training.fit import Trainer
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train
from edge_monitor.training.usable import usable_examples

FORMAT = 1


class Study:
    def __init__(
        self, recording: Recording, machine: Machine, device: torch.device, out: Path
    ) -> None:
        self._recording = recording
        self._machine = machine
        self._device = device
        self._out = out
        self._outcomes: list[Outcome] = []
        self._losses: dict[str, list[list[float]]] = {}
        self._held_out: dict[str, list[int]] = {}
        self._insight: Insight | None = None

    def add_bundle(self, name: str, bundle: Bundle, test: Examples | None = None) -> None:
        test = test or self._windows(np.ones(len(self._recording), bool))
        self._outcomes.append(score(bundle, self._device, test))
        if bundle.manifest.kind == "classifier":
            self._losses[name] = bundle.manifest.training.get("loss_by_epoch", [])
            if not bundle.by_mode:  # Otherwise each mode has a network, and sees other windows.
                self._insight = self._insight or look_inside(bundle, test)

    def add_fold(
        self, fold: Fold, plan: Plan, ablation: bool, on_epoch: Callable[[], None]
    ) -> None:
        fit = cut_examples(self._recording, self._machine).within(~fold.held_out)
        test = self._windows(fold.held_out)
        self._held_out[fold.name] = np.flatnonzero(fold.held_out).tolist()
        if ablation:
            fit, inputs, _ = usable_examples(fit, self._machine)
            trainer = Trainer(self._machine, inputs, fold.seed, self._device, on_epoch)
            self._outcomes.append(ablate(trainer, plan.recipes[0], fit, test))
            return
        bundle = train(fit, plan, fold.seed, self._device, on_epoch)
        write_bundle(bundle, self._out / f"{fold.name}.bundle")
        self.add_bundle(fold.name, bundle, test)
        baseline = predict_baseline(fit, test, bundle.manifest.inputs)
        self._outcomes[-1].predictions["linear baseline"] = baseline

    def write(self, name: str, protocol: str, scored: list[str]) -> dict[str, Any]:
        result = {
            "format": FORMAT,
            "recording": name,
            "simulated": self._recording.simulated,
            "protocol": protocol,
            **summarize(self._outcomes, self._machine, scored),
            "losses": self._losses,
            "held_out": self._held_out,
        }
        (self._out / "evaluation.json").write_text(json.dumps(result, allow_nan=False))
        page = html_report(result, self._machine, self._insight)
        (self._out / "report.html").write_text(page, "utf-8")
        return result

    def _windows(self, cycles: Flags) -> Examples:
        """The windows that the daemon would cut from those cycles."""
        period = self._machine.window.period
        test = cut_examples(self._recording, self._machine, period).within(cycles)
        if not len(test):
            raise UserError("no whole window is left to score; use a longer recording")
        return test
