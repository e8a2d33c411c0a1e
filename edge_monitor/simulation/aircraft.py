"""An aircraft's hydraulic system, driving one control surface. docs/simulation.md draws it."""

from typing import ClassVar

from edge_monitor.base.arrays import Doubles
from edge_monitor.simulation.circuit import (
    BAR,
    LITRE,
    LITRES_PER_MINUTE,
    MPA,
    Branch,
    Circuit,
    Setting,
    Volume,
    area,
    rise,
)
from edge_monitor.simulation.physics import ATMOSPHERE, ORIFICE, PUMP, RELIEF, Oil, Piston
from edge_monitor.simulation.plant import Degradation, Plant

SUPPLY = 20.69 * MPA
PUMP_SPEED = 5000  # r/min
PUMP_DISPLACEMENT = 0.015  # litres per turn
PUMP_FLOW = PUMP_SPEED * PUMP_DISPLACEMENT * LITRES_PER_MINUTE
VALVE_GAIN = 100 * LITRES_PER_MINUTE / MPA
SOUND_LEAK = 0.1  # mm
CLOSED_SPOOL = 0.25  # A closed spool still seeps like an aperture of this many millimetres.
SPOOL_LAG = 0.04  # s
# The control valve is open to each side between these seconds of the cycle.
RIGHT = (2, 8)
LEFT = (10, 16)

# The pressures P1 to P6 are those of these volumes. The actuator's chambers are a and b.
VOLUMES = {
    "pump": Volume(0.3 * LITRE, SUPPLY),
    "outlet": Volume(0.3 * LITRE, SUPPLY),
    "manifold": Volume(0.5 * LITRE, SUPPLY, accumulator=1 * LITRE, precharge=13 * MPA),
    "valve": Volume(0.3 * LITRE, SUPPLY),
    "a": Volume(3 * LITRE, SUPPLY / 2),
    "b": Volume(3 * LITRE, SUPPLY / 2),
}
RESERVOIRS = {"tank": 0.34 * MPA, "overboard": 0.0}
BRANCHES = {
    "pump": Branch(PUMP, "tank", "pump", SUPPLY + ATMOSPHERE),
    "pump leak": Branch(ORIFICE, "pump", "tank"),
    "line": Branch(ORIFICE, "pump", "outlet"),
    "outlet leak": Branch(ORIFICE, "outlet", "overboard"),
    "filter": Branch(ORIFICE, "outlet", "manifold"),
    "relief": Branch(RELIEF, "manifold", "tank", VALVE_GAIN),
    "users": Branch(ORIFICE, "manifold", "tank"),
    "manifold clamp": Branch(ORIFICE, "manifold", "overboard"),
    "throttle": Branch(ORIFICE, "manifold", "valve"),
    "valve clamp": Branch(ORIFICE, "valve", "overboard"),
    "feed a": Branch(ORIFICE, "valve", "a"),
    "feed b": Branch(ORIFICE, "valve", "b"),
    "drain a": Branch(ORIFICE, "a", "tank"),
    "drain b": Branch(ORIFICE, "b", "tank"),
    "leak a": Branch(ORIFICE, "a", "tank"),
    "leak b": Branch(ORIFICE, "b", "tank"),
    # These check valves refill a chamber that the load drags open.
    "refill a": Branch(RELIEF, "tank", "a", 2 * VALVE_GAIN),
    "refill b": Branch(RELIEF, "tank", "b", 2 * VALVE_GAIN),
}


def _leak(state: str) -> Degradation:
    return Degradation("system", "mm", limits=(0, 3), healthy=(0.1, 0.3), states={state: 1.5})


class Aircraft(Plant):
    name = "sim-aircraft"
    seconds = 18
    degradations: ClassVar = {
        "pump_internal_leak": _leak("pump_internal_leak"),
        "filter_clogged": Degradation(
            "system", "mm", limits=(2, 8), healthy=(5, 7), states={"filter_clogged": 3.5}
        ),
        "pump_outlet_leak": _leak("pump_outlet_leak"),
        "actuator_leak": _leak("actuator_leak"),
        "clamp_fracture": _leak("clamp_fracture"),
    }
    noise: ClassVar = {
        **dict.fromkeys(["P1", "P2", "P3", "P4", "P5", "P6"], 0.5),
        **dict.fromkeys(["Q1", "Q2", "Q3", "Q4", "Q5", "Q6"], 0.3),
    }

    def __init__(self, seed: int | list[int]) -> None:
        super().__init__(seed)
        uniform = self.rng.uniform
        oil = Oil(
            density=1003 * uniform(0.99, 1.01),
            bulk_modulus=uniform(1.2e9, 1.7e9),
            gas=0.001,
            transition=uniform(1e4, 4e4),
        )
        piston = Piston(
            a=list(VOLUMES).index("a"),
            b=list(VOLUMES).index("b"),
            area=40e-4,
            mass=200.0,
            stiffness=uniform(1.3e5, 1.9e5),
            damping=6e4,
            friction=uniform(500, 1500),
        )
        self.circuit = Circuit(VOLUMES, RESERVOIRS, BRANCHES, oil, piston)
        self._steady_load = uniform(-4e3, 4e3)
        self._valve_opening = area(uniform(1.8, 2.1))
        # Two of the faults have two possible places. A run has one, and the other stays sound.
        self._faulty_port, self._sound_port = self.rng.permutation(["leak a", "leak b"])
        clamps = ["manifold clamp", "valve clamp"]
        self._faulty_clamp, self._sound_clamp = self.rng.permutation(clamps)

    def true_signals(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        settings = self._settings(sizes)
        gusts = self.disturbance("gusts", -2e3, 2e3, every=0.5)
        pressure, flow, _ = self.circuit.run(self.seconds, settings, self._steady_load + gusts)
        inflows = [
            flow["pump"],
            flow["line"],
            flow["filter"],
            flow["throttle"],
            flow["feed a"] - flow["drain a"],
            flow["feed b"] - flow["drain b"],
        ]
        signals = {}
        for number, volume in enumerate(VOLUMES, 1):
            signals[f"P{number}"] = pressure[volume] / BAR
        for number, inflow in enumerate(inflows, 1):
            signals[f"Q{number}"] = inflow / LITRES_PER_MINUTE
        return signals

    def _settings(self, sizes: dict[str, Doubles]) -> dict[str, Setting]:
        right = self._spool_area(*RIGHT)
        left = self._spool_area(*LEFT)
        return {
            "pump": PUMP_FLOW,
            "pump leak": area(sizes["pump_internal_leak"]),
            "line": area(8),
            "outlet leak": area(sizes["pump_outlet_leak"]),
            "filter": area(sizes["filter_clogged"]),
            "relief": 23.9 * MPA,
            "users": area(self.disturbance("users", 0.55, 0.85, every=3)),
            "throttle": area(5),
            self._faulty_clamp: area(sizes["clamp_fracture"]),
            self._sound_clamp: area(SOUND_LEAK),
            self._faulty_port: area(sizes["actuator_leak"]),
            self._sound_port: area(SOUND_LEAK),
            "feed a": right,
            "drain b": right,
            "feed b": left,
            "drain a": left,
            "refill a": 0.5 * BAR,
            "refill b": 0.5 * BAR,
        }

    def _spool_area(self, opens: float, closes: float) -> Setting:
        share_open = rise(self.t, opens, SPOOL_LAG) - rise(self.t, closes, SPOOL_LAG)
        return area(CLOSED_SPOOL) + self._valve_opening * share_open
