"""Real brokers, daemons and clients, on loopback ports picked for each use."""

import getpass
import itertools
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edge_monitor.simulation.demo.broker import HOST, find_program, free_port, is_listening

T = TypeVar("T")

PATIENCE = 120  # For so many seconds the lab waits for what must happen.
LONG_TIMEOUTS = {"timeout": 3600, "data_timeout": 3600}
ADDED_BY_THE_LAB = "# added by the lab"
# With this prelude, a daemon that is stopped finishes its work however long that takes.
PATIENT_STOP = f"""
from edge_monitor.daemon import service
service.DRAIN_SECONDS = service.CLOSE_SECONDS = {PATIENCE}
"""
RUN_MAIN = "from edge_monitor.cli import main\nraise SystemExit(main())"


class Missing(Exception):
    """A program is not installed."""


def need(program: str) -> str:
    if not (path := find_program(program)):
        raise Missing(f"needs the program {program}")
    return path


def until(condition: Callable[[], T], seconds: float = PATIENCE) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("waited in vain")
        time.sleep(0.02)
    return result


class Process:
    def __init__(self, command: Sequence[object], log: Path, **options: Any) -> None:
        self.command = [str(part) for part in command]
        self.log = log
        self.options = options

    def start(self) -> None:
        with self.log.open("a") as log:
            options: dict[str, Any] = {"stderr": log, **self.options}
            self.process = subprocess.Popen(self.command, **options)

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def said(self, words: str) -> int:
        return self.log.read_text().count(words)

    def cpu_seconds(self) -> float:
        """Of all its threads, those that have ended too."""
        clock = ~self.process.pid << 3 | 2  # Python lacks clock_getcpuclockid, which does this.
        return time.clock_gettime(clock)

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()


class Broker(Process):
    port: int

    def start(self) -> None:
        super().start()
        until(lambda: is_listening(self.port) or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())


class Mosquitto(Broker):
    """With its small default queues and no persistence, unless `settings` say otherwise."""

    def __init__(self, folder: Path, settings: str = "allow_anonymous true") -> None:
        self.port = free_port()
        config = folder / "mosquitto.conf"
        config.write_text(f"user {getpass.getuser()}\nlistener {self.port} {HOST}\n{settings}\n")
        super().__init__([need("mosquitto"), "-c", config], folder / "mosquitto.log", cwd=folder)


