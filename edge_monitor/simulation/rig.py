"""A test rig with a working circuit and a cooling circuit. docs/simulation.md draws it."""

import math
from typing import ClassVar

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.simulation.circuit import (
    BAR,
    LITRE,
    LITRES_PER_MINUTE,
    Branch,
    Circuit,
    Setting,
    Volume,
    area,
    rise,
)
from edge_monitor.simulation.physics import ORIFICE, PIPE, PUMP, RELIEF, Oil
from edge_monitor.simulation.plant import Degradation, Plant
from edge_monitor.simulation.solver import HZ

VALVE_OPENS = 9.3  # The valve is told to shut as the cycle starts, and to open at this second.
BASE_LOAD = 118  # bar
LOAD_STEPS = {19: 10, 29: 10, 39: -10, 49: -5}  # At each second, the load changes by so many bar.
LOAD_RESETS = 2  # At this second, while the valve is shut, the load returns to its base.
PER_BAR = LITRES_PER_MINUTE / BAR

MOTOR_IDLE_LOSS = 150  # W
MOTOR_EFFICIENCY = 0.9
OIL_HEAT_CAPACITY = 1.65e6  # J/(m³ K)
TANK_HEAT_CAPACITY = 1.2e5  # J/K
WALL_CONDUCTANCE = 55.0  # W/K
REFERENCE_TEMPERATURE = 45  # The conductances below are those at this many °C.
THINNING_PER_KELVIN = 0.04

FLOW_HZ = 10
SLOW_HZ = 1

# The pressures PS1 to PS6 are those of these volumes.
VOLUMES = {
    "supply": Volume(0.3 * LITRE, 150 * BAR, accumulator=0.8 * LITRE, precharge=130 * BAR),
    "load": Volume(0.2 * LITRE, 125 * BAR),
    "return": Volume(0.2 * LITRE, 2 * BAR),
    "filter": Volume(0.5 * LITRE, 9 * BAR),
    "cooler in": Volume(0.5 * LITRE, 9 * BAR),
    "cooler out": Volume(0.5 * LITRE, 9 * BAR),
}
BRANCHES = {
    "pump": Branch(PUMP, "tank", "supply", math.inf),
    "pump leak": Branch(ORIFICE, "supply", "tank"),
    "pump slip": Branch(PIPE, "supply", "tank"),
    "relief": Branch(RELIEF, "supply", "tank", 4 * PER_BAR),
    "valve": Branch(ORIFICE, "supply", "load"),
    "valve drain": Branch(ORIFICE, "load", "tank"),
    "load": Branch(RELIEF, "load", "return", 5 * PER_BAR),
    "return": Branch(ORIFICE, "return", "tank"),
    "cooling pump": Branch(PUMP, "tank", "filter", math.inf),
    "filter": Branch(PIPE, "filter", "cooler in"),
    "cooler": Branch(PIPE, "cooler in", "cooler out"),
    "back pressure": Branch(RELIEF, "cooler out", "tank", 10 * PER_BAR),
}


