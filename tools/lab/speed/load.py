"""Simulated traffic, encoded beforehand so that sending it takes little of the machine."""

import contextlib
import itertools
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import mqtt5

from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation import PLANTS
from edge_monitor.simulation.demo.broker import HOST
from edge_monitor.simulation.scenario import parse_faults, run_cycles
from lab.plant import START

SEED = 5000  # The shipped models were trained on another.
TICK = 0.002  # Messages that are due within this many seconds are written together.
DISTINCT_CYCLES = 5
MAX_PACKET_ID = 65_535
FAULT = {"sim-rig": "valve=small_lag", "sim-aircraft": "actuator_leak=1.35"}
FAULTY_STATE = {"sim-rig": "small_lag", "sim-aircraft": "actuator_leak"}


class Message(NamedTuple):
    due: float  # This is in seconds from the start.
    sensor: str
    payload: bytes


class Write(NamedTuple):
    due: float
    packets: bytes


class Load(NamedTuple):
    writes: list[Write]
    messages: int


@cache
def stream(machine: str, seconds: int, singly: bool = False) -> list[Message]:
    """The messages of a machine with one fault. A few cycles are simulated, and then repeated."""
    plant = PLANTS[machine]
    cycles = run_cycles(plant(SEED), parse_faults([FAULT[machine]], plant))
    repeated = itertools.cycle(itertools.islice(cycles, DISTINCT_CYCLES))
    messages = []
    for offset in range(0, seconds, int(plant.seconds)):
        sent = cycle_messages(next(repeated), 0, START + offset, plant.machine(), singly=singly)
        messages += [Message(due - START, sensor, payload) for due, sensor, payload in sent]
    return [message for message in messages if message.due <= seconds]


def encode(messages: Iterable[Message], rigs: int, speed: float, spread: float = 0) -> Load:
    """Every rig sends the same. Their starts are spread evenly over `spread` seconds."""
    packets_by_tick = defaultdict(list)
    count = 0
    for message in messages:
        for rig in range(rigs):
            count += 1
            packet = mqtt5.PublishPacket(
                f"sensors/rig{rig + 1}/{message.sensor}",
                message.payload,
                qos=mqtt5.QoS.AT_LEAST_ONCE,
                packet_id=count % MAX_PACKET_ID + 1,
            )
            due = (message.due + spread * rig / rigs) / speed
            packets_by_tick[round(due / TICK)].append(packet.write())
    # Each tick's packets are let go as they are joined, or a large load would be held twice.
    ticks = sorted(packets_by_tick)
    return Load([Write(tick * TICK, b"".join(packets_by_tick.pop(tick))) for tick in ticks], count)


@contextlib.contextmanager
def publisher(port: int) -> Iterator[socket.socket]:
    """A bare connection to the broker, since a client library could not keep up."""

    def discard_receipts() -> None:
        with contextlib.suppress(OSError):
            while channel.recv(1 << 16):
                time.sleep(0.02)

    with socket.create_connection((HOST, port)) as channel:
        channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channel.sendall(mqtt5.ConnectPacket("load", clean_start=True).write())
        threading.Thread(target=discard_receipts, daemon=True).start()
        yield channel
        channel.shutdown(socket.SHUT_RDWR)


def send(channel: socket.socket, load: Load) -> float:
    """Returns the seconds that it took."""
    began = time.monotonic()
    for write in load.writes:
        time.sleep(max(0, began + write.due - time.monotonic()))
        channel.sendall(write.packets)
    return time.monotonic() - began
