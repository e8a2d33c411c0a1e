"""What the simulated machines have in common: faults of some size, and imperfect sensors."""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.machine import Machine, load_machine
from edge_monitor.simulation.circuit import Circuit, times


class Degradation(NamedTuple):
    """One thing that can go wrong, measured by a physical size."""

    component: str
    unit: str
    limits: tuple[float, float]  # of what can be simulated
    healthy: tuple[float, float]  # each run draws its own from this range
    states: dict[str, float]  # the typical size of each faulty state

    def state(self, size: float) -> str | None:
        """The nearest faulty state, or None for a size no worse than the healthy range."""
        low, high = self.healthy
        if size <= high if min(self.states.values()) > high else size >= low:
            return None
        return min(self.states, key=lambda state: abs(self.states[state] - size))


class Plant(ABC):
    """One run of a machine: its seed settles the load, the oil and each sensor's errors."""

    name: ClassVar[str]
    seconds: ClassVar[float]  # of the working cycle
    degradations: ClassVar[dict[str, Degradation]]
    noise: ClassVar[dict[str, float]]  # each sensor's typical standard deviation
    circuit: Circuit

    def __init__(self, seed: int | list[int]) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.t = times(self.seconds)
        self.healthy = {name: rng.uniform(*d.healthy) for name, d in self.degradations.items()}
        self._errors = {
            sensor: (rng.normal(1, 0.003), rng.normal(0, noise / 3), noise * rng.uniform(0.5, 1.5))
            for sensor, noise in self.noise.items()
        }
        self._wandered: dict[str, float] = {}

    @classmethod
    @cache
    def machine(cls) -> Machine:
        return load_machine(cls.name)

    @abstractmethod
    def work(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        """Run a cycle, given each degradation's size at the times `t`. Returns the true values."""

    def cycle(self, sizes: dict[str, Doubles]) -> dict[str, Floats]:
        """Run a cycle, and return what the sensors read."""
        measured = {}
        for sensor, true in self.work(sizes).items():
            gain, offset, noise = self._errors[sensor]
            reading = gain * true + self.rng.normal(offset, noise, len(true))
            measured[sensor] = reading.round(3).astype(np.float32)
        return measured

    def wander(self, name: str, low: float, high: float, every: float) -> Doubles:
        """A disturbance that heads for a new random value `every` few seconds, across cycles."""
        knots = self.rng.uniform(low, high, round(self.seconds / every) + 1)
        knots[0], self._wandered[name] = self._wandered.get(name, knots[0]), knots[-1]
        return np.interp(self.t, np.linspace(0, self.seconds, len(knots)), knots)
