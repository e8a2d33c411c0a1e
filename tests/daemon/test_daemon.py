"""A real daemon process on a real broker."""

import json
import re
import threading
import time
from types import SimpleNamespace

import pytest
from lab.parts import PATIENT_STOP, Amqtt, Client, Daemon, Mosquitto, until
from support.press import START, cycles, make_recording, traffic

from edge_monitor.views.fleet import FleetState

WEAR = make_recording([0, 0, 1, 1, 2, 2, 0, 0], seed=2)
ASSETS = ["wear", "twice", "noisy", "quiet", "stops", "retained", "blocks", "samples", "live"]


def states(diagnoses):
    return [diagnosis["components"]["seal"]["state"] for diagnosis in diagnoses]


@pytest.fixture(
    scope="module",
    params=[
        (Mosquitto, "auto", "mqtt5"),
        (Mosquitto, "aiomqtt", "aiomqtt"),
        (Amqtt, "auto", "aiomqtt"),
    ],
    ids=["mqtt5", "aiomqtt", "old-broker"],
)
def plant(request, press, tmp_path_factory):
    """One daemon for each way of subscribing. Each test has an asset of its own."""
    kind, setting, expected = request.param
    folder = tmp_path_factory.mktemp("plant")
    # More assets than one request to subscribe takes.
    assets = dict.fromkeys([*(f"idle{i}" for i in range(60)), *ASSETS], press / "press.bundle")
    with kind(folder) as broker, Client(broker.port) as client:
        client.publish("sensors/retained/cycle", json.dumps({"t": START - 10}), retain=True)
        with Daemon(folder, broker.port, assets, broker=f'subscriber = "{setting}"') as daemon:
            client.await_status("online")
            yield SimpleNamespace(broker=broker, client=client, daemon=daemon, expected=expected)


def test_the_log_names_the_subscriber_and_the_device(plant):
    log = plant.daemon.log.read_text()
    assert f"subscriber={plant.expected}" in log
    assert re.search("device=(cpu|cuda)", log)


def test_wear_raises_changes_and_clears_an_alert(plant):
    plant.client.send("wear", traffic(WEAR))
    alerts = plant.client.expect("wear/alerts/seal", 3)
    assert [(a["seq"], a["event"], a["state"], a["severity"], a["active"]) for a in alerts] == [
        (1, "raised", "worn", "warning", True),
        (2, "changed", "blown", "critical", True),
        (3, "cleared", "tight", "ok", False),
    ]
    assert len({alert["id"] for alert in alerts}) == 1
    assert (alerts[0]["time"], alerts[0]["advice"]) == ("2026-01-01T00:01:20.000Z", "Order a seal.")
    assert len(plant.client.on("wear/diagnosis")) == 8
    with Client(plant.broker.port) as latecomer:
        assert latecomer.expect("wear/alerts/seal", 1)[0] == alerts[-1]
        assert latecomer.expect("wear/health", 1)[0]["status"] == "good"
        assert not latecomer.on("wear/diagnosis")


@pytest.mark.field
def test_every_message_twice_gives_each_diagnosis_once(plant):
    plant.client.send("twice", [m for message in cycles(1, 2) for m in (message, message)])
    plant.client.send("twice", cycles(0, after=2))
    assert states(plant.client.expect("twice/diagnosis", 3)) == ["worn", "blown", "tight"]


def test_malformed_messages_harm_no_asset(plant):
    junk = [b"", b"\xff", b'{"t": 1767225600000, "v": 1}', b"[" * 50_000, b"0" * 1_500_000]
    for number, message in enumerate(cycles(1)):
        plant.client.send("quiet", [message])
        plant.client.send("noisy", [message, (0, "P", junk[number] if number < 5 else b"{")])
    for asset in ("quiet", "noisy"):
        assert states(plant.client.expect(f"{asset}/diagnosis", 1)) == ["worn"]
    line, *more = [line for line in plant.daemon.log.read_text().splitlines() if "noisy" in line]
    assert len(more) <= 1  # a new period of the log may have begun
    assert "topic=sensors/noisy/P" in line and "not JSON" in line


@pytest.mark.field
def test_a_source_that_stops_gets_no_verdict(plant):
    plant.client.send("stops", cycles(1)[:-15])
    plant.client.settle("stops")
    # The timeout is shortened only now, so that it cannot run out while the samples are sent.
    table, config = '[assets."stops"]\n', plant.daemon.config
    config.write_text(config.read_text().replace(table, f"{table}timeout = 1\n"))
    plant.daemon.reload()
    (diagnosis,) = plant.client.expect("stops/diagnosis", 1)
    assert (diagnosis["status"], diagnosis["components"]) == ("no_verdict", {})
    assert diagnosis["reasons"] == ["P, F, T: 5 s of 20 s missing, too much to bridge"]


