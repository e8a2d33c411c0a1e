"""The temperature of the press's oil, which all of the motor's work ends in."""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles

WARM = 50.0  # The sizes of faults are those at this many °C.
HEAT_CAPACITY = 1.2e5  # J/K, of the tank and its oil
WALL_CONDUCTANCE = 12.0  # W/K
COOLING_FLOW = 275.0  # W/K, which is 10 l/min
TRANSFER_UNITS = 0.13  # This is a clean cooler's conductance over the cooling flow.
IDLE_LOSS = 650.0  # W, from the drag of both pumps

# Vogel's law with these two constants gives the viscosity of ISO VG 46 oil.
VOGEL_SLOPE = 839.0
VOGEL_OFFSET = 95.0


class Tank:
    def __init__(self, room: float, is_held_warm: bool) -> None:
        self.room = room
        self.oil = WARM if is_held_warm else room
        self._is_held_warm = is_held_warm

    @property
    def fluidity(self) -> float:
        """The viscosity of warm oil over that of this oil."""
        return math.exp(VOGEL_SLOPE * (1 / (WARM + VOGEL_OFFSET) - 1 / (self.oil + VOGEL_OFFSET)))

    def run(self, seconds: int, power: float, fouling: float) -> tuple[Doubles, Doubles]:
        """The temperatures in the tank and after the cooler, in each second of work."""
        effectiveness = 1 - math.exp(-TRANSFER_UNITS * (1 - fouling / 100))
        oil = self._follow(seconds, IDLE_LOSS + power, effectiveness * COOLING_FLOW)
        return oil, oil - effectiveness * (oil - self.room)

    def rest(self, seconds: int) -> Doubles:
        """The temperature in each second, with the pumps and the fan switched off."""
        return self._follow(seconds, power=0.0, cooling=0.0)

    def _follow(self, seconds: int, power: float, cooling: float) -> Doubles:
        if self._is_held_warm:
            return np.full(seconds, WARM)
        conductance = WALL_CONDUCTANCE + cooling
        settled = self.room + power / conductance
        left = np.exp(-conductance / HEAT_CAPACITY * np.arange(seconds + 1))
        oil: Doubles = settled + (self.oil - settled) * left
        self.oil = float(oil[-1])
        return oil[:-1]
