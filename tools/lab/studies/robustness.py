"""Stream held-out cycles through the daemon's aligner and model, as a troubled plant would.

Takes the folder that `edge-monitor evaluate` wrote, so each cycle meets a model that never saw it.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.columns import format_columns
from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.settings import Asset
from edge_monitor.evaluation.judging import NO_STATE, state_numbers
from edge_monitor.inference.model import Model, open_model
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.aligner import Aligner, Window

BLOCK = 5  # seconds
PSI_PER_BAR = 14.504


class Plant(NamedTuple):
    """How the cycles reach the daemon."""

    marks: float | None = 0.0  # off by up to this many seconds; None for no marks
    restless: bool = False  # starts in mid-cycle, pauses, aborts cycles, and its clock drifts
    flow_skew: float = 0.0
    sensor: str = ""
    damage: Callable[[Floats], Floats] = lambda stream: stream


def stretches(
    cycles: Recording, plant: Plant, rng: np.random.Generator
) -> Iterator[tuple[float, dict[str, Floats], bool]]:
    """Each stretch's length in seconds, its samples, and whether it is a whole cycle."""

    def part(cycle: int, start: float, stop: float) -> tuple[float, dict[str, Floats], bool]:
        streams = {
            sensor: stream[cycle, int(start * cycles.hz(sensor)) : int(stop * cycles.hz(sensor))]
            for sensor, stream in cycles.streams.items()
        }
        return stop - start, streams, stop - start == cycles.seconds

    if plant.restless:
        yield part(0, int(rng.integers(5, 55)), cycles.seconds)
    for cycle in range(len(cycles)):
        chance = rng.random() if plant.restless else 1
        pause = round(float(np.exp(rng.uniform(0, np.log(600)))), 1)
        if chance < 0.15:  # a pause in which nothing is sent
            yield pause, {}, False
        elif chance < 0.3:  # one at rest: what moves with the cycle reads zero, and the rest hold
            resting = {}
            for sensor, stream in cycles.streams.items():
                level = (
                    0
                    if stream[cycle].std() > 0.3 * stream.std() and np.ptp(stream[cycle]) > 2
                    else stream[cycle, 0]
                )
                noise = rng.normal(level, 0.01, int(pause * cycles.hz(sensor)))
                resting[sensor] = noise.astype(np.float32)
            yield pause, resting, False
        elif chance < 0.33:
            yield part(cycle, 0, int(rng.integers(3, 45)))
        yield part(cycle, 0, cycles.seconds)


def stream(model: Model, cycles: Recording, plant: Plant, seed: int) -> Doubles:
    """Per cycle: found; right, wrong and unknown states; the bad sensor named; extra verdicts."""
    if plant.sensor:
        damaged = {plant.sensor: plant.damage(cycles.streams[plant.sensor])}
        cycles = replace(cycles, streams=cycles.streams | damaged)
    rng, windows = np.random.default_rng(seed), list[Window]()
    aligner = Aligner(model.bundle, Asset(""), windows.append, lambda *_: None)
    drift, clock, starts = 1 + 200e-6 * plant.restless, 0.0, []
    for seconds, streams, whole in stretches(cycles, plant, rng):
        if whole:
            starts.append(1e9 + clock * drift)
            if plant.marks is not None:
                aligner.mark(starts[-1] + rng.uniform(-plant.marks, plant.marks))
        for second in range(0, int(seconds) + 1 if streams else 0, BLOCK):
            for number, sensor in enumerate(aligner.sensors):
                hz = cycles.hz(sensor)
                block = streams[sensor][int(second * hz) : int((second + BLOCK) * hz)]
                t = 1e9 + (clock + second) * drift + plant.flow_skew * sensor.startswith("FS")
                if np.isfinite(block).any():
                    aligner.add(number, t, hz, block.astype(np.float32).tobytes())
        clock += seconds
    aligner.flush()

    tally = np.zeros((len(cycles), 6))
    tally[:, 3] = 1
    for window, judgement in zip(windows, model.judge(windows), strict=True):
        cycle = int(np.abs(np.subtract(starts, window.span.start)).argmin())
        states = np.array(state_numbers(model.manifest.machine, judgement.verdicts))
        if abs(starts[cycle] - window.span.start) > 0.15 + abs(plant.flow_skew):
            tally[cycle, 5] += (states != NO_STATE).any()
        elif window.span.kind != "unclaimed":
            right, unknown = states == cycles.require_labels()[cycle], states == NO_STATE
            named = plant.sensor in [model.sensors[i] for i in judgement.problems]
            tally[cycle, :5] = 1, right.mean(), (~right & ~unknown).mean(), unknown.mean(), named
    return tally


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    parser.add_argument("evaluation", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth cycle")
    parser.add_argument("--only", choices=["timing", "sensors"])


def run(options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    held_out = json.loads((options.evaluation / "evaluation.json").read_text())["held_out"]
    models = [open_model(read_bundle(f"{options.evaluation / name}.bundle")) for name in held_out]
    recording = read_recording(options.recording, models[0].manifest.machine)
    folds = [recording.take(np.array(cycles[:: options.every])) for cycles in held_out.values()]

    def trial(plant: Plant) -> Doubles:
        pairs = enumerate(zip(models, folds, strict=True))
        return np.concatenate(
            [stream(model, cycles, plant, seed) for seed, (model, cycles) in pairs]
        )

    rows = [["%", "found", "right", "wrong", "unknown", "named", "extra"]]

    def report(name: str, shares: Doubles) -> None:
        rows.append([name, *(f"{100 * share:.2f}" for share in shares)])

    report("exact marks", trial(Plant()).mean(0))
    if options.only != "sensors":
        report("no marks, restless", trial(Plant(None, restless=True)).mean(0))
        report("marks off by up to 2 s", trial(Plant(2.0)).mean(0))
        for skew in (-0.5, -0.3, -0.1, 0.1, 0.25, 0.5):
            report(f"flows skewed {skew:+} s", trial(Plant(flow_skew=skew)).mean(0))
    damages: dict[str, Callable[[Floats], Floats]] = {
        "missing": partial(np.multiply, np.nan),
        "stuck": lambda stream: np.broadcast_to(stream[:, 30:31], stream.shape),
        "scaled": partial(np.multiply, PSI_PER_BAR),
    }
    for name, damage in damages.items() if options.only != "timing" else ():
        by_sensor = {}
        for sensor, clean in recording.streams.items():
            tally = trial(Plant(sensor=sensor, damage=damage))
            # A sensor at rest on zero reads the same whether it is stuck, scaled or sound.
            streams = np.concatenate([fold.streams[sensor] for fold in folds])
            differs = (damage(streams) != streams).any(1) & (damage(streams) != 0).any(1)
            differs |= not (clean == 0).all(1).any()
            by_sensor[sensor] = tally.mean(0)
            by_sensor[sensor][4] = tally[differs, 4].mean()
        report(f"one sensor {name}, mean", np.mean(list(by_sensor.values()), 0))
        worst = {
            "most wrong": max(by_sensor, key=lambda s: by_sensor[s][2]),
            "least right": min(by_sensor, key=lambda s: by_sensor[s][1]),
            "least named": min(by_sensor, key=lambda s: by_sensor[s][4]),
        }
        for why, sensor in worst.items():
            report(f"  {why}: {sensor}", by_sensor[sensor])
    print(format_columns(rows))
