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
PUMP_FLOW = 5000 * 0.015 * LITRES_PER_MINUTE  # r/min × litres per turn
VALVE_GAIN = 100 * LITRES_PER_MINUTE / MPA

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
    **{f"feed {side}": Branch(ORIFICE, "valve", side) for side in "ab"},
    **{f"drain {side}": Branch(ORIFICE, side, "tank") for side in "ab"},
    **{f"leak {side}": Branch(ORIFICE, side, "tank") for side in "ab"},
    # Check valves that refill a chamber which the load drags open.
    **{f"refill {side}": Branch(RELIEF, "tank", side, 2 * VALVE_GAIN) for side in "ab"},
}


def _leak(state: str) -> Degradation:
    return Degradation("system", "mm", (0, 3), (0.1, 0.3), {state: 1.5})


class Aircraft(Plant):
    name = "sim-aircraft"
    seconds = 18
    degradations: ClassVar = {
        "pump_internal_leak": _leak("pump_internal_leak"),
        "filter_clogged": Degradation("system", "mm", (2, 8), (5, 7), {"filter_clogged": 3.5}),
        "pump_outlet_leak": _leak("pump_outlet_leak"),
        "actuator_leak": _leak("actuator_leak"),
        "clamp_fracture": _leak("clamp_fracture"),
    }
    noise: ClassVar = {f"P{i}": 0.5 for i in range(1, 7)} | {f"Q{i}": 0.3 for i in range(1, 7)}

    def __init__(self, seed: int | list[int]) -> None:
        super().__init__(seed)
        uniform = self.rng.uniform
        volumes = {
            "pump": Volume(0.3 * LITRE, SUPPLY),
            "outlet": Volume(0.3 * LITRE, SUPPLY),
            "manifold": Volume(0.5 * LITRE, SUPPLY, accumulator=1 * LITRE, precharge=13 * MPA),
            "valve": Volume(0.3 * LITRE, SUPPLY),
            "a": Volume(3 * LITRE, SUPPLY / 2),
            "b": Volume(3 * LITRE, SUPPLY / 2),
        }
        oil = Oil(1003 * uniform(0.99, 1.01), uniform(1.2e9, 1.7e9), 0.001, uniform(1e4, 4e4))
        piston = Piston(4, 5, 40e-4, 200.0, uniform(1.3e5, 1.9e5), 6e4, uniform(500, 1500))
        reservoirs = {"tank": 0.34 * MPA, "overboard": 0.0}
        self.circuit = Circuit(volumes, reservoirs, BRANCHES, oil, piston)
        self._steady_load = uniform(-4e3, 4e3)
        self._valve_opening = area(uniform(1.8, 2.1))
        # Two faults have two possible places. A run has one of them; the other stays sound.
        self._leaking_sides = self.rng.permutation(["leak a", "leak b"])
        self._clamps = self.rng.permutation(["manifold clamp", "valve clamp"])

    def work(self, sizes: dict[str, Doubles]) -> dict[str, Doubles]:
        t, lag, closed = self.t, 0.04, area(0.25)  # a closed spool still seeps
        right = closed + self._valve_opening * (rise(t, 2, lag) - rise(t, 8, lag))
        left = closed + self._valve_opening * (rise(t, 10, lag) - rise(t, 16, lag))
        settings: dict[str, Setting] = {
            "pump": PUMP_FLOW,
            "pump leak": area(sizes["pump_internal_leak"]),
            "line": area(8),
            "outlet leak": area(sizes["pump_outlet_leak"]),
            "filter": area(sizes["filter_clogged"]),
            "relief": 23.9 * MPA,
            "users": area(self.wander("users", 0.55, 0.85, every=3)),
            "throttle": area(5),
            self._clamps[0]: area(sizes["clamp_fracture"]),
            self._clamps[1]: area(0.1),
            self._leaking_sides[0]: area(sizes["actuator_leak"]),
            self._leaking_sides[1]: area(0.1),
            **{"feed a": right, "drain b": right, "feed b": left, "drain a": left},
            **{"refill a": 0.5 * BAR, "refill b": 0.5 * BAR},
        }
        gusts = self.wander("gusts", -2e3, 2e3, every=0.5)
        pressure, flow, _ = self.circuit.run(self.seconds, settings, self._steady_load + gusts)
        flows = [flow[name] for name in ("pump", "line", "filter", "throttle")]
        flows += [flow[f"feed {side}"] - flow[f"drain {side}"] for side in "ab"]
        return {f"P{i}": p / BAR for i, p in enumerate(pressure.values(), 1)} | {
            f"Q{i}": q / LITRES_PER_MINUTE for i, q in enumerate(flows, 1)
        }
