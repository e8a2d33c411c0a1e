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
# As in deploy/mosquitto.conf, so that a slow peer is late and loses nothing.
BROKER = "allow_anonymous true\nmax_queued_messages 1000000\nset_tcp_nodelay true"
DAEMON, SCRIPT, NODE_RED = "Edge Monitor", "script", "Node-RED"


class Running(NamedTuple):
    port: int
    process: Process
    client: Client
    seconds_to_start: float
    runtime: Path


def papers_networks() -> dict[str, nn.Module]:
    """One per component, as in the paper. They are untrained, which costs no less."""
    manifest = read_bundle("sim-rig").manifest
    groups, states = Shape.of(manifest.machine, manifest.inputs)
    pairs = zip(manifest.machine.components, states, strict=True)
    return {name: MaMs1dcnn(Shape(groups, [count])).eval() for name, count in pairs}


@contextlib.contextmanager
def running(subject: str, rigs: int, model: str = "sim-rig") -> Iterator[Running]:
    """The assets are rig1 and so on."""
    with (
        tempfile.TemporaryDirectory() as name,
        tempfile.TemporaryDirectory(dir="/dev/shm") as runtime,  # as systemd would give it
        Mosquitto(folder := Path(name), BROKER) as broker,
        Client(broker.port) as client,
    ):
        process: Process
        if subject == DAEMON:
            assets = {f"rig{{1..{rigs}}}": model}
            process = Daemon(folder, broker.port, assets, env={"RUNTIME_DIRECTORY": runtime})
        elif subject == SCRIPT:
            command = [sys.executable, PEERS / "script.py", broker.port, _networks_folder()]
            process = Process(command, folder / "log")
        else:
            shutil.copy(PEERS / "flow.json", folder)
            command = [_node_red(), "--userDir", folder, "-D", "httpAdminRoot=false"]
            command += ["-D", "httpNodeRoot=false", "--no-telemetry", "flow.json"]
            env = {**os.environ, "BROKER_PORT": str(broker.port)}
            process = Process(command, folder / "log", env=env, stdout=subprocess.DEVNULL)
        began = time.monotonic()
        with process:
            until(lambda: client.status["status"] == "online", 180)
            started = time.monotonic() - began
            time.sleep(1)
            yield Running(broker.port, process, client, started, Path(runtime))


@cache
def _networks_folder() -> Path:
    CACHE.mkdir(parents=True, exist_ok=True)
    for name, network in papers_networks().items():
        (CACHE / f"{name}.pt").write_bytes(export(network))
    (CACHE / "inputs.json").write_bytes(msgspec.json.encode(read_bundle("sim-rig").manifest.inputs))
    return CACHE


def _node_red() -> Path:
    if not (program := CACHE / "node_modules/.bin/node-red").exists():
        subprocess.run([need("npm"), "install", "--prefix", CACHE, "node-red@4"], check=True)
    return program
