"""From labelled windows to a bundle."""

import hashlib
import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np
import safetensors.torch
import torch

from edge_monitor.bundle import Bundle, Manifest
from edge_monitor.errors import UserError
from edge_monitor.inference.torchscript import export
from edge_monitor.machine import Machine
from edge_monitor.networks import ARCHITECTURES
from edge_monitor.networks.shape import Shape
from edge_monitor.training.examples import Examples, measure_inputs, trustworthy
from edge_monitor.training.fit import Recipe, fit

RECIPES = {
    "ma-ms1dcnn": Recipe(epochs=120),
    "cnn-lstm-attention": Recipe(epochs=20, learning_rate=3e-3),
    "1dffcnn": Recipe(epochs=20),
    "stacked-lstm": Recipe(epochs=20, learning_rate=3e-3),
}


def train(
    examples: Examples,
    machine: Machine,
    architecture: str,
    recipe: Recipe,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[], None] = lambda: None,
    note: str = "",
) -> Bundle:
    if len(examples) > 1:
        inputs = measure_inputs(examples)
        examples = trustworthy(examples, inputs)
    if len(examples) < 2:
        raise UserError("training needs at least two whole windows; give it a longer recording")
    began = time.monotonic()
    torch.manual_seed(seed)
    shape = Shape.of(machine, inputs)
    network = ARCHITECTURES[architecture](shape)
    losses = fit(network, shape.states, examples, inputs, recipe, seed, device, on_epoch)
    digest = hashlib.sha256()
    for stream in examples.recording.streams.values():
        digest.update(np.ascontiguousarray(stream).data)
    manifest = Manifest(
        machine=machine,
        architecture=architecture,
        inputs=inputs,
        simulated=examples.recording.simulated,
        training={
            "note": note,
            "samples_sha256": digest.hexdigest(),
            "cycles": len(examples.recording),
            "windows_by_state": windows_by_state(examples, machine),
            "seed": seed,
            "recipe": recipe._asdict(),
            "loss_by_epoch": [round(loss, 5) for loss in losses],
            "device": device.type,
            "seconds": round(time.monotonic() - began),
            "versions": {name: version(name) for name in ("edge-monitor", "torch", "numpy")},
        },
    )
    return Bundle(manifest, export(network), safetensors.torch.save(network.state_dict()))


def windows_by_state(examples: Examples, machine: Machine) -> dict[str, dict[str, int]]:
    return {
        name: {state.name: int((column == i).sum()) for i, state in enumerate(component.states)}
        for (name, component), column in zip(
            machine.components.items(), examples.labels.T, strict=True
        )
    }
