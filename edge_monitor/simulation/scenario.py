"""What goes wrong and when, and the labelled cycles that come of it."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation.plant import Degradation, Plant, Simulator

# A set to train on has apertures this many millimetres from the typical one: 1 to 2, and 3 to 4.
APERTURE_STEPS = np.linspace(-0.5, 0.5, 11)
SIZE_SPREAD = (0.985, 1.015)  # Other sizes vary between these multiples of the typical one.
SETTLING_CYCLE = -1  # This cycle lets the circuit settle, and is not shown.
FAULT_SYNTAX = re.compile(
    r"(?P<name>\w+)"
    r"(?:=(?P<first_size>[\w.]+?)(?:\.\.(?P<last_size>[\w.]+))?)?"
    r"(?:@(?P<onset>\d+)(?::(?P<repair>\d*))?)?"
)


class Fault(NamedTuple):
    """It sets in at one size, grows evenly to another, and is repaired. Times are in cycles."""

    name: str
    first_size: float
    last_size: float
    onset: float = 0
    repair: float = math.inf

    def sizes(self, at: Doubles, otherwise: Doubles) -> Doubles:
        grown = (at - self.onset) / (self.repair - self.onset)
        size = self.first_size + grown * (self.last_size - self.first_size)
        # A fault from the very start is there while the circuit settles too, at its first size.
        size[at < 0] = self.first_size
        has_begun = (at >= self.onset) | (self.onset == 0)
        return np.where(has_begun & (at < self.repair), size, otherwise)


def parse_faults(texts: Iterable[str], plant: type[Simulator]) -> list[Fault]:
    """Each text is NAME[=SIZE[..SIZE]][@A:B], where a size is a number or a state's name."""
    faults = [_parse_fault(text, plant) for text in texts]
    for a, b in itertools.combinations(faults, 2):
        component = plant.degradations[a.name].component
        overlap = max(a.onset, b.onset) < min(a.repair, b.repair)
        if overlap and component == plant.degradations[b.name].component:
            raise UserError(
                f"{a.name} and {b.name} overlap, and {component} has one state at a time; "
                "give each its own cycles, as in @2:5 and @5:8"
            )
    return faults


def _parse_fault(text: str, plant: type[Simulator]) -> Fault:
    match = FAULT_SYNTAX.fullmatch(text)
    if not match:
        raise UserError(f"--fault {text!r} is not of the form NAME[=SIZE[..SIZE]][@A:B]")
    name = match["name"]
    if name not in plant.degradations:
        raise UserError(f"{plant.name} has no fault {name!r}; {suggest(name, plant.degradations)}")
    degradation = plant.degradations[name]
    worst_state = list(degradation.states)[-1]
    first_size = match["first_size"] or worst_state
    fault = Fault(
        name,
        first_size=_size(first_size, name, degradation),
        last_size=_size(match["last_size"] or first_size, name, degradation),
        onset=int(match["onset"] or 0),
        repair=int(match["repair"]) if match["repair"] else math.inf,
    )
    grows_for_ever = match["last_size"] and not match["repair"]
    if fault.repair <= fault.onset or grows_for_ever:
        raise UserError(f"--fault {text!r} needs an end after its start, as in @2:10")
    return fault


def _size(text: str, name: str, degradation: Degradation) -> float:
    low, high = degradation.limits
    if text in degradation.states:
        return degradation.states[text]
    if re.fullmatch(r"\d*\.?\d+", text) and low <= float(text) <= high:
        return float(text)
    raise UserError(
        f"{text!r} is no size of {name}; give {low:g} to {high:g} ({degradation.unit}), "
        f"or one of {', '.join(degradation.states)}"
    )


def run_cycles(plant: Plant, faults: Sequence[Fault]) -> Iterator[Recording]:
    """One cycle after another, without end, each labelled with its state half-way through."""
    for cycle in itertools.count(SETTLING_CYCLE):
        # The last instant only closes the cycle, so what sets in with the next must not reach it.
        at = cycle + np.minimum(plant.t / plant.seconds, 1 - 1e-9)
        sizes = {name: np.full(len(at), size) for name, size in plant.healthy_sizes.items()}
        for fault in faults:
            sizes[fault.name] = fault.sizes(at, sizes[fault.name])
        streams = plant.cycle(sizes)
        if cycle != SETTLING_CYCLE:
            one_row = {sensor: stream[np.newaxis] for sensor, stream in streams.items()}
            half_way = {name: size[len(at) // 2] for name, size in sizes.items()}
            labels = np.array([plant.labels(half_way)])
            yield Recording(plant.seconds, one_row, labels, simulated=True)


def training_runs(
    plant: type[Plant], runs: int, cycles: int, seed: int, steps: Doubles = APERTURE_STEPS
) -> Iterator[Recording]:
    """The cycles of independent runs in steady conditions, which cover every state."""
    rng = np.random.default_rng(seed)
    for run in range(runs):
        if len(plant.machine().components) == 1:
            sizes = _one_fault_in_turn(plant, run, steps)
        else:
            sizes = random_faults(plant, rng)
        faults = [Fault(name, size, size) for name, size in sizes.items()]
        yield from itertools.islice(run_cycles(plant([seed, run + 1]), faults), cycles)


def _one_fault_in_turn(plant: type[Plant], run: int, steps: Doubles) -> dict[str, float]:
    """A round has a healthy run and then one of each fault. Each round takes the next step."""
    names = [None, *plant.degradations]
    round_number, turn = divmod(run, len(names))
    name = names[turn]
    if name is None:
        return {}
    (typical,) = plant.degradations[name].states.values()
    return {name: typical + steps[round_number % len(steps)]}


def random_faults(plant: type[Simulator], rng: np.random.Generator) -> dict[str, float]:
    """Each component is healthy or in any of its faulty states, all equally likely."""
    sizes = {}
    no_fault = 0
    for name, degradation in plant.degradations.items():
        typical = rng.choice([no_fault, *degradation.states.values()])
        if typical != no_fault:
            sizes[name] = typical * rng.uniform(*SIZE_SPREAD)
    return sizes
