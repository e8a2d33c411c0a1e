"""What happens to each demonstration machine: it is healthy, fails, and is repaired, in rounds."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation import PLANTS
from edge_monitor.simulation.plant import Plant
from edge_monitor.simulation.scenario import Fault, parse_faults, run_cycles

FIRST_SEED = 5000  # The shipped models were trained on seed 1, and so have not seen this data.


class Story(NamedTuple):
    machine: str
    speed: float  # It runs this many times faster than real time.
    faults: list[str]  # They are written as for `simulate --fault`.
    cycles_per_round: int

    def play(self) -> Iterator[tuple[list[str], Recording]]:
        """Each cycle, with the words for what happens at its start."""
        plant = PLANTS[self.machine]
        faults = parse_faults(self.faults, plant)
        for seed in itertools.count(FIRST_SEED):  # Each round has a new load, oil and sensors.
            cycles = itertools.islice(run_cycles(plant(seed), faults), self.cycles_per_round)
            for number, cycle in enumerate(cycles):
                lines = _changes(plant, faults, number)
                if seed == FIRST_SEED and number == 0:
                    lines.insert(0, "running, healthy")
                yield lines, cycle


def _changes(plant: type[Plant], faults: list[Fault], cycle: int) -> list[str]:
    """A fault that gives way to another at once is not called repaired."""
    lines = []
    another_sets_in = any(fault.onset == cycle for fault in faults)
    for fault in faults:
        degradation = plant.degradations[fault.name]
        if fault.onset == cycle:
            state = degradation.state(fault.last_size)
            what = fault.name if state in (None, fault.name) else f"{fault.name} {state}"
            lines.append(f"injected {what} ({fault.last_size:g} {degradation.unit})")
        if fault.repair == cycle and not another_sets_in:
            lines.append(f"repaired {fault.name}")
    return lines


STORIES = {
    "aircraft": Story(
        "sim-aircraft",
        speed=12,
        faults=[
            "actuator_leak=1.35@2:5",
            "filter_clogged=3.45@8:11",
            "pump_internal_leak=1.25@14:17",
            "clamp_fracture=1.65@20:23",
            "pump_outlet_leak=1.15@26:29",
        ],
        cycles_per_round=32,
    ),
    "rig": Story(
        "sim-rig",
        speed=36,
        faults=[
            "valve=small_lag@2:5",
            "valve=near_failure@5:8",
            "accumulator=severely_reduced@11:14",
            "pump=weak_leakage@17:20",
            "cooler=near_failure@23:26",
        ],
        cycles_per_round=29,
    ),
}
