"""What each payload format costs the intake, from payloads to a window, with no broker."""

import statistics
import time
from collections.abc import Iterator

import msgspec

from edge_monitor.config.bundle import Bundle, read_bundle
from edge_monitor.config.settings import Asset
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.load_shedder import LoadShedder
from edge_monitor.mqtt.link import Received
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import run_cycles
from lab import gateways
from lab.plant import START
from lab.speed.load import SEED

SENDS_PER_SECOND = (100, 10, 1)
REPEATS = 4


def formats() -> Iterator[str]:
    """Each format is compared with the first, which is the native one."""
    bundle = read_bundle("sim-rig")
    cycle = next(run_cycles(Rig(SEED), []))
    samples = sum(stream.size for stream in cycle.streams.values())
    native_costs: dict[int, float] = {}
    for name in gateways.FORMATS:
        settings = msgspec.toml.decode(gateways.settings(name), type=Asset)
        figures = []
        for per_second in SENDS_PER_SECOND:
            messages = gateways.publish_as(name, "a", cycle, START, per_second)
            batch = [Received(*message) for message in messages]
            taken = [_seconds_to_take_in(batch, bundle, settings) for _ in range(REPEATS)]
            cost = 1e6 * statistics.median(taken) / samples
            ratio = cost / native_costs.setdefault(per_second, cost)
            figures.append(f"{cost:.2f} µs ({ratio:.1f}×, {samples / len(batch):.0f} a message)")
        yield f"{name}, per sample when sent each 0.01, 0.1 and 1 s: {', '.join(figures)}"


def _seconds_to_take_in(batch: list[Received], bundle: Bundle, settings: Asset) -> float:
    intake = Intake(LoadShedder())
    list(intake.watch({"a": (bundle, settings)}, {}, []))
    began = time.perf_counter()
    work = list(intake.receive(batch, 0))
    seconds = time.perf_counter() - began
    assert any(work) or settings.hold_seconds  # Where values are held, the window closes later.
    return seconds
