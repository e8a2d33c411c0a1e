"""Stream held-out cycles through the daemon's aligner and model, as a troubled plant would.

Takes the folder that `edge-monitor evaluate` wrote, so each cycle meets a model that never saw it.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.columns import format_columns
from edge_monitor.recordings.read import read_recording
from lab.studies.held_out import held_out_models
from lab.studies.troubled_plant import COLUMNS, Damage, Plant, stream

PSI_PER_BAR = 14.504
GAINS = (0.95, 0.97, 1.03, 1.05)
SKEWS = (-0.5, -0.3, -0.1, 0.1, 0.25, 0.5)
RIGHT, WRONG, NAMED = (COLUMNS.index(name) for name in ("right", "wrong", "named"))

FAILURES: dict[str, Damage] = {
    "missing": partial(np.multiply, np.nan),
    "stuck": lambda samples: np.broadcast_to(samples[:, 30:31], samples.shape),
    "scaled": partial(np.multiply, PSI_PER_BAR),
}

Row = tuple[str, Doubles]  # A name, and a share for each of the columns.


class Study:
    def __init__(self, source: Path, evaluation: Path, every: int) -> None:
        held_out = held_out_models(evaluation)
        self._models = [model for model, _ in held_out]
        self._recording = read_recording(source, self._models[0].manifest.machine)
        self._folds = [self._recording.take(cycles[::every]) for _, cycles in held_out]

    def clean(self) -> Iterator[Row]:
        yield "exact marks", self._trial(Plant()).mean(0)

    def timing(self) -> Iterator[Row]:
        yield "no marks, restless", self._trial(Plant(marks=None, restless=True)).mean(0)
        yield "marks off by up to 2 s", self._trial(Plant(marks=2.0)).mean(0)
        for skew in SKEWS:
            yield f"flows skewed {skew:+} s", self._trial(Plant(flow_skew=skew)).mean(0)

    def sensors(self) -> Iterator[Row]:
        for name, damage in FAILURES.items():
            yield from self._each_sensor(name, damage)

    def calibration(self) -> Iterator[Row]:
        rounded = {
            sensor: _rounded(decimals=2 if sensor == "VS1" else 1)
            for sensor in self._recording.streams
        }
        yield "all rounded to 0.1, VS1 to 0.01", self._trial(Plant(damage=rounded)).mean(0)
        for gain in GAINS:
            yield from self._each_sensor(f"{gain - 1:+.0%} off", partial(np.multiply, gain))

    def _each_sensor(self, name: str, damage: Damage) -> Iterator[Row]:
        """The mean over the sensors, each damaged in turn, and then the worst of them."""
        shares = {sensor: self._one_sensor(sensor, damage) for sensor in self._recording.streams}
        yield f"one sensor {name}, mean", np.mean(list(shares.values()), 0)
        worst = {
            "most wrong": max(shares, key=lambda sensor: shares[sensor][WRONG]),
            "least right": min(shares, key=lambda sensor: shares[sensor][RIGHT]),
            "least named": min(shares, key=lambda sensor: shares[sensor][NAMED]),
        }
        for why, sensor in worst.items():
            yield f"  {why}: {sensor}", shares[sensor]

    def _one_sensor(self, sensor: str, damage: Damage) -> Doubles:
        tally = self._trial(Plant(damage={sensor: damage}))
        shares: Doubles = tally.mean(0)
        # A sensor that rests on zero reads the same whether it is stuck, scaled or sound.
        if (self._recording.streams[sensor] == 0).all(1).any():
            clean: Floats = np.concatenate([fold.streams[sensor] for fold in self._folds])
            shows = (damage(clean) != clean).any(1) & (damage(clean) != 0).any(1)
            shares[NAMED] = tally[shows, NAMED].mean()
        return shares

    def _trial(self, plant: Plant) -> Doubles:
        pairs = enumerate(zip(self._models, self._folds, strict=True))
        tallies = [stream(model, cycles, plant, seed) for seed, (model, cycles) in pairs]
        return np.concatenate(tallies)


def _rounded(decimals: int) -> Damage:
    return lambda samples: samples.round(decimals)


PARTS: dict[str, Callable[[Study], Iterator[Row]]] = {
    "timing": Study.timing,
    "sensors": Study.sensors,
    "calibration": Study.calibration,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    parser.add_argument("evaluation", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth cycle")
    parser.add_argument("--only", choices=PARTS)


def run(options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    study = Study(options.recording, options.evaluation, options.every)
    parts = [PARTS[options.only]] if options.only else PARTS.values()
    table = [["%", *COLUMNS]]
    for part in (Study.clean, *parts):
        table += [[name, *(f"{100 * x:.2f}" for x in shares)] for name, shares in part(study)]
    print(format_columns(table))
