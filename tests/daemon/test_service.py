"""Commands, reloads and failing parts, with a real daemon process."""

import fcntl
import json
import os
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from lab.parts import Client, Daemon, Mosquitto, need, until
from support.press import cycles

from edge_monitor.config.bundle import read_bundle, write_bundle
from edge_monitor.store.history import read_history


def events(client, asset, count):
    client.expect(f"{asset}/alerts/seal", count)
    return [event["event"] for event in client.on(f"{asset}/alerts/seal")]


@pytest.fixture(scope="module")
def plant(press, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    assets = dict.fromkeys(["acked", "shelved", "repeat", "reloaded"], press / "press.bundle")
    with Mosquitto(folder) as broker, Client(broker.port) as client:
        shelve = {"action": "shelve", "component": "seal", "seconds": 999}
        client.command("repeat", retain=True, request="kept from before", **shelve)
        with Daemon(folder, broker.port, assets) as daemon:
            client.await_status("online")
            yield SimpleNamespace(client=client, daemon=daemon, config=["--config", daemon.config])


def test_ack_and_the_history_of_who_did_what(plant, cli):
    assert cli("ack", "acked", "seal", *plant.config)[::2] == (
        2,
        "edge-monitor: acked seal: cannot acknowledge: it has no active alert\n",
    )
    plant.client.send("acked", cycles(1, 1))
    plant.client.expect("acked/alerts/seal", 1)
    done = cli("ack", "acked", "seal", "--by", "Kim", "--reason", "on my way", *plant.config)
    assert done == (0, "acked seal: acknowledged\n", "")
    plant.client.send("acked", cycles(2, 2, after=2))
    heard = plant.client.expect("acked/alerts/seal", 3)
    assert [(e["event"], e["acknowledged"], e["by"]) for e in heard] == [
        ("raised", False, None),
        ("acknowledged", True, "Kim"),
        ("changed", False, None),
    ]
    assert [*map(json.loads, cli("history", "acked", *plant.config)[1].splitlines())] == heard


def test_a_shelf_holds_an_alert_back_until_it_expires(plant, cli):
    command = ["shelved", "seal", "--reason", "seal on order", *plant.config]
    assert cli("shelve", *command, "--for", "1h")[0] == 0
    plant.client.send("shelved", cycles(1, 1))
    plant.client.expect("shelved/diagnosis", 2)
    assert cli("shelve", *command, "--for", "1s")[0] == 0
    assert events(plant.client, "shelved", 4) == ["shelved", "shelved", "unshelved", "raised"]
    assert "it is not shelved" in cli("unshelve", *command)[2]


def test_a_retained_or_repeated_command_does_nothing(plant):
    client, shelve = plant.client, {"action": "shelve", "component": "seal", "seconds": 999}
    client.command("repeat", retain=True, request="kept from now", **shelve)
    for request in "1213":
        client.command("repeat", request=request, **shelve | {"reason": request})
    assert [reply["request"] for reply in client.expect("repeat/reply", 3)] == ["1", "2", "3"]
    assert [event["reason"] for event in client.on("repeat/alerts/seal")] == ["1", "2", "3"]


def test_a_command_for_an_absent_daemon_is_not_left_lying(broker, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_monitor.mqtt.commands.PATIENCE", 0.2)
    with Client(broker.port) as client:
        status, _, errors = cli(
            "ack", "a", "b", "--config", Daemon(tmp_path, broker.port, {}).config
        )
        assert (status, client.on("a/command")) == (1, [])
    assert "no daemon answers for a" in errors


def test_a_reload_loses_no_window_and_a_bad_file_changes_nothing(plant, press, tmp_path):
    client, daemon, text = plant.client, plant.daemon, plant.daemon.config.read_text()
    messages, before = cycles(1, 1, 2, 2), client.status["models"]
    client.send("reloaded", messages[:90])
    (tmp_path / "broken.bundle").write_bytes(b"PK")
    for bad, cause in (
        (text + "lateness = 'soon'", "assets.reloaded.lateness"),
        (text + "hop = 1", "leave out the hop"),
        (text + 'format = "json"\nmapping.name = "{device}/{tag"', "a brace has no partner"),
        (f"{text}[assets.new]\nmodel = '{tmp_path}/broken.bundle'", "not a whole model bundle"),
        (text.replace('"test"', '"other"'), "a change of name needs a restart"),
    ):
        daemon.config.write_text(bad)
        daemon.reload()
        client.await_problem(cause)
        assert client.status["models"] == before

    # Another model and a longer delay in mid-cycle, one asset more and one fewer.
    bundle = read_bundle(str(press / "press.bundle"))
    write_bundle(bundle._replace(weights=bundle.weights + b" "), tmp_path / "second.bundle")
    changed = text.replace("acked", "added")
    changed = changed.rpartition("model =")[0] + f"model = '{tmp_path}/second.bundle'\n"
    daemon.config.write_text(changed + "raise_after = 40")
    daemon.reload()
    until(lambda: "added" in client.status["models"] and not client.status["problems"])
    client.send("acked", cycles(0, after=9))
    client.send("reloaded", messages[90:])
    client.send("added", cycles(2))
    assert client.expect("added/diagnosis", 1)[0]["status"] == "ok"
    diagnoses = client.expect("reloaded/diagnosis", 4)
    assert [d["status"] for d in diagnoses] == ["ok"] * 4
    assert [d["model"] == before["reloaded"] for d in diagnoses] == [True, False, False, False]
    (raised,) = client.on("reloaded/alerts/seal")
    assert raised["time"] == diagnoses[2]["end"]
    daemon.config.write_text(text)


def test_after_a_damaged_state_file_seq_goes_on_from_the_retained_alert(broker, press, tmp_path):
    with (
        Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        client.send("a", cycles(1, 1, 2, 2))
        _, changed = client.expect("a/alerts/seal", 2)
        daemon.stop()
        shutil.rmtree(daemon.state / "run")
        (daemon.state / "state.sqlite").write_bytes(b"ruined" * 1000)
        daemon.start()
        client.await_problem("state.sqlite is damaged")
        client.send("a", cycles(0, 0, after=4))
        cleared = client.expect("a/alerts/seal", 3)[2]
    assert (cleared["event"], cleared["id"], cleared["seq"]) == ("cleared", changed["id"], 3)
    (kept,) = daemon.state.glob("state.sqlite.damaged-*")
    assert kept.read_bytes() == b"ruined" * 1000


def mount_a_small_disk(daemon):
    if os.geteuid():
        pytest.skip("needs root, to mount a small disk")
    daemon.state.mkdir()
    mounted = f'mount -t tmpfs -o size=4m none {daemon.state} && exec "$@"'
    daemon.command = [need("unshare"), "--mount", "sh", "-c", mounted, "sh", *daemon.command]


def test_on_a_full_disk_alerts_still_go_out_and_are_stored_once_there_is_room(
    broker, press, tmp_path
):
    daemon = Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}, "runtime_dir = 'run'")
    mount_a_small_disk(daemon)
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        state = Path(f"/proc/{daemon.process.pid}/root{daemon.state}")
        with pytest.raises(OSError, match="No space"):
            (state / "filler").write_bytes(bytes(5_000_000))
        client.send("a", cycles(1, 1, 2, 2))
        assert events(client, "a", 2) == ["raised", "changed"]
        client.await_problem("state.sqlite: database or disk is full")
        (state / "filler").unlink()
        client.send("a", cycles(2, after=4))
        until(lambda: not client.status["problems"])
        shutil.copy(state / "state.sqlite", tmp_path)
    assert [event.seq for event in read_history(tmp_path)] == [1, 2]


@pytest.mark.field
def test_room_is_made_on_a_full_disk_also_after_the_state_was_locked(broker, press, tmp_path):
    assets = {"a": press / "press.bundle"}
    daemon = Daemon(tmp_path, broker.port, assets, "runtime_dir = 'run'", each="record = 'all'")
    mount_a_small_disk(daemon)
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        state = Path(f"/proc/{daemon.process.pid}/root{daemon.state}")
        client.send("a", cycles(*[0] * 12))
        client.settle("a")
        with (state / "state.sqlite").open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)  # This covers the bytes that SQLite locks.
            client.send("a", cycles(2, 2, after=12))
            client.await_problem("database is locked")
            with pytest.raises(OSError, match="No space"):
                (state / "filler").write_bytes(bytes(5_000_000))
        until(lambda: daemon.said("disk is full") and not client.status["problems"])
        shutil.copy(state / "state.sqlite", tmp_path)
    assert [event.state for event in read_history(tmp_path)] == ["blown"]


