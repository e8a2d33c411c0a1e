"""Sends recorded cycles to an aligner and a model, with the troubles of a real plant."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.settings import Asset
from edge_monitor.evaluation.judging import NO_STATE, state_numbers
from edge_monitor.inference.model import Model
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.aligner import Aligner
from edge_monitor.windows.window import Window

# What is counted for each cycle. `named` is about the damaged sensors, and `extra` counts verdicts
# on windows that are no cycle.
COLUMNS = ["found", "right", "wrong", "unknown", "named", "extra"]

EPOCH = 1e9
BLOCK = 5  # This is in seconds.
TOLERANCE = 0.15  # A window that starts within this many seconds of a cycle has found it.
# A restless plant has these. The chances are for each cycle, and add up.
DRIFT = 200e-6
LONGEST_PAUSE = 600
SILENT_PAUSE_BELOW = 0.15
RESTING_PAUSE_BELOW = 0.3
ABORTED_BELOW = 0.33

Damage = Callable[[Floats], Floats]


class Plant(NamedTuple):
    """How the cycles reach the daemon."""

    marks: float | None = 0.0  # They are off by up to this many seconds. None means no marks.
    restless: bool = False  # It starts in mid-cycle, pauses, aborts cycles, and its clock drifts.
    flow_skew: float = 0.0
    damage: Mapping[str, Damage] = {}  # The keys are sensors.


class Stretch(NamedTuple):
    seconds: float
    streams: dict[str, Floats]
    is_cycle: bool = False


def stream(model: Model, cycles: Recording, plant: Plant, seed: int) -> Doubles:
    """Returns (cycle, column)."""
    damaged = {sensor: damage(cycles.streams[sensor]) for sensor, damage in plant.damage.items()}
    cycles = replace(cycles, streams=cycles.streams | damaged)
    windows, starts = _align(model, cycles, plant, np.random.default_rng(seed))

    tally = np.zeros((len(cycles), len(COLUMNS)))
    tally[:, COLUMNS.index("unknown")] = 1
    for window, judgement in zip(windows, model.judge(windows), strict=True):
        distances = np.abs(starts - window.span.start)
        cycle = int(distances.argmin())
        states = np.array(state_numbers(model.manifest.machine, judgement.verdicts))
        unknown = states == NO_STATE
        if distances[cycle] > TOLERANCE + abs(plant.flow_skew):
            tally[cycle, COLUMNS.index("extra")] += not unknown.all()
        elif window.span.kind != "unclaimed":
            right = states == cycles.require_labels()[cycle]
            wrong = ~right & ~unknown
            named = any(model.sensors[sensor] in damaged for sensor in judgement.problems)
            tally[cycle, :-1] = True, right.mean(), wrong.mean(), unknown.mean(), named
    return tally


def _align(
    model: Model, cycles: Recording, plant: Plant, rng: np.random.Generator
) -> tuple[list[Window], Doubles]:
    """Returns the windows that were cut, and the times at which the cycles really started."""
    aligner = Aligner(model.bundle, Asset(""))
    pace = 1 + DRIFT if plant.restless else 1
    clock = 0.0
    starts = []
    for stretch in _stretches(cycles, plant, rng):
        if stretch.is_cycle:
            starts.append(EPOCH + clock * pace)
            if plant.marks is not None:
                aligner.mark(starts[-1] + rng.uniform(-plant.marks, plant.marks))
        for second in range(0, int(stretch.seconds) + 1 if stretch.streams else 0, BLOCK):
            for number, sensor in enumerate(model.sensors):
                hz = cycles.hz(sensor)
                block = stretch.streams[sensor][int(second * hz) : int((second + BLOCK) * hz)]
                skew = plant.flow_skew if sensor.startswith("FS") else 0
                t = EPOCH + (clock + second) * pace + skew
                if np.isfinite(block).any():
                    aligner.add(number, t, hz, block.astype(np.float32).tobytes())
        clock += stretch.seconds
    aligner.flush()
    return aligner.take_windows(), np.array(starts)


def _stretches(cycles: Recording, plant: Plant, rng: np.random.Generator) -> Iterator[Stretch]:
    if plant.restless:
        yield _part(cycles, 0, int(rng.integers(5, 55)), cycles.seconds)
    for cycle in range(len(cycles)):
        chance = rng.random() if plant.restless else 1
        pause = round(float(np.exp(rng.uniform(0, np.log(LONGEST_PAUSE)))), 1)
        if chance < SILENT_PAUSE_BELOW:
            yield Stretch(pause, {})
        elif chance < RESTING_PAUSE_BELOW:
            yield _rest(cycles, cycle, pause, rng)
        elif chance < ABORTED_BELOW:
            yield _part(cycles, cycle, 0, int(rng.integers(3, 45)))
        yield _part(cycles, cycle, 0, cycles.seconds)


def _part(cycles: Recording, cycle: int, start: float, stop: float) -> Stretch:
    streams = {
        sensor: samples[cycle, int(start * cycles.hz(sensor)) : int(stop * cycles.hz(sensor))]
        for sensor, samples in cycles.streams.items()
    }
    return Stretch(stop - start, streams, is_cycle=stop - start == cycles.seconds)


def _rest(cycles: Recording, cycle: int, seconds: float, rng: np.random.Generator) -> Stretch:
    """What moves with the cycle reads zero, and the other sensors hold their values."""
    streams = {}
    for sensor, samples in cycles.streams.items():
        moves = samples[cycle].std() > 0.3 * samples.std() and np.ptp(samples[cycle]) > 2
        level = 0 if moves else samples[cycle, 0]
        noise = rng.normal(level, 0.01, int(seconds * cycles.hz(sensor)))
        streams[sensor] = noise.astype(np.float32)
    return Stretch(seconds, streams)