class Amqtt(Broker):
    """Speaks MQTT 3.1.1 only."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        command = [sys.executable, "-m", "edge_monitor.simulation.demo.broker", self.port]
        super().__init__(command, folder / "amqtt.log")


class Daemon(Process):
    """A real daemon. `top`, `broker` and `each` are more lines for those parts of its settings.

    On a busy machine anything can take long, so an asset that sets no timeouts gets
    `LONG_TIMEOUTS`. A test that is about a timeout sets it. `prelude` is Python code that the
    process runs first, to break a part or to shorten a wait.
    """

    def __init__(
        self,
        folder: Path,
        port: int,
        assets: Mapping[str, object],
        top: str = "",
        broker: str = "",
        each: str = "",
        env: Mapping[str, str] = {},
        name: str = "test",
        prelude: str = "",
    ) -> None:
        folder.mkdir(exist_ok=True)
        self.config = folder / "monitor.toml"
        self.state = folder / "state"
        self.http = free_port()
        self.url = f"http://{HOST}:{self.http}"
        self.config.write_text(
            f'name = "{name}"\nstate_dir = "state"\n{top}\nhttp.port = '
            f"{self.http}\n[broker]\nport = {port}\n{broker}\n"
            + "".join(f'[assets."{a}"]\nmodel = "{model}"\n{each}\n' for a, model in assets.items())
        )
        program = ["-c", f"{prelude}\n{RUN_MAIN}"] if prelude else ["-m", "edge_monitor"]
        command = [sys.executable, *program, "run", "--config", self.config]
        super().__init__(command, folder / "daemon.log", env={**os.environ, **env})

    def start(self) -> None:
        self._lengthen_timeouts()
        super().start()

    def reload(self) -> None:
        self._lengthen_timeouts()
        before = self.said("reloaded")
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.said("reloaded") > before)

    def _lengthen_timeouts(self) -> None:
        """Also in the tables that a test has written itself. Added lines are replaced each time."""
        text = re.sub(rf"(?m)^.*{ADDED_BY_THE_LAB}\n", "", self.config.read_text())
        tables = []
        for table in re.split(r"(?m)^(?=\[)", text):
            if header := re.match(r'\[assets\.("[^"]*"|[^."\]]*)\]\n', table):
                added = [
                    f"{key} = {seconds}  {ADDED_BY_THE_LAB}\n"
                    for key, seconds in LONG_TIMEOUTS.items()
                    if not re.search(rf"(?m)^{key} *=", table)
                ]
                table = "".join([header[0], *added, table[header.end() :]])
            tables.append(table)
        self.config.write_text("".join(tables))


class Client:
    """Hears all that the daemon publishes, and publishes as sensors do."""

    def __init__(self, port: int, prepare: Callable[[paho.Client], object] = id) -> None:
        self.last_diagnosis = 0.0
        self._numbers = itertools.count()
        subscribed: list[object] = []
        self.paho = paho.Client(CallbackAPIVersion.VERSION2, secrets.token_hex(8), False)
        self._by_topic: dict[str, list[tuple[int, Any]]] = {}
        self.paho.reconnect_delay_set(0.1, 0.1)  # type: ignore[arg-type]
        self.paho.on_connect = lambda client, *_: client.subscribe("edge-monitor/#", 1)
        self.paho.on_subscribe = lambda *_: subscribed.append(True)
        self.paho.on_message = self._hear
        prepare(self.paho)
        self.paho.connect(HOST, port)
        self.paho.loop_start()
        until(lambda: subscribed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.paho.disconnect()
        self.paho.loop_stop()

    def on(self, topic: str) -> list[Any]:
        """All that was heard on a topic, in order. A deleted retained message is None."""
        pattern = f"edge-monitor/{topic}"
        known = self._by_topic.copy()
        heard = [m for name in known if paho.topic_matches_sub(pattern, name) for m in known[name]]
        return [json.loads(payload) if payload else None for _, payload in sorted(heard)]

    def count(self, leaf: str) -> int:
        return sum(
            len(heard) for name, heard in self._by_topic.copy().items() if name.endswith(leaf)
        )

    def expect(self, topic: str, count: int) -> list[Any]:
        until(lambda: len(self.on(topic)) >= count)
        return self.on(topic)

    @property
    def status(self) -> Any:
        return [{"status": None, "problems": []}, *self.on("_daemon/test")][-1]

    def await_status(self, status: str) -> None:
        until(lambda: self.status["status"] == status)

    def await_problem(self, words: str) -> None:
        until(lambda: any(words in problem for problem in self.status["problems"]))

    def publish(self, topic: str, payload: bytes | str, retain: bool = False) -> None:
        self.paho.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def send(self, asset: str, messages: Iterable[tuple[float, str, bytes]]) -> None:
        for _, sensor, payload in messages:
            self.publish(f"sensors/{asset}/{sensor}", payload)

    def command(self, asset: str, retain: bool = False, **fields: object) -> None:
        self.publish(f"edge-monitor/{asset}/command", json.dumps(fields), retain)

    def settle(self, asset: str) -> None:
        """Wait until the daemon has answered all that was sent before."""
        request = secrets.token_hex(8)
        self.publish(f"edge-monitor/{asset}/ping", json.dumps({"request": request}))
        until(lambda: request in [pong["request"] for pong in self.on(f"{asset}/pong")])

    def _hear(self, client: paho.Client, data: object, message: paho.MQTTMessage) -> None:
        if message.topic.endswith("/diagnosis"):
            self.last_diagnosis = time.perf_counter()
        self._by_topic.setdefault(message.topic, []).append((next(self._numbers), message.payload))
