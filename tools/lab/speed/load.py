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

TICK = 0.002  # seconds between writes
FAULT = {"sim-rig": "valve=small_lag", "sim-aircraft": "actuator_leak=1.35"}

Message = tuple[float, str, bytes]  # when it is due, its sensor and its payload


class Load(NamedTuple):
    writes: list[tuple[float, bytes]]  # each with its time from the start
    messages: int


@cache
def stream(machine: str, seconds: int, singly: bool = False) -> list[Message]:
    """Of a machine with one fault. Only its first few cycles are simulated, and then repeated."""
    plant = PLANTS[machine]
    cycles = run_cycles(plant(5000), parse_faults([FAULT[machine]], plant))
    repeated = itertools.cycle(itertools.islice(cycles, 5))
    messages = []
    for t, cycle in zip(range(0, seconds, int(plant.seconds)), repeated, strict=False):
        messages += cycle_messages(cycle, 0, START + t, plant.machine(), singly=singly)
    return [(due - START, s, payload) for due, s, payload in messages if due <= START + seconds]


def encode(messages: Iterable[Message], rigs: int, speed: float, spread: float = 0) -> Load:
    """Every rig sends the same. Each begins a share of `spread` seconds after the one before."""
    ticks, count = defaultdict(list), 0
    for due, sensor, payload in messages:
        for rig in range(rigs):
            count += 1
            topic, qos = f"sensors/rig{rig + 1}/{sensor}", mqtt5.QoS.AT_LEAST_ONCE
            packet = mqtt5.PublishPacket(topic, payload, qos=qos, packet_id=count % 65_535 + 1)
            ticks[round((due + spread * rig / rigs) / speed / TICK)].append(packet.write())
    return Load([(tick * TICK, b"".join(ticks.pop(tick))) for tick in sorted(ticks)], count)


@contextlib.contextmanager
def publisher(port: int) -> Iterator[socket.socket]:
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
    for due, data in load.writes:
        time.sleep(max(0, began + due - time.monotonic()))
        channel.sendall(data)
    return time.monotonic() - began
