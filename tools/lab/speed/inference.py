"""Four verdicts on one full-rate cycle, with no broker: the engines side by side on one thread."""

import io
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

from edge_monitor.base.arrays import Floats
from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.settings import Device
from edge_monitor.inference.model import open_model
from edge_monitor.inference.torchscript import Network, choose_device, export
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import parse_faults, run_cycles
from edge_monitor.training.train import restore_network
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window
from lab.speed.load import FAULT
from lab.speed.subjects import papers_networks

PEER = "ONNX Runtime, the paper's four networks"


def inference(wanted: Device) -> Iterator[str]:
    device = choose_device(wanted)
    bundle = read_bundle("sim-rig")
    torch.set_num_threads(1)
    cycle = next(run_cycles(Rig(5000), parse_faults([FAULT["sim-rig"]], Rig)))
    streams = [cycle.streams[each.sensor][0] for each in bundle.manifest.inputs]
    batch = normalize(bundle.manifest.inputs, [streams]).values
    padded = [Stream(np.pad(s, len(s) // 60, "wrap"), len(s) // 60) for s in streams]
    four = papers_networks().values()
    model = open_model(bundle, wanted)
    sessions = [_onnx(network, batch, device) for network in four]
    scripts = [Network(export(network), device) for network in four]
    ways: dict[str, Callable[[], object]] = {
        PEER: lambda: [session() for session in sessions],
        "TorchScript, the paper's four networks": lambda: [each.logits(batch) for each in scripts],
        "ONNX Runtime, our network": _onnx(restore_network(bundle), batch, device),
        "TorchScript, our network": partial(Network(bundle.script, device).logits, batch),
        "the same with all checks, the linear path and evidence": partial(
            model.judge, [Window(Span(0, 60), 0, padded)]
        ),
    }
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(20):  # in turn, so that a busy moment costs them all alike
        for name, way in ways.items():
            for _ in range(25):
                began = time.perf_counter()
                way()
                taken[name].append(1e3 * (time.perf_counter() - began))
    medians = {name: statistics.median(times) for name, times in taken.items()}
    for name, median in medians.items():
        yield (
            f"{name}, on {device.type}: {median:.2f} ms, "
            f"{medians[PEER] / median:.2f} times as fast as the first"
        )


def _onnx(network: nn.Module, batch: Floats, device: torch.device) -> Callable[[], object]:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        export_onnx: Any = torch.onnx.export  # which takes a buffer too
        export_onnx(network, (torch.from_numpy(batch),), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        file.getvalue(), options, [f"{device.type.upper()}ExecutionProvider"]
    )
    session.disable_fallback()
    return partial(session.run, None, {"x": batch})
