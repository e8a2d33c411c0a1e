"""What the parts of one asset's aligner go by."""

from collections.abc import Callable
from typing import NamedTuple, Self

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.windows.template import Template, load_template


class Rates(NamedTuple):
    native: float
    least: float  # The model takes no fewer samples a second.


class Layout(NamedTuple):
    windowing: Windowing
    rates: list[Rates]  # Each sensor has its own.
    template: Template | None
    lateness: float
    hold: float
    count_drop: Callable[[int, str], None]  # It is given a sensor's number and a reason.

    @classmethod
    def of(cls, bundle: Bundle, settings: Asset, count_drop: Callable[[int, str], None]) -> Self:
        machine = bundle.manifest.machine
        windowing = settings.windowing(machine)
        rates = [
            Rates(machine.sensors[each.sensor].hz, each.points / windowing.seconds)
            for each in bundle.manifest.inputs
        ]
        template = load_template(bundle)
        return cls(windowing, rates, template, settings.lateness, settings.hold_seconds, count_drop)
