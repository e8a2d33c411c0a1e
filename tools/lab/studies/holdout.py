"""Train on a random 80% of a recording's cycles, then replay the rest through a real broker.

Every step is the command that a user would run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edge_monitor.config.machine import load_machine
from edge_monitor.protocol import topics
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.uci import write_recording
from edge_monitor.simulation.demo.broker import local_broker
from edge_monitor.simulation.demo.child import child

COMMAND = [sys.executable, "-m", "edge_monitor"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    parser.add_argument("--machine", default="uci-rig")
    parser.add_argument("--seed", default="0")


def run(options: argparse.Namespace) -> None:
    machine = load_machine(options.machine)
    recording = read_recording(options.recording, machine)
    order = np.random.default_rng(int(options.seed)).permutation(len(recording))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        test = folder / "test"
        train = folder / "train"
        bundle = folder / "model.bundle"
        for part, cycles in zip((test, train), np.split(order, [len(order) // 5]), strict=True):
            write_recording([recording.take(np.sort(cycles))], part, machine)
        began = time.monotonic()
        command(
            "train", train, "--machine", options.machine, "--out", bundle, "--seed", options.seed
        )
        print(f"training took {time.monotonic() - began:.0f} s")
        table, live = replay(test, bundle, folder)
        offline = [json.loads(line) for line in command("diagnose", test, "--model", bundle)]

    print(table[0], *table[-2:], sep="\n")
    same = sum(states(a) == states(b) for a, b in zip(live, offline, strict=True))
    print(f"{same} of {len(offline)} cycles have the same states through the broker and without")


def command(*arguments: object) -> list[str]:
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout.splitlines()


def replay(recording: Path, bundle: Path, folder: Path) -> tuple[list[str], list[Any]]:
    """Replay's table, and the diagnoses that a subscriber heard."""
    heard = []
    config = folder / "monitor.toml"
    with local_broker(folder) as broker:
        config.write_text(
            f'state_dir = "state"\nbroker.port = {broker.port}\nassets.a.model = "{bundle.name}"'
        )
        client = paho.Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
        client.connect(*broker.address)
        client.subscribe(topics.diagnosis("a"), 1)
        client.loop_start()
        with child([*COMMAND, "run", "--config", str(config)], folder / "daemon.log"):
            table = command(
                "replay", recording, "--config", config, "--asset", "a", "--speed", "max"
            )
        client.loop_stop()
    return table, heard


def states(diagnosis: Any) -> list[str]:
    return [verdict["state"] for verdict in diagnosis["components"].values()]
