"""Compare what an anomaly model catches on the simulated press, with fixed and varying cycles.

Each model learns from marked healthy cycles that are spread over two days. The third day of the
same press then goes through the daemon's aligner and model with no marks. A fault's size is what
it adds to the healthy size of that press, and a cycle that is not found counts as not flagged.
"""

import argparse
import bisect
import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.config.bundle import ANOMALY
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.diagnose import judge_recording
from edge_monitor.recordings.whole import whole_cycles
from edge_monitor.simulation.press import FIXED, Period, Press, Variation, as_recording
from edge_monitor.simulation.press.production import DAY, FIRST_SHIFT, SHIFT
from edge_monitor.simulation.scenario import Fault
from edge_monitor.training.healthy import train_on_healthy
from edge_monitor.training.modes.survey import cycles_vary

TRAINING_DAYS = 2
TRAINING_VISITS = 30  # The press is seen so many times in each day's shift.
TRAINING_CYCLES = 15  # Each visit lasts for so many cycles.
HEALTHY_CYCLES = 1300  # These follow one another from the third morning, for most of its shift.
FAULT_VISITS = 16
FAULT_CYCLES = 6
EDGE_CYCLES = 2  # A visit's first and last cycles border on a gap, and are not counted.

SAME_START = 2.0  # A diagnosis is a cycle's if they start within this many seconds.
CAUGHT_SHARE = 0.9
LADDER_STEP = 1.15
SMALLEST = {"seal": 0.1, "pump": 0.005, "valve": 0.001, "filter": 0.005, "cooler": 0.2}


class Counts(NamedTuple):
    cycles: int
    found: int  # So many of the cycles got a verdict.
    flagged: int
    extra: int  # So many more diagnoses belong to no cycle.


class Trial:
    """A press and the model that it has taught."""

    def __init__(self, seed: int, variation: Variation) -> None:
        self._press = press = Press(seed, variation)
        periods = [
            period
            for day in range(TRAINING_DAYS)
            for visit in visits(press, day, TRAINING_VISITS, TRAINING_CYCLES)
            for period in visit
        ]
        machine = press.machine()
        recording = as_recording(periods)
        recording = whole_cycles(recording, machine, cycles_vary(recording, machine))
        self._model = open_model(train_on_healthy(recording, machine, seed))
        press.skip(FIRST_SHIFT + TRAINING_DAYS * DAY - press.now)

    def healthy(self) -> Counts:
        periods = list(copy.deepcopy(self._press).run(cycles=HEALTHY_CYCLES))
        return self._judge(periods, counted=periods)

    def smallest_caught(self, name: str) -> float:
        """It is infinite if even the largest size is missed. Larger is taken to be plainer."""
        healthy = self._press.healthy_sizes[name]
        largest = Press.degradations[name].limits[1] - healthy
        rungs = math.ceil(math.log(largest / SMALLEST[name], LADDER_STEP))
        ladder = [SMALLEST[name] * LADDER_STEP**rung for rung in range(rungs)]
        rung = bisect.bisect_left(
            ladder, CAUGHT_SHARE, key=lambda added: self.share_flagged(name, healthy + added)
        )
        return ladder[rung] if rung < rungs else math.inf

    def share_flagged(self, name: str, size: float) -> float:
        press = copy.deepcopy(self._press)
        faults = [Fault(name, size, size)]
        periods = []
        counted = []
        for visit in visits(press, TRAINING_DAYS, FAULT_VISITS, EDGE_CYCLES + FAULT_CYCLES, faults):
            periods += visit
            counted += visit[1:-1]
        counts = self._judge(periods, counted)
        return counts.flagged / counts.cycles

    def _judge(self, periods: list[Period], counted: list[Period]) -> Counts:
        recording = as_recording(periods, marked=False)
        assert recording.starts is not None
        starts = np.array([period.start for period in counted if period.start is not None])
        found = np.zeros(len(starts), bool)
        flagged = np.zeros(len(starts), bool)
        extra = 0
        for start, diagnosis in judge_recording(
            recording, self._model, Asset(""), "press", recording.starts, marks=False
        ):
            if diagnosis is None:
                continue
            cycle = np.abs(starts - start).argmin()
            if abs(starts[cycle] - start) > SAME_START:
                extra += 1
            elif diagnosis.status != "no_verdict":
                found[cycle] = True
                flagged[cycle] |= any(v.state == ANOMALY for v in diagnosis.components.values())
        return Counts(len(starts), int(found.sum()), int(flagged.sum()), extra)


def visits(
    press: Press, day: int, count: int, cycles: int, faults: Sequence[Fault] = ()
) -> Iterator[list[Period]]:
    """Short runs, each in the middle of an equal part of the day's shift."""
    for visit in range(count):
        begins = FIRST_SHIFT + day * DAY + (visit + 0.5) * SHIFT / count
        press.skip(begins - press.now, faults)
        yield list(press.run(faults, cycles))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", choices=Press.degradations, help="only this one")


def run(options: argparse.Namespace) -> None:
    learnt = TRAINING_DAYS * TRAINING_VISITS * TRAINING_CYCLES
    print(f"Simulated press, seed {options.seed}; each model learns from {learnt} cycles.")
    trials = {"fixed": Trial(options.seed, FIXED), "varied": Trial(options.seed, Variation())}
    for label, trial in trials.items():
        cycles, found, flagged, extra = trial.healthy()
        print(
            f"{label:<7} {found} of {cycles} healthy cycles found ({found / cycles:.2%}), "
            f"{flagged} flagged ({flagged / cycles:.2%}); {extra} diagnoses of no cycle",
            flush=True,
        )
    print(
        f"The smallest added size at which {CAUGHT_SHARE:.0%} of "
        f"{FAULT_VISITS * FAULT_CYCLES} cycles are flagged:"
    )
    print(f"{'':<16}{'fixed':>8}{'varied':>8}{'ratio':>8}")
    names = [options.fault] if options.fault else list(Press.degradations)
    for name in names:
        fixed, varied = (trial.smallest_caught(name) for trial in trials.values())
        ratio = varied / fixed if math.isfinite(fixed) else math.nan
        cells = [
            f"{value:.3g}" if math.isfinite(value) else "-" for value in (fixed, varied, ratio)
        ]
        heading = f"{name}, {Press.degradations[name].unit}"
        print(f"{heading:<16}" + "".join(f"{cell:>8}" for cell in cells), flush=True)
    # The search takes it that a larger fault is caught too. A cycle that is lost would belie that.
    print("The share of cycles flagged in each faulty state:")
    for name in names:
        for state, size in Press.degradations[name].states.items():
            shares = [trial.share_flagged(name, size) for trial in trials.values()]
            heading = f"{name} {state}"
            print(f"{heading:<16}" + "".join(f"{share:>8.0%}" for share in shares), flush=True)
