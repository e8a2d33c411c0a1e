"""What others build on: the schemas, `watch`, and the subscriber in the docs."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from lab.parts import Client, Daemon, Mosquitto, Process
from support.press import cycles

from edge_monitor.simulation.demo.broker import free_port

DOCS = Path(__file__).parents[2] / "docs"
WATCH = [sys.executable, "-m", "edge_monitor", "watch", "--broker"]
SHELVE = {"request": "1", "action": "shelve", "component": "data", "seconds": 99, "by": "kim"}


@pytest.fixture(scope="module")
def plant(press, tmp_path_factory):
    """A machine in trouble and a sound one, and an asset whose daemon has died."""
    folder = tmp_path_factory.mktemp("plant")
    assets = dict.fromkeys(["fine", "failing", "later"], press / "press.bundle")
    with (
        Mosquitto(folder) as broker,
        Client(broker.port) as client,
        Daemon(folder, broker.port, assets),
    ):
        client.await_status("online")
        dead = client.status | {"name": "other", "status": "offline", "models": {"\x1b[2J": "m"}}
        client.publish("edge-monitor/_daemon/other", json.dumps(dead), retain=True)
        client.send("fine", cycles(0))
        client.send("failing", [m for m in cycles(2, 2, 2, 2) if m[1] != "T" or m[0] % 100 < 45])
        client.command("failing", **SHELVE)
        client.publish("edge-monitor/failing/ping", '{"request": "1"}')
        client.expect("failing/pong", 1)
        yield SimpleNamespace(client=client, address=f"127.0.0.1:{broker.port}", port=broker.port)


def test_the_schemas_in_the_docs_are_those_of_the_code(cli, tmp_path):
    assert cli("schemas", tmp_path)[0] == 0
    written, kept = (
        {f.name: f.read_text() for f in d.iterdir()} for d in (tmp_path, DOCS / "schemas")
    )
    assert written == kept, "run `edge-monitor schemas docs/schemas`"


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("diagnosis", "+/diagnosis"),
        ("alert", "+/alerts/+"),
        ("health", "+/health"),
        ("status", "_daemon/test"),
        ("command", "+/command"),
        ("reply", "+/reply"),
        ("ping", "+/ping"),
        ("pong", "+/pong"),
    ],
)
def test_real_messages_fit_their_schema(plant, name, topic):
    schema = jsonschema.Draft202012Validator(
        json.loads((DOCS / f"schemas/{name}.json").read_text())
    )
    for message in plant.client.expect(topic, 1):
        schema.validate(message)
    assert not schema.is_valid({"schema": 1})


def test_piped_watch_prints_json_lines(plant):
    # A shell starts a background job with Ctrl-C ignored, and `watch` would inherit that.
    command = ["env", "--default-signal=INT", *WATCH, plant.address, "later"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        lines = map(json.loads, watch.stdout)
        assert {next(lines)["status"], next(lines)["status"]} == {"online", "offline"}
        plant.client.send("later", cycles(1))
        diagnosis = next(lines)
        watch.send_signal(signal.SIGINT)
    assert diagnosis["topic"] == "edge-monitor/later/diagnosis"
    assert (diagnosis["components"]["seal"]["state"], watch.returncode) == ("worn", 0)


def test_in_a_terminal_watch_shows_all_daemons_assets_worst_first(plant, tmp_path):
    screen, terminal = pty.openpty()
    env, shown = (
        os.environ | {"COLUMNS": "110", "LINES": "30", "TERM": "xterm", "NO_COLOR": "1"},
        "",
    )
    with Process([*WATCH, plant.address], tmp_path / "log", stdout=terminal, env=env):
        while not all(words in shown for words in ("blown", "no alert", "not watched", "good")):
            shown += os.read(screen, 9999).decode(errors="replace")
            assert len(shown) < 200_000, shown[-4000:]
    assert shown.index("■ seal: blown (critical)") < shown.index("fine")
    assert "daemon other: offline" in shown and "not watched" in shown
    assert "\x1b[2J" not in shown


def test_watch_without_a_broker_says_so(cli):
    status, _, errors = cli("watch", "--broker", f"127.0.0.1:{free_port()}")
    assert status == 1 and "no connection to the broker" in errors


def test_the_subscriber_in_the_docs(plant, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "integrations.md").read_text(), re.DOTALL)
    command = [sys.executable, "-u", "-c", code.replace("1883", str(plant.port))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        line = subscriber.stdout.readline()
        subscriber.kill()
    assert re.fullmatch(r"critical: failing seal: blown .* Replace the seal\.\n", line)
