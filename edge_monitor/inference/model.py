"""A bundle ready to diagnose: normalizes windows, runs them as a batch and words the result."""

from collections.abc import Sequence

import numpy as np
import torch

from edge_monitor.arrays import Floats
from edge_monitor.bundle import Bundle
from edge_monitor.inference.torchscript import Network
from edge_monitor.machine import UNKNOWN
from edge_monitor.messages import Diagnosis, Status, Verdict, format_time, make_id
from edge_monitor.windows.aligner import Window
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.quality import assess

BATCH = 64
SURE = 0.95  # below this confidence, a verdict on bridged data is `unknown`


class Model:
    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        self.name, self.manifest = bundle.name, bundle.manifest
        self._network = Network(bundle.script, device)
        self._components = self.manifest.machine.components
        self._bounds = np.cumsum([len(c.states) for c in self._components.values()])[:-1]

    def warm_up(self) -> None:
        """The first calls compile kernels and allocate; no real window should wait for that."""
        window = [np.zeros(each.points, np.float32) for each in self.manifest.inputs]
        for _ in range(2):
            self._judge([window])

    def diagnose(self, windows: Sequence[tuple[str, Window]]) -> list[Diagnosis]:
        """A diagnosis for each (asset, window), in order."""
        whole = [window.streams for _, window in windows if window.streams]
        batches = (whole[at : at + BATCH] for at in range(0, len(whole), BATCH))
        judged = (result for batch in batches for result in self._judge(batch))
        return [
            Diagnosis(
                make_id(asset, timeline, format_time(span.start)),
                asset,
                self.name,
                format_time(span.start),
                format_time(span.end),
                *(next(judged) if streams else ("no_verdict", [span.problem], {})),
            )
            for asset, (span, timeline, streams) in windows
        ]

    def _judge(
        self, windows: list[list[Floats]]
    ) -> list[tuple[Status, list[str], dict[str, Verdict]]]:
        inputs, seconds = self.manifest.inputs, self.manifest.machine.window.seconds
        values, missing, longest_gap = normalize(inputs, windows)
        logits = np.split(self._network.logits(values), self._bounds, axis=1)
        best = [part.argmax(1) for part in logits]
        confidence = [1 / np.exp(part - part.max(1, keepdims=True)).sum(1) for part in logits]
        results = []
        for row in range(len(windows)):
            status, reasons = assess(inputs, seconds, missing[row], longest_gap[row])
            verdicts = {}
            if status != "no_verdict":
                for i, (name, component) in enumerate(self._components.items()):
                    state, sure = (
                        component.states[best[i][row]],
                        round(float(confidence[i][row]), 4),
                    )
                    verdicts[name] = Verdict(state.name, state.severity, sure)
                    if status == "degraded" and sure < SURE:
                        verdicts[name] = Verdict(UNKNOWN, None, 0.0)
                        reasons.append(f"{name}: cannot be judged from the bridged data")
            results.append((status, reasons, verdicts))
        return results
