"""Starts the demonstration's parts, prints what happens, and leaves nothing behind."""

import asyncio
import contextlib
import itertools
import logging
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from rich.console import Console
from rich.text import Text

from edge_monitor.base.errors import Failure
from edge_monitor.config.machine import load_machine
from edge_monitor.config.settings import Broker, Http
from edge_monitor.mqtt.feeder import feeding
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Alert
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation.demo.broker import find_program, free_port, is_listening, local_broker
from edge_monitor.simulation.demo.child import child
from edge_monitor.simulation.demo.story import STORIES

ALERTS = topics.alert("+", "#")
COLOURS = {"ok": "green", "advisory": "cyan", "warning": "yellow", "critical": "red"}

POLL_SECONDS = 0.2
SECONDS_TO_START = 120  # On its first start, the daemon compiles its kernels.


class Line(NamedTuple):
    asset: str
    text: Text


# The other threads hand over lines to print, or the error that ended them.
Lines = queue.SimpleQueue[Line | Exception]


def show(duration: float) -> None:
    # SIGINT is set too, since a shell starts a background job with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # The machines are still sending when the broker stops, and asyncio would warn of each write.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    console = Console(highlight=False, soft_wrap=True)
    lines = Lines()
    http = Http(port=free_port()) if is_listening(Http().port) else Http()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edge-monitor-demo-")))
        log = folder / "daemon.log"
        broker = stack.enter_context(local_broker(folder))
        config = _write_config(folder, broker, http)
        command = [sys.executable, "-m", "edge_monitor", "run", "--config", str(config)]
        daemon = stack.enter_context(child(command, log))
        stack.enter_context(_listening(broker, lines))
        console.print(_introduction(broker, http))
        for asset in STORIES:
            job = _operate(asset, broker, lines)
            threading.Thread(target=asyncio.run, args=(job,), daemon=True).start()
        _print_lines(console, lines, duration, daemon, log)


def _introduction(broker: Broker, http: Http) -> str:
    kind = "Mosquitto" if find_program("mosquitto") else "amqtt"
    return (
        f"Edge Monitor is watching two [bold]simulated[/] machines, through {kind} on {broker}.\n\n"
        f"    Dashboard: [bold]{http.url}[/]\n"
        f"    mosquitto_sub -h {broker.host} -p {broker.port} -v -t '{ALERTS}'\n\n"
        "Ctrl-C stops it all. The first start compiles for a few seconds.\n"
    )


def _print_lines(
    console: Console, lines: Lines, duration: float, daemon: subprocess.Popen[bytes], log: Path
) -> None:
    """The duration counts from the first line."""
    began = None
    while began is None or time.monotonic() - began < duration:
        if daemon.poll() is not None:
            raise Failure(f"the daemon stopped:\n{log.read_text()}")
        try:
            line = lines.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if isinstance(line, Exception):
            raise line
        began = began or time.monotonic()
        console.print(f"{time.monotonic() - began:5.1f} s  {line.asset:<8} ", line.text)


def _write_config(folder: Path, broker: Broker, http: Http) -> Path:
    settings = [
        'name = "demo"',
        'state_dir = "state"',
        'runtime_dir = "run"',
        f"broker.port = {broker.port}",
        f"http.port = {http.port}",
        *(f'assets.{asset}.model = "{story.machine}"' for asset, story in STORIES.items()),
    ]
    config = folder / "monitor.toml"
    config.write_text("\n".join(settings) + "\n")
    return config


@contextlib.contextmanager
def _listening(broker: Broker, lines: Lines) -> Iterator[None]:
    def on_message(client: paho.Client, data: object, message: paho.MQTTMessage) -> None:
        alert = msgspec.json.decode(message.payload, type=Alert)
        headline = f"ALERT {alert.event}: {alert.component} {alert.state} ({alert.severity})"
        text = Text.assemble((headline, f"bold {COLOURS[alert.severity]}"), " ", alert.advice)
        text.rstrip()
        lines.put(Line(alert.asset, text))

    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect(*broker.address)
    client.subscribe(ALERTS, qos=1)
    client.loop_start()
    try:
        yield
    finally:
        client.disconnect()


async def _operate(asset: str, broker: Broker, lines: Lines) -> None:
    """Runs one machine for ever, as a client of the broker like any other."""
    try:
        story = STORIES[asset]
        cycles = story.play()
        first = next(cycles)  # This compiles the simulator, while the daemon is starting.
        machine = load_machine(story.machine)
        async with feeding(broker, asset, story.speed, patience=SECONDS_TO_START) as feeder:
            start = float(int(time.time()))
            for changes, cycle in itertools.chain([first], cycles):
                for change in changes:
                    lines.put(Line(asset, Text(change, "dim")))
                await feeder.send(cycle_messages(cycle, 0, start, machine))
                start += cycle.seconds
    except Exception as error:
        lines.put(error)
