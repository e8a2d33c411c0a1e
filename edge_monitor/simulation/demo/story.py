"""What happens to each demonstration machine: it is healthy, fails, and is repaired, in rounds."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation import PLANTS
from edge_monitor.simulation.scenario import parse_faults, run_cycles

SEED = 5000  # the shipped models were trained on seed 1


class Story(NamedTuple):
    machine: str
    speed: float
    faults: list[str]
    cycles: int  # in a round

    def tell(self) -> Iterator[tuple[list[str], Recording]]:
        """Each cycle, with the words for what happens at its start."""
        plant = PLANTS[self.machine]
        faults = parse_faults(self.faults, plant)
        for seed in itertools.count(SEED):  # a new load, oil and sensors for each round
            cycles = run_cycles(plant(seed), faults)
            for number, cycle in zip(range(self.cycles), cycles, strict=False):
                news = ["running, healthy"] if (seed, number) == (SEED, 0) else []
                for fault in faults:
                    degradation = plant.degradations[fault.name]
                    what = " ".join(
                        dict.fromkeys([fault.name, degradation.state(fault.last_size) or ""])
                    )
                    if fault.onset == number:
                        news.append(f"injected {what} ({fault.last_size:g} {degradation.unit})")
                    if fault.repair == number and all(other.onset != number for other in faults):
                        news.append(f"repaired {fault.name}")
                yield news, cycle


STORIES = {
    "aircraft": Story(
        "sim-aircraft",
        12,
        [
            "actuator_leak=1.35@2:5",
            "filter_clogged=3.45@8:11",
            "pump_internal_leak=1.25@14:17",
            "clamp_fracture=1.65@20:23",
            "pump_outlet_leak=1.15@26:29",
        ],
        32,
    ),
    "rig": Story(
        "sim-rig",
        36,
        [
            "valve=small_lag@2:5",
            "valve=near_failure@5:8",
            "accumulator=severely_reduced@11:14",
            "pump=weak_leakage@17:20",
            "cooler=near_failure@23:26",
        ],
        29,
    ),
}
