"""What the parts of one asset's aligner go by."""

from collections.abc import Callable
from typing import NamedTuple, Self

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.phases.pattern import Patterns, load_patterns
from edge_monitor.windows.grid import slow_hold
from edge_monitor.windows.template import Template, load_template


class Rates(NamedTuple):
    native: float
    least: float  # The model takes no fewer samples a second.


class Layout(NamedTuple):
    windowing: Windowing
    rates: list[Rates]  # Each sensor has its own.
    template: Template | None  # Fixed cycles are found by this,
    patterns: Patterns | None  # and those that vary by these.
    lateness: float
    hold: float
    slow_holds: list[float]  # A slow sensor's value stands for this long, whatever the source.
    count_drop: Callable[[int, str], None]  # It is given a sensor's number and a reason.

    @classmethod
    def of(cls, bundle: Bundle, settings: Asset, count_drop: Callable[[int, str], None]) -> Self:
        machine = bundle.manifest.machine
        windowing = settings.windowing(machine)
        rates = [
            Rates(machine.sensors[each.sensor].hz, each.points / windowing.seconds)
            for each in bundle.manifest.inputs
        ]
        slow_holds = [
            each.hold or (slow_hold(1 / native, windowing.seconds) if native < least else 0.0)
            for each, (native, least) in zip(bundle.manifest.inputs, rates, strict=True)
        ]
        return cls(
            windowing,
            rates,
            load_template(bundle),
            load_patterns(bundle),
            settings.lateness,
            settings.hold_seconds,
            slow_holds,
            count_drop,
        )
