"""A model of known faults: runs the network and the linear path as a batch, and weighs them up."""

from collections.abc import Sequence

import numpy as np
import torch

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import UNKNOWN
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import TrainedModel
from edge_monitor.inference.screening import Screened
from edge_monitor.inference.torchscript import Network
from edge_monitor.inference.verdicts import weigh
from edge_monitor.windows.normalizer import offsets
from edge_monitor.windows.ring import Stream


class Classifier(TrainedModel):
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        super().__init__(bundle)
        self._bounds = offsets(self.manifest.inputs)
        self._network = Network(bundle.script, device)
        self.gpu_problem = self._network.gpu_problem

    @property
    def device(self) -> str:
        return self._network.device.type

    def paths_alone(self, windows: Sequence[Sequence[Stream]]) -> Integers:
        """(network or linear path, window, component): the state that each favours by itself."""
        both = self._both_paths(self.screen.screen(windows)).swapaxes(0, 1)
        both = np.where(self.profile.seen, both, -np.inf)
        return np.stack([both[..., part].argmax(2) for part in self.profile.parts], 2)

    def rehearse(self, window: Screened) -> None:
        for _ in range(2):  # TorchScript's second call is slow too
            self.decide([window])
        find_evidence(self.manifest, self.profile, window, 1, 0)

    def investigate(self, window: Screened) -> None:
        super().investigate(window)
        self.screen.find_culprits(window)

    def decide(self, windows: list[Screened]) -> list[Judgement]:
        return [*map(self._weigh, windows, self._both_paths(windows))]

    def _both_paths(self, windows: list[Screened]) -> Doubles:
        """Logits of (window, network or linear path, state)."""
        values = np.array([window.values for window in windows])
        for row, window in zip(values, windows, strict=True):
            for sensor in window.left_out:
                row[self._bounds[sensor] : self._bounds[sensor + 1]] = 0  # as in training
        linear = [self.profile.scores(window.described, window.left_out) for window in windows]
        return np.stack([self._network.logits(values), np.array(linear)], 1, dtype=float)

    def _weigh(self, window: Screened, paths: Doubles) -> Judgement:
        verdicts, novel = weigh(self.manifest, self.profile, self.calibration, window, paths)
        reasons = self.reasons(window.problems)
        if novel:
            reasons.append("the data is unlike the training data")
        if unknown := [name for name, verdict in verdicts.items() if verdict.state == UNKNOWN]:
            reasons.append(f"{', '.join(unknown)}: no state is likely enough")
        return Judgement("unlike_training" if novel else "", window.problems, reasons, verdicts)
