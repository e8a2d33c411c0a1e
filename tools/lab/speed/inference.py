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
from edge_monitor.inference.model import BATCH, open_model
from edge_monitor.inference.torchscript import Network, choose_device, export, use_one_thread
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import parse_faults, run_cycles
from edge_monitor.training.train import restore_network
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window
from lab.speed.load import FAULT
from lab.speed.subjects import papers_networks

ROUNDS = 20
CALLS = 25  # Each way is called so many times in a round.

Way = Callable[[], object]


def inference(wanted: Device) -> Iterator[str]:
    use_one_thread()
    device = choose_device(wanted)
    bundle = read_bundle("sim-rig")
    cycle = next(run_cycles(Rig(5000), parse_faults([FAULT["sim-rig"]], Rig)))
    streams = [cycle.streams[each.sensor][0] for each in bundle.manifest.inputs]
    batch = normalize(bundle.manifest.inputs, [streams]).values
    window = Window(Span(0, 60), 0, [_with_margins(stream) for stream in streams])

    # ONNX Runtime reaches a GPU only if its GPU build is installed.
    has_provider = _provider(device.type) in onnxruntime.get_available_providers()
    onnx_device = device.type if has_provider else "cpu"
    four = papers_networks().values()
    sessions = [_onnx(network, batch, onnx_device) for network in four]
    scripts = [Network(export(network), device) for network in four]
    ours = Network(bundle.script, device)
    onnx = f"ONNX Runtime on {onnx_device}"
    script = f"TorchScript on {device.type}"
    ways: dict[str, Way] = {
        f"{onnx}, the paper's four networks": lambda: [session() for session in sessions],
        f"{script}, the paper's four networks": lambda: [each.logits(batch) for each in scripts],
        f"{onnx}, our network": _onnx(restore_network(bundle), batch, onnx_device),
        f"{script}, our network": partial(ours.logits, batch),
        "the same with all checks, the linear path and evidence": partial(
            open_model(bundle, wanted).judge, [window]
        ),
    }
    medians = _medians(ways, CALLS)
    first = next(iter(medians.values()))
    for name, median in medians.items():
        yield f"{name}: {median:.2f} ms, {first / median:.2f} times as fast as the first"
    (many,) = _medians({"": partial(ours.logits, batch.repeat(BATCH, 0))}, calls=1).values()
    yield f"{script}, our network, in a batch of {BATCH}: {many / BATCH:.3f} ms a cycle"


def _medians(ways: dict[str, Way], calls: int) -> dict[str, float]:
    """In milliseconds. The ways take turns, so that a busy moment costs them all alike."""
    taken: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            for _ in range(calls):
                began = time.perf_counter()
                way()
                taken[name].append(1e3 * (time.perf_counter() - began))
    return {name: statistics.median(times) for name, times in taken.items()}


def _with_margins(samples: Floats) -> Stream:
    """The aligner keeps a second on either side of a cycle."""
    margin = len(samples) // 60
    return Stream(np.pad(samples, margin, "wrap"), margin)


def _provider(device: str) -> str:
    return f"{device.upper()}ExecutionProvider"


def _onnx(network: nn.Module, batch: Floats, device: str) -> Way:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        export_onnx: Any = torch.onnx.export  # It takes a buffer too, although its type says not.
        export_onnx(network, (torch.from_numpy(batch),), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options, [_provider(device)])
    session.disable_fallback()
    return partial(session.run, None, {"x": batch})
