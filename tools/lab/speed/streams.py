"""The daemon and its peers on a live stream."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from lab.parts import Daemon, need, until
from lab.plant import expect
from lab.speed.load import FAULT, Load, encode, publisher, send, stream
from lab.speed.subjects import DAEMON, NODE_RED, SCRIPT, Running, running

RATE = 20_000  # messages a second


class Cost(NamedTuple):
    cpu: float  # seconds
    seconds: float  # from the first message to the last diagnosis
    lag: float  # from the last message to the last diagnosis
    megabytes: float  # at most

    @property
    def cores(self) -> float:
        return self.cpu / self.seconds


def measure(subject: Running, load: Load, windows: int, machine: str = "sim-rig") -> Cost:
    """Raises unless every window is answered and, by the daemon, rightly."""
    client, process = subject.client, subject.process
    earlier, cpu, began = client.count("/diagnosis"), process.cpu_seconds(), time.monotonic()
    with publisher(subject.port) as channel:
        sending = send(channel, load)
        until(lambda: client.count("/diagnosis") >= earlier + windows, 120)
    seconds = time.monotonic() - began
    cost = Cost(process.cpu_seconds() - cpu, seconds, seconds - sending, process.megabytes("VmHWM"))
    if isinstance(process, Daemon):
        truth = {FAULT[machine].replace("valve=", "").partition("=")[0]}
        for diagnosis in client.on("+/diagnosis"):
            faults = {v["state"] for v in diagnosis["components"].values() if v["severity"] != "ok"}
            expect(diagnosis["status"] == "ok" and faults == truth, f"wrong: {diagnosis}")
    return cost


def _in_turn(repeats: int, rigs: int, load: Load, windows: int) -> dict[str, Cost]:
    costs: dict[str, list[Cost]] = {DAEMON: [], SCRIPT: [], NODE_RED: []}
    for _ in range(repeats):
        for name, each in costs.items():
            with running(name, rigs) as subject:
                each.append(measure(subject, load, windows))
    return {name: Cost(*np.median(each, 0)) for name, each in costs.items()}


def _against_peers(costs: dict[str, Cost], scale: float, unit: str) -> Iterator[str]:
    for name, cost in costs.items():
        ratio = "" if name == DAEMON else f", {cost.cpu / costs[DAEMON].cpu:.2f} times the daemon's"
        yield (
            f"{name}: {cost.cpu * scale:.1f} {unit}{ratio}; {cost.megabytes:.0f} MB, "
            f"{cost.lag:.2f} s behind at the end"
        )


def samples(repeats: int) -> Iterator[str]:
    """One JSON sample per message: 7 rigs at about four times their speed."""
    messages = stream("sim-rig", 60, singly=True)
    load = encode(messages, 7, RATE * 60 / 7 / len(messages), spread=0.01)
    yield from _against_peers(_in_turn(repeats, 7, load, 7), 1e6 / load.messages, "µs a message")


def blocks(repeats: int) -> Iterator[str]:
    """One-second blocks at the same rate of messages: 50 rigs, four cycles each."""
    messages = stream("sim-rig", 240)
    load = encode(messages, 50, RATE * 240 / 50 / len(messages), spread=1)
    yield from _against_peers(_in_turn(repeats, 50, load, 200), 1e3 / 200, "ms a cycle")


def latency(repeats: int) -> Iterator[str]:
    """From publishing a cycle's last block until its diagnosis is received, one rig."""
    count, p99 = 100 * repeats, {}
    messages = stream("sim-rig", 60 * count)
    size = len(messages) // count
    for name in (DAEMON, SCRIPT):
        with running(name, 1) as subject, publisher(subject.port) as channel:
            client, delays = subject.client, []
            for cycle in range(count):
                *most, last = messages[cycle * size : (cycle + 1) * size]
                ((_, ending),) = encode([last], 1, 1).writes
                send(channel, encode(most, 1, 1e12))
                time.sleep(0.15)  # for it to catch up, and fall idle
                sent = time.perf_counter()
                channel.sendall(ending)
                until(lambda: client.count("/diagnosis") > cycle)  # noqa: B023
                delays.append(1e3 * (client.last_diagnosis - sent))
        p99[name] = np.quantile(delays, 0.99)
        yield (
            f"{name}: median {statistics.median(delays):.2f} ms, p99 {p99[name]:.2f} ms, of {count}"
        )
    yield f"the script's p99 is {p99[SCRIPT] / p99[DAEMON]:.2f} times the daemon's"


def fleet(rigs: int) -> Iterator[str]:
    """Blocks in real time, and all cycles end within the same second."""
    load = encode(stream("sim-rig", 120), rigs, 1, spread=1)
    with running(DAEMON, rigs) as subject:
        cost = measure(subject, load, 2 * rigs)
        journal = sum(file.stat().st_size for file in subject.runtime.glob("*.journal-*")) / 1e6
    yield (
        f"{rigs} rigs: {cost.cores:.2f} of a core, {cost.megabytes:.0f} MB and "
        f"{journal:.0f} MB of journal; the last diagnosis {cost.lag:.1f} s after the last block; "
        f"the broker took the 120 s of traffic in {cost.seconds - cost.lag:.0f} s"
    )


def aircraft(assets: int) -> Iterator[str]:
    """A window a second from each."""
    load = encode(stream("sim-aircraft", 36), assets, 1, spread=1)
    with running(DAEMON, assets, "sim-aircraft") as subject:
        cost = measure(subject, load, 31 * assets, "sim-aircraft")
    # No window closes in the first five seconds, so the CPU time is spread over the others alone.
    yield (
        f"{assets} assets: {cost.cpu / 31:.2f} of a core, "
        f"{cost.megabytes:.0f} MB, {cost.lag:.1f} s behind"
    )


def one_rig() -> Iterator[str]:
    """A cycle in real time."""
    for singly, manner in ((False, "in blocks"), (True, "sample by sample")):
        load = encode(stream("sim-rig", 60, singly), 1, 1)
        with running(DAEMON, 1) as subject:
            cost = measure(subject, load, 1)
        yield (
            f"{manner}: {cost.cores:.2%} of a core, {cost.megabytes:.0f} MB, "
            f"online {subject.seconds_to_start:.1f} s after its start"
        )


def dashboard() -> Iterator[str]:
    """100 rigs in real time whose cycles end in turn. The fleet page is live every other 3 s."""
    from playwright.sync_api import sync_playwright

    load = encode(stream("sim-rig", 180), 100, 1, spread=60)
    # Only while all rigs are running and being diagnosed need it go at its true pace.
    warp = [0, 60, 180, 240], [0, 6, 126, 132]
    paced = [(float(np.interp(t, *warp)), data) for t, data in load.writes]
    with (
        running(DAEMON, 100) as subject,
        sync_playwright() as browsers,
        ThreadPoolExecutor() as pool,
    ):
        daemon = subject.process
        assert isinstance(daemon, Daemon)
        page = browsers.chromium.launch(executable_path=need("chromium")).new_page()
        page.goto(daemon.url)
        sending, spent = pool.submit(measure, subject, load._replace(writes=paced), 300), [0.0, 0.0]
        time.sleep(10)
        for turn in range(38):
            page.context.set_offline(turn % 2 == 0)
            before = daemon.cpu_seconds()
            time.sleep(3)
            spent[turn % 2] += (daemon.cpu_seconds() - before) / 57
        sending.result()
        page.get_by_text("100 of 100 need attention").wait_for()
    yield f"{spent[0]:.2%} of a core without, {spent[1]:.2%} with: {spent[1] / spent[0] - 1:+.1%}"
