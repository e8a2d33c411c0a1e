"""What the simulated machines have in common: faults of some size, and imperfect sensors.

A seed must go on giving the same data, so the order in which random numbers are drawn matters.
"""

from abc import ABC, abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.machine import Machine, load_machine
from edge_monitor.simulation.circuit import Circuit, times

GAIN_DEVIATION = 0.003
DECIMALS = 3  # The sensors' readings have this many.


class Degradation(NamedTuple):
    """One thing that can go wrong, measured by a physical size."""

    component: str
    unit: str
    limits: tuple[float, float]  # Only sizes within these can be simulated.
    healthy: tuple[float, float]  # Each run draws its own healthy size from this range.
    states: dict[str, float]  # Each faulty state has a typical size, and the worst comes last.

    def state(self, size: float) -> str | None:
        """The nearest faulty state, or None for a size that is no worse than the healthy range."""
        low, high = self.healthy
        larger_is_worse = min(self.states.values()) > high
        is_healthy = size <= high if larger_is_worse else size >= low
        if is_healthy:
            return None
        return min(self.states, key=lambda state: abs(self.states[state] - size))


class SensorError(NamedTuple):
    gain: float
    offset: float
    noise: float  # This is a standard deviation.


class Simulator:
    """One run of a machine. Its seed settles the load, the oil and each sensor's errors."""

    name: ClassVar[str]
    degradations: ClassVar[dict[str, Degradation]]
    noise: ClassVar[dict[str, float]]  # Each sensor has a typical standard deviation.

    def __init__(self, seed: int | list[int]) -> None:
        self.rng = np.random.default_rng(seed)
        self.healthy_sizes = {
            name: self.rng.uniform(*degradation.healthy)
            for name, degradation in self.degradations.items()
        }
        self._errors = {sensor: self._draw_error(noise) for sensor, noise in self.noise.items()}

    @classmethod
    @cache
    def machine(cls) -> Machine:
        return load_machine(cls.name)

    def measure(self, sensor: str, signal: Doubles) -> Doubles:
        error = self._errors[sensor]
        return error.gain * signal + self.rng.normal(error.offset, error.noise, len(signal))

    def labels(self, sizes: dict[str, float]) -> list[int]:
        """The number of each component's state. The healthy state is the first."""
        components = self.machine().components
        labels = dict.fromkeys(components, 0)
        for name, degradation in self.degradations.items():
            if state := degradation.state(sizes[name]):
                states = [each.name for each in components[degradation.component].states]
                labels[degradation.component] = states.index(state)
        return list(labels.values())

    def _draw_error(self, typical_noise: float) -> SensorError:
        return SensorError(
            gain=self.rng.normal(1, GAIN_DEVIATION),
            offset=self.rng.normal(0, typical_noise / 3),
            noise=typical_noise * self.rng.uniform(0.5, 1.5),
        )


class Plant(Simulator, ABC):
    """A machine whose cycles all last equally long."""

    seconds: ClassVar[float]  # The working cycle lasts this long.
    circuit: Circuit

    def __init__(self, seed: int | list[int]) -> None:
        super().__init__(seed)
        self.t = times(self.seconds)
        self._disturbances: dict[str, float] = {}  # Each had this value when the last cycle ended.

    @abstractmethod
    def true_signals(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        """Runs a cycle, given each degradation's size at the times `t`."""

    def cycle(self, sizes: dict[str, Doubles]) -> dict[str, Floats]:
        """Runs a cycle, and returns what the sensors read."""
        return {
            sensor: self.measure(sensor, signal).round(DECIMALS).astype(np.float32)
            for sensor, signal in self.true_signals(sizes).items()
        }

    def disturbance(self, name: str, low: float, high: float, every: float) -> Doubles:
        """Heads for a new random value `every` few seconds, and goes on from the last cycle."""
        knots = self.rng.uniform(low, high, round(self.seconds / every) + 1)
        knots[0] = self._disturbances.get(name, knots[0])
        self._disturbances[name] = knots[-1]
        return np.interp(self.t, np.linspace(0, self.seconds, len(knots)), knots)
