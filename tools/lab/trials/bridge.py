"""Two daemons divide a fleet, and their alerts cross a bridge whose link fails."""

import re
import subprocess
import sys
from pathlib import Path

from lab.parts import Client, Daemon, Mosquitto, until
from lab.plant import UNITS, Outcome, expect, play, traffic
from lab.trials.crashes import PERSISTENT
from lab.wire import Wire

BRIDGE = Path(__file__).parents[3] / "deploy/bridge.conf"


def bridge(folder: Path, rounds: int) -> str:
    (folder / "central").mkdir()
    with Mosquitto(folder / "central") as central, Wire(central.port) as wire:
        settings = re.sub(
            "address .*\nbridge_capath .*", f"address 127.0.0.1:{wire.port}", BRIDGE.read_text()
        )
        with (
            Mosquitto(folder, f"{PERSISTENT}\n{settings}") as local,
            Client(local.port) as near,
            Client(central.port) as far,
            Daemon(folder / "north", local.port, {"jet{1..2}": "sim-aircraft"}, name="north"),
            Daemon(folder / "south", local.port, {"jet{3..4}": "sim-aircraft"}, name="south"),
        ):
            until(lambda: {m["name"] for m in far.on("_daemon/+")} == {"north", "south"})
            for asset in ("jet1", "jet3", "jet2", "jet4"):
                if asset == "jet2":
                    wire.down = True
                    wire.cut()
                play(local.port, asset, traffic(asset, UNITS["sliding"], rounds))
            expect(not far.on("jet4/alerts/+"), "the link was not down")
            wire.down = False
            until(lambda: Outcome.heard_by(far).events == Outcome.heard_by(near).events)
            words = f"shelve jet4 system --reason test --broker 127.0.0.1:{central.port}".split()
            shelved = subprocess.run(
                [sys.executable, "-m", "edge_monitor", *words], capture_output=True
            )
            expect(shelved.returncode == 0, shelved.stderr.decode())
            events = Outcome.heard_by(far).events
    during = sum(asset in ("jet2", "jet4") for asset, *_ in events) - 1
    return (
        f"all {len(events)} events reached the centre in order, "
        f"{during} after the outage; `shelve` works from there"
    )
