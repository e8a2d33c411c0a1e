"""Reads the folder that `edge-monitor evaluate` wrote."""

import json
from pathlib import Path

import numpy as np

from edge_monitor.base.arrays import Integers
from edge_monitor.config.bundle import read_bundle
from edge_monitor.inference.model import Model, open_model


def held_out_models(evaluation: Path) -> list[tuple[Model, Integers]]:
    """Each fold's model, with the cycles that it never saw."""
    held_out = json.loads((evaluation / "evaluation.json").read_text())["held_out"]
    return [
        (open_model(read_bundle(f"{evaluation / name}.bundle")), np.array(cycles))
        for name, cycles in held_out.items()
    ]
