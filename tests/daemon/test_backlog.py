"""Old data and second sources through a real broker and daemon. Each test has its own asset."""

import time

import pytest
from lab import gateways
from lab.parts import Client, Daemon, Mosquitto
from support.press import SECONDS, START, cycles, make_recording, traffic
from support.streams import alternate, as_sent, by_second, flagged

HOUR = 3600
BLOWN = make_recording([2] * 7)
TIGHT = make_recording([0] * 8, seed=5)
# The daemon knows that a source is live from the host's clock, so no test races a timeout.
NOW = (time.time() - START) // SECONDS * SECONDS
MIXES = [
    ("native", 1),
    ("native", 5),
    ("native", 60),
    ("native", 160),
    ("kepware", 5),
    ("sparkplug", 5),
    ("sparkplug", 160),
]


@pytest.fixture(scope="module")
def plant(press, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    model = press / "press.bundle"
    with Mosquitto(folder) as broker, Client(broker.port) as client:
        daemon = Daemon(folder, broker.port, dict.fromkeys(["reset", "replayed", "two"], model))
        formats = {f"{format}{seconds}": format for format, seconds in MIXES}
        with daemon.config.open("a") as config:
            for asset, format in (formats | {"ordered": "sparkplug"}).items():
                config.write(f'[assets.{asset}]\nmodel = "{model}"\n{gateways.settings(format)}')
        with daemon:
            client.await_status("online")
            client.daemon = daemon
            yield client


def publish(client, asset, seconds):
    for topic, payload in as_sent(seconds):
        levels = [asset if level == "a" else level for level in topic.split("/")]
        client.publish("/".join(levels), payload)
    client.settle(asset)


def verdicts(client, asset, backlog):
    return [
        (diagnosis["status"], diagnosis["components"]["seal"]["state"])
        for diagnosis in client.on(f"{asset}/diagnosis")
        if diagnosis.get("backlog", False) == backlog
    ]


def moves(client, asset):
    return [(a["component"], a["event"], a["state"]) for a in client.on(f"{asset}/alerts/+")]


def running_on(format):
    """Eleven failing cycles and the start of the next, which closes a window of held values."""
    return by_second(format, make_recording([2] * 12), NOW)[: 11 * SECONDS + 6]


@pytest.mark.field
@pytest.mark.parametrize(("format", "seconds"), MIXES)
def test_backlog_is_history_and_the_live_alert_stays(plant, format, seconds):
    asset = f"{format}{seconds}"
    live = running_on(format)
    backlog = by_second(format, TIGHT, NOW - HOUR)
    if format == "sparkplug":
        backlog = flagged(backlog, sent=NOW + 45)
    publish(plant, asset, live[:45] + alternate(backlog, live[45:], seconds))
    assert verdicts(plant, asset, backlog=False) == [("ok", "blown")] * 11
    assert verdicts(plant, asset, backlog=True)[:7] == [("ok", "tight")] * 7
    assert moves(plant, asset) == [("seal", "raised", "blown")]
    starts = [diagnosis["start"] for diagnosis in plant.on(f"{asset}/diagnosis")]
    assert len(set(starts)) == len(starts)


@pytest.mark.field
def test_sparkplug_history_in_order_is_history(plant):
    then = NOW - 48 * HOUR  # That is older than the lab's `data_timeout`.
    before = by_second("sparkplug", BLOWN, then - 7 * SECONDS)
    history = flagged(by_second("sparkplug", TIGHT, then), sent=NOW)
    publish(plant, "ordered", before + history + running_on("sparkplug"))
    assert set(verdicts(plant, "ordered", backlog=False)) == {("ok", "blown")}
    assert verdicts(plant, "ordered", backlog=True)[-8:] == [("ok", "tight")] * 8
    assert moves(plant, "ordered") == [("seal", "raised", "blown")]


@pytest.mark.field
def test_a_clock_that_is_reset_is_followed(plant):
    plant.send("reset", cycles(2, 2) + traffic(TIGHT, START - HOUR))
    alerts = plant.expect("reset/alerts/seal", 2)
    assert [alert["event"] for alert in alerts] == ["raised", "cleared"]
    assert not any(diagnosis.get("backlog") for diagnosis in plant.expect("reset/diagnosis", 10))


def test_a_second_replay_is_followed(plant, press, cli):
    options = ["--config", plant.daemon.config, "--asset", "replayed", "--speed", "max"]
    for _ in range(2):
        assert cli("replay", press / "wear", *options)[0] == 0
    plant.settle("replayed")
    assert len(verdicts(plant, "replayed", backlog=False)) == 16
    events = [event for _, event, _ in moves(plant, "replayed")]
    assert events[:5] == ["raised", "changed", "cleared", "raised", "changed"]


@pytest.mark.field
def test_two_publishers_get_no_verdict_and_are_named(plant):
    plant.send("two", sorted(traffic(TIGHT.take(slice(0, 7))) + traffic(BLOWN, START + 0.3)))
    plant.settle("two")
    diagnoses = plant.on("two/diagnosis")
    assert {diagnosis["status"] for diagnosis in diagnoses} == {"no_verdict"}
    assert all("two sources" in diagnosis["reasons"][0] for diagnosis in diagnoses)
    assert moves(plant, "two") == [("data", "raised", "lost")]
