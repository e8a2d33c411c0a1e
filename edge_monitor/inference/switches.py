"""Switches that never moved in training, such as a filter's "clean" contact.

A model can have learnt nothing from them, so each is watched by itself: when it changes, it has
tripped. That is a fault of the machine, and no stuck sensor. A switch that did move is an ordinary
input, except that it may stay on or off for any time.
"""

import numpy as np

from edge_monitor.base.arrays import Flags, Floats
from edge_monitor.config.bundle import Manifest
from edge_monitor.config.machine import DATA, UNKNOWN, Component, Sensor, State
from edge_monitor.inference.profile import LeftOut
from edge_monitor.protocol.messages import Evidence, Verdict
from edge_monitor.windows.normalizer import offsets

NORMAL = State("normal", "ok")
TRIPPED = State("tripped", "warning", advice="Find out why this switch has changed.")
HALF_WAY = 0.5  # A switch has changed once it is this far from where it was.


def declared_switches(manifest: Manifest) -> Flags:
    """Which inputs the description calls switches."""
    sensors = manifest.machine.sensors
    return np.array([sensors[each.sensor].kind == "switch" for each in manifest.inputs])


def _is_switch(sensor: Sensor, constant_value: float) -> bool:
    if sensor.kind:
        return sensor.kind == "switch"
    return constant_value in (0, 1) and not sensor.unit


class Switches:
    def __init__(self, manifest: Manifest, constant: Flags) -> None:
        machine = manifest.machine
        self._seconds = machine.window.seconds
        self._bounds = offsets(manifest.inputs)
        self._names = {
            number: each.sensor
            for number, each in enumerate(manifest.inputs)
            if constant[number] and _is_switch(machine.sensors[each.sensor], each.mean)
        }
        taken = {DATA, *machine.components}
        self._components = {
            number: f"{name}-switch" if name in taken else name
            for number, name in self._names.items()
        }

    @property
    def components(self) -> dict[str, Component]:
        return {name: Component([NORMAL, TRIPPED]) for name in self._components.values()}

    def take_out(self, values: Floats) -> dict[int, Evidence]:
        """Returns the switches that have tripped, and puts them back as training had them."""
        tripped = {}
        for number, name in self._names.items():
            stream = values[self._bounds[number] : self._bounds[number + 1]]
            changed = np.flatnonzero(np.abs(stream) >= HALF_WAY)
            if len(changed):
                per_point = self._seconds / len(stream)
                start = round(int(changed[0]) * per_point, 2)
                end = round(int(changed[-1] + 1) * per_point, 2)
                tripped[number] = Evidence([name], (start, end))
            stream[:] = 0
        return tripped

    def verdicts(self, tripped: dict[int, Evidence], left_out: LeftOut) -> dict[str, Verdict]:
        verdicts = {}
        for number, component in self._components.items():
            if number in tripped:
                verdicts[component] = Verdict(TRIPPED.name, TRIPPED.severity, 1.0, tripped[number])
            elif number in left_out:
                verdicts[component] = Verdict(UNKNOWN, None, 0.0)
            else:
                verdicts[component] = Verdict(NORMAL.name, NORMAL.severity, 1.0)
        return verdicts
