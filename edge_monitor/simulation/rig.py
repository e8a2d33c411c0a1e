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

VALVE_OPENS = 9.3  # seconds into the cycle
LOAD_STEPS = {19: 10, 29: 10, 39: -10, 49: -5}  # second: bar, on top of 118 bar
HEAT_PER_VOLUME = 1.65e6  # of oil, in J/(m³ K)
TANK_HEAT = 1.2e5  # J/K
RADIATED = 55.0  # W/K
PER_BAR = LITRES_PER_MINUTE / BAR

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
            "cooler", "%", (0, 100), (90, 100), {"reduced_efficiency": 20, "near_failure": 3}
        ),
        "valve": Degradation(
            "valve",
            "s",
            (0, 1),
            (0, 0.02),
            {"small_lag": 0.1, "severe_lag": 0.2, "near_failure": 0.3},
        ),
        "pump": Degradation(
            "pump", "mm", (0, 0.6), (0, 0.08), {"weak_leakage": 0.25, "severe_leakage": 0.35}
        ),
        "accumulator": Degradation(
            "accumulator",
            "bar",
            (20, 140),
            (128, 132),
            {"slightly_reduced": 115, "severely_reduced": 100, "near_failure": 90},
        ),
    }
    noise: ClassVar = {
        **{"PS1": 0.15, "PS2": 0.15, "PS3": 0.05, "PS4": 0.02, "PS5": 0.02, "PS6": 0.02},
        **{"EPS1": 5.0, "FS1": 0.04, "FS2": 0.02, "VS1": 0.01, "CE": 0.2, "CP": 0.01, "SE": 0.2},
        **{f"TS{i}": 0.05 for i in range(1, 5)},
    }

    def __init__(self, seed: int | list[int]) -> None:
        super().__init__(seed)
        uniform = self.rng.uniform
        volumes = {
            "supply": Volume(0.3 * LITRE, 150 * BAR, accumulator=0.8 * LITRE, precharge=130 * BAR),
            "load": Volume(0.2 * LITRE, 125 * BAR),
            "return": Volume(0.2 * LITRE, 2 * BAR),
            **{
                name: Volume(0.5 * LITRE, 9 * BAR) for name in ("filter", "cooler in", "cooler out")
            },
        }
        oil = Oil(870 * uniform(0.99, 1.01), uniform(1.3e9, 1.6e9), 0.001, 2e4)
        self.circuit = Circuit(volumes, {"tank": 0.0}, BRANCHES, oil)
        self._ambient, self._temperature = uniform(18, 26), uniform(30, 60)
        self._load = 118 + uniform(-2, 2)

    def work(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        t, lag = self.t, sizes["valve"]
        fluidity = math.exp(0.04 * (self._temperature - 45))  # the inverse of viscosity
        # A worn valve answers late, and then moves slowly.
        opening = 1 - rise(t, lag / 3, 0.02 + lag / 5) + rise(t, VALVE_OPENS + lag, 0.02 + lag / 5)
        opening = np.minimum(opening, 1)
        load = self._load + sum(bar * rise(t, at, 0.03) for at, bar in LOAD_STEPS.items())
        load += sum(LOAD_STEPS.values()) * (
            1 - rise(t, 2, 0.3)
        )  # it resets while the valve is shut
        settings: dict[str, Setting] = {
            "pump": 8.6 * LITRES_PER_MINUTE * self.wander("speed", 0.998, 1.002, every=2),
            "pump leak": area(sizes["pump"]),
            "pump slip": 0.003 * PER_BAR * fluidity,
            "relief": 189 * BAR,
            "valve": area(1.8) * opening,
            "valve drain": area(1.0) * (1 - opening),
            "load": load * BAR,
            "return": area(3.3),
            "cooling pump": 10 * LITRES_PER_MINUTE,
            "filter": 12 * PER_BAR * fluidity,
            "cooler": 40 * PER_BAR * fluidity,
            "back pressure": 8 * BAR,
        }
        self.circuit.charge("supply", sizes["accumulator"][0] * BAR)
        pressure, flow, _ = self.circuit.run(self.seconds, settings)

        supply = pressure["supply"]
        power = 150 + supply * flow["pump"] / 0.9  # the motor's idle loss and efficiency
        shaking = supply * flow["pump"] + 3 * supply * (flow["pump leak"] + flow["relief"] / 10)
        return {
            **{f"PS{i}": p / BAR for i, p in enumerate(pressure.values(), 1)},
            "EPS1": power,
            "FS1": _means(flow["return"], 10) / LITRES_PER_MINUTE,
            "FS2": _means(flow["cooler"], 10) / LITRES_PER_MINUTE,
            "VS1": 0.012 * np.sqrt(_means(shaking, 1)),
            "SE": 100 * _means(pressure["load"] * flow["return"], 1) / _means(power, 1),
            **self._heat(
                _means(power, 1), _means(flow["cooler"], 1), sizes["cooler"][:-1:HZ], supply
            ),
        }

    def _heat(
        self, power: Doubles, cooling: Doubles, cooler: Doubles, supply: Doubles
    ) -> dict[str, Doubles]:
        """The motor's power ends as heat in the tank, which the cooler and the walls give off."""
        # Even a stopped fan leaves some convection.
        effectiveness = 1 - np.exp(-0.2 - 0.45 * np.sqrt(cooler / 100))
        conductance = effectiveness * cooling * HEAT_PER_VOLUME
        tank = np.empty(len(power))
        for second in range(len(tank)):
            tank[second] = self._temperature
            shed = (conductance[second] + RADIATED) * (self._temperature - self._ambient)
            self._temperature += (power[second] - shed) / TANK_HEAT
        excess = tank - self._ambient
        return {
            "TS1": tank,
            "TS2": tank + 0.6 * _means(supply, 1) / HEAT_PER_VOLUME,  # warmed by being throttled
            "TS3": tank,
            "TS4": tank - effectiveness * excess,
            "CE": 100 * effectiveness,
            "CP": conductance * excess / 1000,
        }


def _means(signal: Doubles, hz: int) -> Doubles:
    """What a slower instrument reads."""
    means: Doubles = signal.reshape(-1, HZ // hz).mean(1)
    return means
