"""The daemon and its peers on a live stream."""

import math
import socket
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lab.parts import Daemon, until
from lab.plant import expect
from lab.speed.load import FAULTY_STATE, Load, Message, encode, publisher, send, stream
from lab.speed.subjects import DAEMON, NODE_RED, SCRIPT, Running, running

MESSAGES_PER_SECOND = 20_000
MAX_LAG = 120  # This is in seconds.
CYCLE = 60  # A cycle of the simulated rig lasts this many seconds.
MANNERS = {False: "in blocks", True: "sample by sample"}  # The key is the argument `singly`.


class Cost(NamedTuple):
    cpu: float  # This is CPU time in seconds.
    seconds: float  # This is the time from the first message to the last diagnosis.
    lag: float  # This is the time from the last message to the last diagnosis.
    megabytes: float  # This is the peak of resident memory.

    @property
    def cores(self) -> float:
        return self.cpu / self.seconds


def measure(subject: Running, load: Load, windows: int, machine: str = "sim-rig") -> Cost:
    """Raises unless every window is answered and, by the daemon, rightly."""
    client = subject.client
    process = subject.process
    diagnoses_due = client.count("/diagnosis") + windows
    cpu_before = process.cpu_seconds()
    began = time.monotonic()
    with publisher(subject.port) as channel:
        seconds_sending = send(channel, load)
        until(lambda: client.count("/diagnosis") >= diagnoses_due, MAX_LAG)
    seconds = time.monotonic() - began
    cost = Cost(
        cpu=process.cpu_seconds() - cpu_before,
        seconds=seconds,
        lag=seconds - seconds_sending,
        megabytes=process.megabytes("VmHWM"),
    )
    if isinstance(process, Daemon):
        for diagnosis in client.on("+/diagnosis"):
            verdicts = diagnosis["components"].values()
            faults = {verdict["state"] for verdict in verdicts if verdict["severity"] != "ok"}
            is_right = diagnosis["status"] == "ok" and faults == {FAULTY_STATE[machine]}
            expect(is_right, f"wrong: {diagnosis}")
    return cost


def samples(repeats: int) -> Iterator[str]:
    """One JSON sample per message: 7 rigs at about four times their speed."""
    rigs = 7
    load = _at_full_rate(rigs, cycles=1, singly=True, spread=0.01)
    costs = _in_turn(repeats, rigs, load, windows=rigs)
    yield from _against_peers(costs, 1e6 / load.messages, "µs a message")


def blocks(repeats: int) -> Iterator[str]:
    """One-second blocks at the same rate of messages: 50 rigs, four cycles each."""
    rigs = 50
    cycles = 4
    load = _at_full_rate(rigs, cycles, singly=False, spread=1)
    costs = _in_turn(repeats, rigs, load, windows=rigs * cycles)
    yield from _against_peers(costs, 1e3 / (rigs * cycles), "ms a cycle")


def _at_full_rate(rigs: int, cycles: int, singly: bool, spread: float) -> Load:
    messages = stream("sim-rig", cycles * CYCLE, singly)
    rate_in_real_time = rigs * len(messages) / (cycles * CYCLE)
    return encode(messages, rigs, MESSAGES_PER_SECOND / rate_in_real_time, spread)


def _in_turn(repeats: int, rigs: int, load: Load, windows: int) -> dict[str, Cost]:
    """The median cost of each subject. They take turns, so that a busy moment costs all alike."""
    costs: dict[str, list[Cost]] = {DAEMON: [], SCRIPT: [], NODE_RED: []}
    for _ in range(repeats):
        for name, measured in costs.items():
            with running(name, rigs) as subject:
                measured.append(measure(subject, load, windows))
    return {name: Cost(*np.median(measured, axis=0)) for name, measured in costs.items()}


def _against_peers(costs: dict[str, Cost], scale: float, unit: str) -> Iterator[str]:
    """`scale` turns seconds of CPU time into the unit."""
    for name, cost in costs.items():
        ratio = "" if name == DAEMON else f", {cost.cpu / costs[DAEMON].cpu:.2f} times the daemon's"
        yield (
            f"{name}: {cost.cpu * scale:.1f} {unit}{ratio}; {cost.megabytes:.0f} MB, "
            f"{cost.lag:.2f} s behind at the end"
        )


def latency(repeats: int) -> Iterator[str]:
    """The time from publishing a cycle's last block until its diagnosis is received, for a rig."""
    count = 100 * repeats
    messages = stream("sim-rig", CYCLE * count)
    size = len(messages) // count
    cycles = [messages[number * size : (number + 1) * size] for number in range(count)]
    p99 = {}
    for name in (DAEMON, SCRIPT):
        with running(name, 1) as subject, publisher(subject.port) as channel:
            delays = [_milliseconds_to_answer(subject, channel, cycle) for cycle in cycles]
        p99[name] = np.quantile(delays, 0.99)
        yield (
            f"{name}: median {statistics.median(delays):.2f} ms, p99 {p99[name]:.2f} ms, of {count}"
        )
    yield f"the script's p99 is {p99[SCRIPT] / p99[DAEMON]:.2f} times the daemon's"


def _milliseconds_to_answer(
    subject: Running, channel: socket.socket, cycle: list[Message]
) -> float:
    client = subject.client
    answered_before = client.count("/diagnosis")
    (last_block,) = encode(cycle[-1:], rigs=1, speed=1).writes
    send(channel, encode(cycle[:-1], rigs=1, speed=math.inf))
    time.sleep(0.15)  # The subject catches up, and falls idle.
    sent = time.perf_counter()
    channel.sendall(last_block.packets)
    until(lambda: client.count("/diagnosis") > answered_before)
    return 1e3 * (client.last_diagnosis - sent)


def fleet(rigs: int) -> Iterator[str]:
    """Blocks in real time, and all cycles end within the same second."""
    load = encode(stream("sim-rig", 120), rigs, 1, spread=1)
    with running(DAEMON, rigs) as subject:
        cost = measure(subject, load, 2 * rigs)
        sample_log = sum(file.stat().st_size for file in subject.runtime.glob("*.journal-*")) / 1e6
    yield (
        f"{rigs} rigs: {cost.cores:.2f} of a core, {cost.megabytes:.0f} MB and "
        f"{sample_log:.0f} MB of sample log; "
        f"the last diagnosis {cost.lag:.1f} s after the last block; "
        f"the broker took the 120 s of traffic in {cost.seconds - cost.lag:.0f} s"
    )


def aircraft(assets: int) -> Iterator[str]:
    """Each asset has a window to be diagnosed every second."""
    seconds = 36
    windows = seconds - 5  # No window closes in the first five seconds, so they cost little.
    load = encode(stream("sim-aircraft", seconds), assets, speed=1, spread=1)
    with running(DAEMON, assets, "sim-aircraft") as subject:
        cost = measure(subject, load, windows * assets, "sim-aircraft")
    yield (
        f"{assets} assets: {cost.cpu / windows:.2f} of a core, "
        f"{cost.megabytes:.0f} MB, {cost.lag:.1f} s behind"
    )


def one_rig() -> Iterator[str]:
    """One cycle in real time."""
    for singly, manner in MANNERS.items():
        load = encode(stream("sim-rig", CYCLE, singly), rigs=1, speed=1)
        with running(DAEMON, 1) as subject:
            cost = measure(subject, load, windows=1)
        yield (
            f"{manner}: {cost.cores:.2%} of a core, {cost.megabytes:.0f} MB, "
            f"online {subject.seconds_to_start:.1f} s after its start"
        )
