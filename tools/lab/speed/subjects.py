"""The daemon and its peers, each started against a broker of its own."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from torch import nn

from edge_monitor.config.bundle import read_bundle
from edge_monitor.inference.torchscript import export
from edge_monitor.training.networks.ma_ms1dcnn import MaMs1dcnn
from edge_monitor.training.networks.shape import Shape
from lab.parts import Client, Daemon, Mosquitto, Process, need, until

PEERS = Path(__file__).with_name("peers")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edge-monitor-benchmark")
# These settings are as in deploy/mosquitto.conf, so that a slow peer is late and loses nothing.
BROKER = "allow_anonymous true\nmax_queued_messages 1000000\nset_tcp_nodelay true"
DAEMON = "Edge Monitor"
SCRIPT = "script"
NODE_RED = "Node-RED"
MAX_SECONDS_TO_START = 180


class Running(NamedTuple):
    port: int
    process: Process
    client: Client
    seconds_to_start: float
    runtime: Path

    @property
    def daemon(self) -> Daemon:
        assert isinstance(self.process, Daemon)
        return self.process


def papers_networks() -> dict[str, nn.Module]:
    """A network per component, as in the paper. They are untrained, which costs no less."""
    manifest = read_bundle("sim-rig").manifest
    groups, states = Shape.of(manifest.machine, manifest.inputs)
    pairs = zip(manifest.machine.components, states, strict=True)
    return {name: MaMs1dcnn(Shape(groups, [count])).eval() for name, count in pairs}


@contextlib.contextmanager
def running(subject: str, rigs: int, model: str = "sim-rig") -> Iterator[Running]:
    """Starts the daemon or a peer, for the assets rig1, rig2 and so on."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as runtime,  # systemd's is in memory too.
        Mosquitto(Path(folder), BROKER) as broker,
        Client(broker.port) as client,
    ):
        process: Process
        if subject == DAEMON:
            assets = {f"rig{{1..{rigs}}}": model}
            process = Daemon(Path(folder), broker.port, assets, env={"RUNTIME_DIRECTORY": runtime})
        elif subject == SCRIPT:
            process = _script(Path(folder), broker.port)
        else:
            process = _node_red(Path(folder), broker.port)
        began = time.monotonic()
        with process:
            until(lambda: client.status["status"] == "online", MAX_SECONDS_TO_START)
            seconds_to_start = time.monotonic() - began
            time.sleep(1)  # The work of starting must not count towards what is measured next.
            yield Running(broker.port, process, client, seconds_to_start, Path(runtime))


def _script(folder: Path, port: int) -> Process:
    return Process([sys.executable, PEERS / "script.py", port, _networks_folder()], folder / "log")


def _node_red(folder: Path, port: int) -> Process:
    program = CACHE / "node_modules/.bin/node-red"
    if not program.exists():
        subprocess.run([need("npm"), "install", "--prefix", CACHE, "node-red@4"], check=True)
    shutil.copy(PEERS / "flow.json", folder)
    no_web_server = ["-D", "httpAdminRoot=false", "-D", "httpNodeRoot=false"]
    command = [program, "--userDir", folder, *no_web_server, "--no-telemetry", "flow.json"]
    env = {**os.environ, "BROKER_PORT": str(port)}
    return Process(command, folder / "log", env=env, stdout=subprocess.DEVNULL)


@cache
def _networks_folder() -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    for name, network in papers_networks().items():
        (CACHE / f"{name}.pt").write_bytes(export(network))
    (CACHE / "inputs.json").write_bytes(msgspec.json.encode(read_bundle("sim-rig").manifest.inputs))
    return CACHE