@pytest.mark.field
def test_a_retained_message_is_not_fresh_data(plant):
    plant.client.send("retained", cycles(2))
    assert states(plant.client.expect("retained/diagnosis", 1)) == ["blown"]


@pytest.mark.parametrize(("asset", "options"), [("blocks", []), ("samples", ["--samples"])])
def test_replay_at_full_speed_loses_nothing(plant, press, cli, asset, options):
    options = [*options, "--config", plant.daemon.config, "--asset", asset, "--cycles", "2:5"]
    status, table, _ = cli("replay", press / "wear", *options, "--speed", "max")
    assert status == 0
    assert [line.split() for line in table.splitlines()[1:3]] == [
        ["2-3", "worn", "ok"],
        ["4", "blown", "ok"],
    ]


def test_replay_refuses_an_asset_with_live_data(plant, press, cli):
    done = threading.Event()

    def machine():
        while not done.wait(0.3):
            plant.client.publish("sensors/live/T", json.dumps({"t": START, "v": 40}))

    threading.Thread(target=machine).start()
    status, _, errors = cli(
        "replay", press / "wear", "--config", plant.daemon.config, "--asset", "live"
    )
    done.set()
    assert status == 2
    assert "live is receiving live data" in errors


def test_replay_without_waiting_also_refuses_between_two_long_blocks(plant, press, cli):
    for sensor, hz in {"P": 100, "F": 10, "T": 1}.items():
        plant.client.publish(
            f"sensors/idle0/{sensor}", json.dumps({"t": START, "v": [4] * 15 * hz})
        )
    command = ["replay", press / "wear", "--config", plant.daemon.config, "--asset", "idle0"]
    time.sleep(0.2)  # so that only the daemon hears those blocks
    status, _, errors = cli(*command, "--speed", "max", "--no-wait")
    assert "idle0 is receiving live data" in errors
    assert status == 2


def test_replay_fails_when_diagnoses_are_missing(broker, press, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_monitor.mqtt.feeder.PATIENCE", 1)
    config = Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}).config
    command = ["replay", press / "wear", "--config", config, "--asset", "a", "--speed", "max"]
    status, _, errors = cli(*command)
    assert status == 1
    assert "no daemon answers for a" in errors
    assert cli(*command, "--no-wait") == (0, "", "")


@pytest.mark.parametrize("subscriber", ["auto", "aiomqtt"])
@pytest.mark.field
def test_the_daemon_waits_for_a_broker_and_outlives_its_restart(
    broker, press, tmp_path, subscriber
):
    broker.stop()
    with Daemon(
        tmp_path, broker.port, {"a": press / "press.bundle"}, broker=f'subscriber = "{subscriber}"'
    ) as daemon:
        until(lambda: "no connection" in daemon.log.read_text())
        for cycle in range(2):
            broker.start()
            with Client(broker.port) as client:
                client.await_status("online")
                client.send("a", cycles(2, after=cycle))
                assert states(client.expect("a/diagnosis", 1))[-1] == "blown"
                if cycle:
                    raised = client.expect("a/alerts/seal", 1)
            broker.kill()
        broker.start()
        with Client(broker.port) as client:
            assert client.expect("a/alerts/seal", 1) == raised
            assert client.expect("a/health", 1)[0]["status"] == "good"
        assert daemon.stop() == 0


def test_status_and_alerts_across_a_crash_and_a_stop(broker, press, tmp_path):
    with (
        Daemon(
            tmp_path, broker.port, {"a": press / "press.bundle"}, prelude=PATIENT_STOP
        ) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        client.send("a", cycles(1, 1))
        (raised,) = client.expect("a/alerts/seal", 1)
        daemon.kill()
        client.await_status("offline")
        daemon.start()
        client.await_status("online")
        client.send("a", cycles(0, 0, after=2))
        until(lambda: not client.on("a/alerts/seal")[-1]["active"])
        cleared = client.on("a/alerts/seal")[-1]
        assert (cleared["id"], cleared["seq"]) == (raised["id"], 2)
        assert daemon.stop() == 0
        client.await_status("stopped")


def test_a_fleet_too_large_for_a_last_will_starts_and_is_seen_to_die(broker, press, tmp_path):
    assets = {f"{'long-name-' * 12}{{1..600}}": press / "press.bundle"}
    with Client(broker.port) as client, Daemon(tmp_path, broker.port, assets) as daemon:
        fleet = FleetState()
        for status in ("online", "offline"):
            client.await_status(status)
            fleet.hear("edge-monitor/_daemon/test", json.dumps(client.status).encode(), 0)
            daemon.kill()
        assert 400 < len(client.status["models"]) < 600
    assert fleet.daemons["test"].status == "offline"
    assert [asset.daemon for asset in fleet.assets.values()] == ["test"] * 600
