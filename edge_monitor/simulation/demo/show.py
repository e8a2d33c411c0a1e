"""Starts the demonstration's parts, prints what happens, and leaves nothing behind."""

import asyncio
import contextlib
import itertools
import logging
import queue
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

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

# An asset and a line about it, or the error that ended a machine's thread.
News = queue.SimpleQueue[tuple[str, Text] | Exception]


def show(duration: float) -> None:
    # SIGINT too, since a shell starts a background job with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # The machines are still sending when the broker stops, and asyncio would warn of each write.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    console, news = Console(highlight=False, soft_wrap=True), News()
    http = Http(port=free_port()) if is_listening(Http().port) else Http()
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="edge-monitor-demo-") as name,
        local_broker(folder := Path(name)) as broker,
        child(_daemon_command(folder, broker, http), folder / "daemon.log") as daemon,
        _listening(broker, news),
    ):
        kind = "Mosquitto" if find_program("mosquitto") else "amqtt"
        console.print(
            f"Edge Monitor is watching two [bold]simulated[/] machines, through "
            f"{kind} on {broker}.\n\n    Dashboard: [bold]{http.url}[/]\n"
            f"    mosquitto_sub -h {broker.host} -p {broker.port} -v -t '{ALERTS}'\n\n"
            "Ctrl-C stops it all. The first start compiles for a few seconds.\n"
        )
        for asset in STORIES:
            job = _operate(asset, broker, news)
            threading.Thread(target=asyncio.run, args=(job,), daemon=True).start()
        began = None
        while began is None or time.monotonic() - began < duration:
            if daemon.poll() is not None:
                raise Failure(f"the daemon stopped:\n{(folder / 'daemon.log').read_text()}")
            with contextlib.suppress(queue.Empty):
                if isinstance(item := news.get(timeout=0.2), Exception):
                    raise item
                began = began or time.monotonic()
                console.print(f"{time.monotonic() - began:5.1f} s  {item[0]:<8} ", item[1])


def _daemon_command(folder: Path, broker: Broker, http: Http) -> list[str]:
    config = folder / "monitor.toml"
    assets = "".join(f'assets.{asset}.model = "{s.machine}"\n' for asset, s in STORIES.items())
    ports = f"broker.port = {broker.port}\nhttp.port = {http.port}\n"
    config.write_text(f'name = "demo"\nstate_dir = "state"\nruntime_dir = "run"\n{ports}{assets}')
    return [sys.executable, "-m", "edge_monitor", "run", "--config", str(config)]


@contextlib.contextmanager
def _listening(broker: Broker, news: News) -> Iterator[None]:
    def on_message(client: paho.Client, data: object, message: paho.MQTTMessage) -> None:
        alert = msgspec.json.decode(message.payload, type=Alert)
        headline = f"ALERT {alert.event}: {alert.component} {alert.state} ({alert.severity})"
        line = Text.assemble((headline, f"bold {COLOURS[alert.severity]}"), " ", alert.advice)
        line.rstrip()
        news.put((alert.asset, line))

    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect(*broker.address)
    client.subscribe(ALERTS, 1)
    client.loop_start()
    try:
        yield
    finally:
        client.disconnect()


async def _operate(asset: str, broker: Broker, news: News) -> None:
    """Run one machine for ever, as a client of the broker like any other."""
    try:
        story = STORIES[asset]
        told = story.tell()
        first = next(told)  # compiles the simulator, while the daemon compiles its own kernels
        machine = load_machine(story.machine)
        async with feeding(broker, asset, story.speed, patience=120) as feeder:
            start = float(int(time.time()))
            for lines, cycle in itertools.chain([first], told):
                for line in lines:
                    news.put((asset, Text(line, "dim")))
                await feeder.send(cycle_messages(cycle, 0, start, machine))
                start += cycle.seconds
    except Exception as error:
        news.put(error)
