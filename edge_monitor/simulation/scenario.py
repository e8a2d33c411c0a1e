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
from edge_monitor.simulation.plant import Degradation, Plant

SEVERITIES = np.linspace(-0.5, 0.5, 11)  # mm around the typical aperture: 1 to 2, and 3 to 4


class Fault(NamedTuple):
    """Sets in at one size, grows evenly to another, and is repaired. Times are in cycles."""

    name: str
    first_size: float
    last_size: float
    onset: float = 0
    repair: float = math.inf

    def sizes(self, at: Doubles, otherwise: Doubles) -> Doubles:
        grown = (at - self.onset) / (self.repair - self.onset)
        size = self.first_size + grown * (self.last_size - self.first_size)
        # A fault from the very start is there during the warm-up too.
        begun = (at >= self.onset) | (self.onset == 0)
        return np.where(
            begun & (at < self.repair), np.where(at < 0, self.first_size, size), otherwise
        )


def parse_faults(texts: Iterable[str], plant: type[Plant]) -> list[Fault]:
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


def _parse_fault(text: str, plant: type[Plant]) -> Fault:
    match = re.fullmatch(r"(\w+)(?:=([\w.]+?)(?:\.\.([\w.]+))?)?(?:@(\d+)(?::(\d*))?)?", text)
    if not match:
        raise UserError(f"--fault {text!r} is not of the form NAME[=SIZE[..SIZE]][@A:B]")
    name, first, last, onset, repair = match.groups()
    if name not in plant.degradations:
        raise UserError(f"{plant.name} has no fault {name!r}; {suggest(name, plant.degradations)}")
    degradation = plant.degradations[name]
    first = first or [*degradation.states][-1]
    sizes = _size(first, name, degradation), _size(last or first, name, degradation)
    fault = Fault(name, *sizes, int(onset or 0), int(repair) if repair else math.inf)
    if fault.repair <= fault.onset or (last and not repair):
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
    components = plant.machine().components
    for cycle in itertools.count(-1):  # the first lets the circuit settle, and is not shown
        # The last instant only closes the cycle, so what sets in with the next must not reach it.
        at = cycle + np.minimum(plant.t / plant.seconds, 1 - 1e-9)
        sizes = {name: np.full(len(at), size) for name, size in plant.healthy.items()}
        for fault in faults:
            sizes[fault.name] = fault.sizes(at, sizes[fault.name])
        streams = plant.cycle(sizes)
        labels = dict.fromkeys(components, 0)
        for name, degradation in plant.degradations.items():
            if state := degradation.state(sizes[name][len(at) // 2]):
                states = [each.name for each in components[degradation.component].states]
                labels[degradation.component] = states.index(state)
        if cycle >= 0:
            streams = {sensor: stream[None] for sensor, stream in streams.items()}
            yield Recording(plant.seconds, streams, np.array([[*labels.values()]]), simulated=True)


def survey(
    plant: type[Plant], runs: int, cycles: int, seed: int, severities: Doubles = SEVERITIES
) -> Iterator[Recording]:
    """Independent runs in steady conditions that cover every state: a set to train on."""
    rng = np.random.default_rng(seed)
    names = list(plant.degradations)
    for run in range(runs):
        sizes = {}
        if len(plant.machine().components) == 1:
            # One fault at a time: healthy and then each in turn, stepping through the severities.
            turn, index = divmod(run, len(names) + 1)
            for name in names[index - 1 : index]:
                (typical,) = plant.degradations[name].states.values()
                sizes[name] = typical + severities[turn % len(severities)]
        else:
            for name, degradation in plant.degradations.items():
                if size := rng.choice([0, *degradation.states.values()]):
                    sizes[name] = size * rng.uniform(0.985, 1.015)
        faults = [Fault(name, size, size) for name, size in sizes.items()]
        yield from itertools.islice(run_cycles(plant([seed, run + 1]), faults), cycles)