@pytest.mark.field
def test_two_daemons_with_one_client_id_back_off_and_say_so(broker, press, tmp_path):
    assets = {"a": press / "press.bundle"}
    with (
        Daemon(tmp_path / "one", broker.port, assets) as one,
        Daemon(tmp_path / "two", broker.port, assets) as two,
    ):
        until(lambda: all(d.said("probably has the same `name`") for d in (one, two)))
        until(lambda: one.said("retry_in=2.0") and two.said("retry_in=2.0"))


STEPPING = """
import os, sys, time
from edge_monitor.cli import main
real = time.time
time.time = lambda: real() + 3600 * os.path.exists(os.environ["STEP"])
sys.exit(main())
"""


@pytest.mark.field
def test_a_step_of_the_hosts_clock_changes_nothing(broker, press, tmp_path):
    step = tmp_path / "step"
    daemon = Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}, env={"STEP": str(step)})
    daemon.command = [sys.executable, "-c", STEPPING, *daemon.command[3:]]
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        client.command("a", request="1", action="shelve", component="seal", seconds=600)
        messages = cycles(1, 1)
        client.send("a", messages[:90])
        client.expect("a/diagnosis", 1)
        step.touch()
        time.sleep(2.2)  # two of its ticks
        client.send("a", messages[90:])
        assert [d["status"] for d in client.expect("a/diagnosis", 2)] == ["ok", "ok"]
        assert [event["event"] for event in client.on("a/alerts/+")] == ["shelved"]
