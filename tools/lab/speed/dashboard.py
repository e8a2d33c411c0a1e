"""What the dashboard costs the daemon, and how quickly its pages come."""

import statistics
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lab.parts import need
from lab.speed.load import Load, Write, encode, stream
from lab.speed.streams import CYCLE, measure
from lab.speed.subjects import DAEMON, running

RIGS = 100
CYCLES = 3
TURNS = 19  # The page is offline and then live this many times.
TURN_SECONDS = 3
PATHS = ("/", "/alerts", "/assets/rig1", "/metrics")
REQUESTS = 5


def open_page() -> Iterator[str]:
    """The rigs run in real time and their cycles end in turn, while the fleet page is open."""
    from playwright.sync_api import sync_playwright  # Only this part needs a browser.

    load = _with_quick_ends(encode(stream("sim-rig", CYCLES * CYCLE), RIGS, speed=1, spread=CYCLE))
    cpu_seconds = {"offline": 0.0, "live": 0.0}
    with (
        running(DAEMON, RIGS) as subject,
        sync_playwright() as browsers,
        ThreadPoolExecutor() as pool,
    ):
        daemon = subject.daemon
        page = browsers.chromium.launch(executable_path=need("chromium")).new_page()
        page.goto(daemon.url)
        sending = pool.submit(measure, subject, load, RIGS * CYCLES)
        time.sleep(10)  # By now all the rigs are running.
        for _ in range(TURNS):
            for mode in cpu_seconds:
                page.context.set_offline(mode == "offline")
                before = daemon.cpu_seconds()
                time.sleep(TURN_SECONDS)
                cpu_seconds[mode] += daemon.cpu_seconds() - before
        sending.result()
        page.get_by_text(f"{RIGS} of {RIGS} need attention").wait_for()
    offline = cpu_seconds["offline"] / (TURNS * TURN_SECONDS)
    live = cpu_seconds["live"] / (TURNS * TURN_SECONDS)
    yield f"{offline:.2%} of a core without, {live:.2%} with: {live / offline - 1:+.1%}"


def _with_quick_ends(load: Load) -> Load:
    """The minutes in which the rigs start and stop are not measured, and go ten times as fast."""
    true_times = np.array([0, 1, CYCLES, CYCLES + 1]) * CYCLE
    sent_times = np.cumsum([0, CYCLE / 10, (CYCLES - 1) * CYCLE, CYCLE / 10])
    writes = [
        Write(float(np.interp(write.due, true_times, sent_times)), write.packets)
        for write in load.writes
    ]
    return load._replace(writes=writes)


def pages() -> Iterator[str]:
    for rigs in (100, 1000):
        with running(DAEMON, rigs) as subject:
            figures = [
                f"{path} {_milliseconds(subject.daemon.url + path):.0f} ms" for path in PATHS
            ]
        yield f"{rigs} assets: {', '.join(figures)}"


def _milliseconds(url: str) -> float:
    taken = []
    for _ in range(REQUESTS):
        began = time.perf_counter()
        urllib.request.urlopen(url).read()
        taken.append(1e3 * (time.perf_counter() - began))
    return statistics.median(taken)
