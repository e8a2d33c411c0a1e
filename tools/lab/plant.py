"""Simulated machines that keep failing and being repaired, and what a daemon makes of them."""

import asyncio
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.feeder import feeding
from edge_monitor.protocol import topics
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation import PLANTS
from edge_monitor.simulation.scenario import parse_faults, run_cycles
from lab.parts import Client

START = 1_767_225_600
ROUND = 6  # The faults repeat after so many cycles.

Publication = tuple[str, bytes]  # It is a topic and a payload.


class Unit(NamedTuple):
    machine: str
    faults: tuple[str, ...]
    watched: str  # This component's alert is acknowledged.
    marks: bool = True


RIG = ("valve=small_lag@0:2", "valve=near_failure@2:4")
UNITS = {
    "marked": Unit("sim-rig", RIG, "valve"),
    "unmarked": Unit("sim-rig", RIG, "valve", marks=False),
    "sliding": Unit(
        "sim-aircraft", ("actuator_leak=1.35@1:2", "filter_clogged=3.45@3:5"), "system"
    ),
}
# Faults that keep coming back would hold one alert, and leave a trial with few events to lose.
CLEAR_AT_ONCE = "clear_after = 0"
MODELS = {asset: unit.machine for asset, unit in UNITS.items()}


@cache
def _one_round(machine: str, faults: tuple[str, ...]) -> list[tuple[float, str, bytes]]:
    """Each message's time, its sensor, and the rest of its payload after the time."""
    plant = PLANTS[machine]
    cycles = itertools.islice(run_cycles(plant(5000), parse_faults(faults, plant)), ROUND)
    description = plant.machine()
    parts = []
    for number, cycle in enumerate(cycles):
        for _, sensor, payload in cycle_messages(cycle, 0, number * plant.seconds, description):
            rest = payload[payload.find(b",") :] if b"," in payload else b"}"
            parts.append((json.loads(payload)["t"], sensor, rest))
    return parts


def traffic(asset: str, unit: Unit, rounds: int, start: int = START) -> Iterator[Publication]:
    """One-second blocks, and now and then an acknowledgement."""
    parts = _one_round(unit.machine, unit.faults)
    seconds = ROUND * PLANTS[unit.machine].seconds
    for number in range(rounds):
        for at, (t, sensor, rest) in enumerate(parts):
            if sensor != "cycle" or unit.marks:
                yield (
                    topics.sensor(asset, sensor),
                    b'{"t":%r%b' % (start + number * seconds + t, rest),
                )
            if at == len(parts) * 3 // 4:
                command = {
                    "request": f"{number}",
                    "action": "acknowledge",
                    "component": unit.watched,
                }
                yield topics.command(asset), json.dumps(command).encode()


def interleave(*streams: Iterable[Publication]) -> list[Publication]:
    """So that all begin and end together."""
    lists = [list(stream) for stream in streams]
    placed = [(at / len(each), item) for each in lists for at, item in enumerate(each)]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]


def play(
    port: int, pacer: str, messages: Iterable[Publication], before: Callable[[int], object] = id
) -> None:
    """As fast as the daemon answers the pings of the asset `pacer`."""

    async def send() -> None:
        async with feeding(Broker(port=port), pacer, 1, patience=120, listen=0) as feeder:
            for number, (topic, payload) in enumerate(messages):
                before(number)
                await feeder.publish(topic, payload)
            await feeder.finish()

    asyncio.run(send())


class Outcome(NamedTuple):
    diagnoses: dict[str, Any]  # The keys are ids, in the order in which each first came.
    events: dict[tuple[str, str, int], Any]
    repeats: int

    @classmethod
    def heard_by(cls, client: Client, asset: str = "+") -> "Outcome":
        """Raises if a repeat differs from the first, or an event comes out of order."""
        diagnoses: dict[str, Any] = {}
        events: dict[tuple[str, str, int], Any] = {}
        heard = client.on(f"{asset}/diagnosis") + client.on(f"{asset}/alerts/+")
        for message in heard:
            if "seq" in message:
                whose = (message["asset"], message["component"])
                seq = message["seq"]
                expect(seq == 1 or (*whose, seq - 1) in events, f"out of order: {message}")
                first = events.setdefault((*whose, seq), message)
            else:
                first = diagnoses.setdefault(message["id"], message)
            expect(first == message, f"a repeat differs: {first} and {message}")
        return cls(diagnoses, events, len(heard) - len(diagnoses) - len(events))

    def expect_same(self, other: "Outcome") -> str:
        expect(bool(other.diagnoses and other.events), "the undisturbed run gave nothing")
        pairs: list[Any] = [(self.diagnoses, other.diagnoses), (self.events, other.events)]
        for ours, theirs in pairs:
            for key in ours.keys() | theirs.keys():
                expect(
                    _same(ours.get(key), theirs.get(key)), f"{ours.get(key)} != {theirs.get(key)}"
                )
        return (
            f"the same {len(self.diagnoses)} diagnoses and {len(self.events)} alert events as "
            f"undisturbed; {self.repeats} repeats, each identical to its first"
        )


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        # An acknowledgement, and its event, have the host's time.
        ignored = {"time"} if a.get("by") is not None else set()
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a.keys() - ignored)
    if isinstance(a, float) and isinstance(b, float):
        return abs(a - b) < 2.5e-4  # A confidence's last digit depends on the batch's size.
    return bool(a == b)


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)
