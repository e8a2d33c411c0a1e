"""How far a sensor may be beyond its trained range, if the description suggests a condition."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle, Input
from edge_monitor.config.machine import Machine
from edge_monitor.inference.conditions import Conditions

# A temperature may be this far beyond its range, by its unit.
DEGREES_OF_ROOM = {"c": 3.0, "celsius": 3.0, "k": 3.0, "kelvin": 3.0, "f": 5.4, "fahrenheit": 5.4}
ROOM_OF_READING = 0.075  # Any other known condition may be, by this share of its usual reading.
SLOW_HZ = 1.0  # Beside faster sensors, one this slow and with no unit is taken for a temperature.
LEAST_SCALE = 0.1  # A sensor's values are scaled by at least this share of its room.


def known_room(machine: Machine, each: Input) -> float:
    """In the sensor's own unit. It is 0 unless the description suggests a condition."""
    if room := _room_of_temperature(machine, each):
        return room
    is_declared = machine.sensors[each.sensor].kind == "condition"
    return ROOM_OF_READING * abs(each.mean) if is_declared else 0.0


def _room_of_temperature(machine: Machine, each: Input) -> float:
    """It is 0 for a sensor that seems to be no temperature."""
    sensor = machine.sensors[each.sensor]
    if sensor.kind not in ("", "condition"):
        return 0.0
    if sensor.unit:
        unit = sensor.unit.lower().replace("℃", "c").removeprefix("degrees").removeprefix("deg")
        return DEGREES_OF_ROOM.get(unit.strip("°º "), 0.0)
    is_slow = sensor.hz <= SLOW_HZ < max(other.hz for other in machine.sensors.values())
    is_switch = each.mean == 1
    return ROOM_OF_READING * abs(each.mean) if is_slow and not is_switch else 0.0


def scaled_for_room(machine: Machine, inputs: list[Input]) -> list[Input]:
    """Normalizing cuts values off, and must not do so within the room of a very steady sensor."""
    return [
        replace(each, std=max(each.std, LEAST_SCALE * known_room(machine, each))) for each in inputs
    ]


def with_shared_temperatures(by_mode: Sequence[Bundle]) -> list[Bundle]:
    """A temperature that was normal in one mode is so in all, since any of them may start cold."""
    seen: dict[str, list[float]] = defaultdict(list)
    for bundle in by_mode:
        for each, ends in _temperatures(bundle).values():
            seen[each.sensor] += (ends * each.std + each.mean).tolist()
    bundles = []
    for bundle in by_mode:
        learnt = bundle.learnt
        if temperatures := _temperatures(bundle):
            conditions = Conditions.of(bundle.part("profile"))
            normal = conditions.normal.copy()
            for number, (each, _) in temperatures.items():
                ends = np.array([min(seen[each.sensor]), max(seen[each.sensor])])
                normal[:, number] = (ends - each.mean) / each.std
            arrays = conditions._replace(normal=normal).arrays()
            learnt = learnt | {f"profile/{name}": array for name, array in arrays.items()}
        bundles.append(bundle._replace(learnt=learnt))
    return bundles


def _temperatures(bundle: Bundle) -> dict[int, tuple[Input, Doubles]]:
    """By their numbers among the conditions, with the ends of their normal ranges."""
    machine = bundle.manifest.machine
    conditions = Conditions.of(bundle.part("profile"))
    inputs = [bundle.manifest.inputs[sensor] for sensor in conditions.sensors]
    return {
        number: (each, conditions.normal[:, number])
        for number, each in enumerate(inputs)
        if _room_of_temperature(machine, each)
    }