class Rig(Plant):
    name = "sim-rig"
    seconds = 60
    degradations: ClassVar = {
        "cooler": Degradation(
            "cooler",
            "%",
            limits=(0, 100),
            healthy=(90, 100),
            states={"reduced_efficiency": 20, "near_failure": 3},
        ),
        "valve": Degradation(
            "valve",
            "s",
            limits=(0, 1),
            healthy=(0, 0.02),
            states={"small_lag": 0.1, "severe_lag": 0.2, "near_failure": 0.3},
        ),
        "pump": Degradation(
            "pump",
            "mm",
            limits=(0, 0.6),
            healthy=(0, 0.08),
            states={"weak_leakage": 0.25, "severe_leakage": 0.35},
        ),
        "accumulator": Degradation(
            "accumulator",
            "bar",
            limits=(20, 140),
            healthy=(128, 132),
            states={"slightly_reduced": 115, "severely_reduced": 100, "near_failure": 90},
        ),
    }
    noise: ClassVar = {
        "PS1": 0.15,
        "PS2": 0.15,
        "PS3": 0.05,
        "PS4": 0.02,
        "PS5": 0.02,
        "PS6": 0.02,
        "EPS1": 5.0,
        "FS1": 0.04,
        "FS2": 0.02,
        "VS1": 0.01,
        "CE": 0.2,
        "CP": 0.01,
        "SE": 0.2,
        "TS1": 0.05,
        "TS2": 0.05,
        "TS3": 0.05,
        "TS4": 0.05,
    }

    def __init__(self, seed: int | list[int]) -> None:
        super().__init__(seed)
        uniform = self.rng.uniform
        oil = Oil(
            density=870 * uniform(0.99, 1.01),
            bulk_modulus=uniform(1.3e9, 1.6e9),
            gas=0.001,
            transition=2e4,
        )
        self.circuit = Circuit(VOLUMES, {"tank": 0.0}, BRANCHES, oil)
        self._ambient = uniform(18, 26)
        self._temperature = uniform(30, 60)
        self._base_load = BASE_LOAD + uniform(-2, 2)

    def true_signals(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        self.circuit.set_precharge("supply", sizes["accumulator"][0] * BAR)
        pressure, flow, _ = self.circuit.run(self.seconds, self._settings(sizes))
        supply = pressure["supply"]
        pump_power = supply * flow["pump"]
        motor_power = MOTOR_IDLE_LOSS + pump_power / MOTOR_EFFICIENCY
        useful_power = pressure["load"] * flow["return"]
        # No structure is modelled: vibration simply grows with the power and with what is spilt.
        shaking = pump_power + 3 * supply * (flow["pump leak"] + flow["relief"] / 10)

        signals = {f"PS{n}": pressure[volume] / BAR for n, volume in enumerate(VOLUMES, 1)}
        signals["EPS1"] = motor_power
        signals["FS1"] = _means(flow["return"], FLOW_HZ) / LITRES_PER_MINUTE
        signals["FS2"] = _means(flow["cooler"], FLOW_HZ) / LITRES_PER_MINUTE
        signals["VS1"] = 0.012 * np.sqrt(_means(shaking, SLOW_HZ))
        signals["SE"] = 100 * _means(useful_power, SLOW_HZ) / _means(motor_power, SLOW_HZ)
        return signals | self._heat(
            power=_means(motor_power, SLOW_HZ),
            cooling_flow=_means(flow["cooler"], SLOW_HZ),
            efficiency=sizes["cooler"][:-1:HZ],
            supply=_means(supply, SLOW_HZ),
        )

    def _settings(self, sizes: dict[str, Doubles]) -> dict[str, Setting]:
        fluidity = math.exp(THINNING_PER_KELVIN * (self._temperature - REFERENCE_TEMPERATURE))
        opening = self._valve_opening(sizes["valve"])
        return {
            "pump": 8.6 * LITRES_PER_MINUTE * self.disturbance("speed", 0.998, 1.002, every=2),
            "pump leak": area(sizes["pump"]),
            "pump slip": 0.003 * PER_BAR * fluidity,
            "relief": 189 * BAR,
            "valve": area(1.8) * opening,
            "valve drain": area(1.0) * (1 - opening),
            "load": self._load() * BAR,
            "return": area(3.3),
            "cooling pump": 10 * LITRES_PER_MINUTE,
            "filter": 12 * PER_BAR * fluidity,
            "cooler": 40 * PER_BAR * fluidity,
            "back pressure": 8 * BAR,
        }

    def _valve_opening(self, lag: Doubles) -> Doubles:
        """A worn valve answers late, and then moves slowly."""
        slowness = 0.02 + lag / 5
        shutting = rise(self.t, lag / 3, slowness)
        opening = rise(self.t, VALVE_OPENS + lag, slowness)
        return np.minimum(1 - shutting + opening, 1)

    def _load(self) -> Setting:
        """The load in bar. A cycle begins with the load that the one before ended with."""
        steps = sum(bar * rise(self.t, second, 0.03) for second, bar in LOAD_STEPS.items())
        left_over = sum(LOAD_STEPS.values()) * (1 - rise(self.t, LOAD_RESETS, 0.3))
        return self._base_load + steps + left_over

    def _heat(
        self, power: Doubles, cooling_flow: Doubles, efficiency: Doubles, supply: Doubles
    ) -> dict[str, Doubles]:
        """The motor's power ends as heat in the tank, which the cooler and the walls give off.

        Each argument has a value per second.
        """
        # Even a stopped fan leaves some convection.
        effectiveness = 1 - np.exp(-0.2 - 0.45 * np.sqrt(efficiency / 100))
        conductance = effectiveness * cooling_flow * OIL_HEAT_CAPACITY
        tank = np.empty(len(power))
        for second in range(len(tank)):
            tank[second] = self._temperature
            shed = (conductance[second] + WALL_CONDUCTANCE) * (self._temperature - self._ambient)
            self._temperature += (power[second] - shed) / TANK_HEAT_CAPACITY
        above_ambient = tank - self._ambient
        warming_by_throttling = 0.6 * supply / OIL_HEAT_CAPACITY
        return {
            "TS1": tank,
            "TS2": tank + warming_by_throttling,
            "TS3": tank,
            "TS4": tank - effectiveness * above_ambient,
            "CE": 100 * effectiveness,
            "CP": conductance * above_ambient / 1000,
        }


def _means(signal: Doubles, hz: int) -> Doubles:
    """What a slower instrument reads."""
    means: Doubles = signal.reshape(-1, HZ // hz).mean(1)
    return means
