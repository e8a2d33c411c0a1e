"""A broker that hangs up on what is forbidden, and a network whose cuts look the same."""

import contextlib

import pytest
from lab.parts import Amqtt, Client, Daemon, Mosquitto, until
from lab.trials.rabbitmq import DATA_WITHOUT_BIRTH, REBIRTH, SPARKPLUG_ASSET
from lab.wire import StrictBroker, Wire
from support.press import cycles

from edge_monitor.mqtt.hang_ups import STRIKES, HangUps

QUICK_RETRIES = """
from edge_monitor.mqtt import publisher
publisher.RETRY_SECONDS = publisher.LONGEST_RETRY_SECONDS = 0.5
"""


def seqs(client, topic):
    """A message whose receipt was lost with the connection is repeated."""
    return [*dict.fromkeys(event["seq"] for event in client.on(topic))]


@contextlib.contextmanager
def strict_plant(folder, press, assets, kind=Mosquitto):
    with kind(folder) as broker, StrictBroker(broker.port) as strict, Client(broker.port) as client:
        models = dict.fromkeys(assets, press / "press.bundle")
        yield strict, client, Daemon(folder, strict.port, models, prelude=QUICK_RETRIES)


@pytest.mark.field
@pytest.mark.parametrize("kind", [Mosquitto, Amqtt])
def test_a_forbidden_publish_is_set_aside_and_all_others_go(press, tmp_path, kind):
    with strict_plant(tmp_path, press, "ab", kind) as (strict, client, daemon):
        strict.no_publish = [REBIRTH, "a/alerts/", "b/diagnosis"]
        gateway = SPARKPLUG_ASSET.replace("sim-aircraft", str(press / "press.bundle"))
        daemon.config.write_text(daemon.config.read_text() + gateway)
        with daemon:
            client.await_status("online")
            client.publish("spBv1.0/Plant/NDATA/Node", DATA_WITHOUT_BIRTH)
            for asset in "ab":
                client.send(asset, cycles(1, 1, 2, 2))
            until(lambda: seqs(client, "b/alerts/seal") == [1, 2])
            for topic in (REBIRTH, "edge-monitor/a/alerts/seal", "edge-monitor/b/diagnosis"):
                client.await_problem(f"set aside: {topic}")
            client.settle("a")
            assert len({diagnosis["id"] for diagnosis in client.on("a/diagnosis")}) == 4

            # What is set aside no longer costs the connection, and goes once it is allowed.
            failures = daemon.said("no connection")
            client.send("b", cycles(0, 0, after=4))
            until(lambda: seqs(client, "b/alerts/seal") == [1, 2, 3])
            strict.no_publish = []
            until(lambda: seqs(client, "a/alerts/seal") == [1, 2])
            until(lambda: client.status["status"] == "online" and not client.status["problems"])
            assert daemon.said("no connection") == failures
    assert not daemon.said("the same `name`")


def test_a_forbidden_status_and_forbidden_subscriptions_stop_no_alert(press, tmp_path):
    with strict_plant(tmp_path, press, "abc") as (strict, client, daemon):
        strict.no_publish = ["_daemon/test"]
        strict.no_subscription = ["sensors/b/+", "edge-monitor/c/health"]
        with daemon:
            until(lambda: daemon.said("subscribed"))
            client.send("a", cycles(1, 1))
            assert client.expect("a/alerts/seal", 1)[0]["state"] == "worn"
            until(lambda: daemon.said("so that is set aside"))
            strict.no_publish = []
            client.await_problem("the broker refuses a subscription: sensors/b/+")


def test_a_filter_on_which_the_broker_hangs_up_can_be_corrected(broker, press, tmp_path):
    models = dict.fromkeys("ab", press / "press.bundle")
    daemon = Daemon(tmp_path, broker.port, models)
    mistaken = r'topics = ["plant\tank/+"]'  # Mosquitto takes a tab for a malformed packet.
    daemon.config.write_text(f"{daemon.config.read_text()}{mistaken}\n")
    with Client(broker.port) as client, daemon:
        client.await_problem("the broker refuses a subscription: plant")
        daemon.config.write_text(daemon.config.read_text().replace(mistaken, ""))
        daemon.reload()
        until(lambda: client.status["status"] == "online" and not client.status["problems"])
        client.send("b", cycles(1, 1))
        assert client.expect("b/alerts/seal", 1)[0]["state"] == "worn"


@pytest.mark.field
def test_a_network_that_is_cut_whenever_an_alert_leaves_sets_nothing_aside(broker, press, tmp_path):
    with (
        Wire(broker.port) as wire,
        Client(broker.port) as client,
        Daemon(tmp_path, wire.port, {"a": press / "press.bundle"}) as daemon,
    ):
        client.await_status("online")
        for _ in range(2 * STRIKES):
            wire.trap(b"/alerts/seal", wire.cut, passes=False)
        client.send("a", cycles(1, 1))
        assert client.expect("a/alerts/seal", 1)[0]["seq"] == 1
        assert not wire.armed
    assert not daemon.said("set aside")


def test_only_a_topic_that_fails_alone_and_every_time_is_guilty():
    hang_ups = HangUps()
    assert [hang_ups.failed(["a", "b"], was_cut=False) for _ in range(9)] == [None] * 9
    assert hang_ups.batch_size(100) == 1
    for _ in range(9):
        assert hang_ups.failed(["a"], was_cut=False) is None
        hang_ups.answered("a")
    assert hang_ups.batch_size(100) == 100
    assert [hang_ups.failed(["b"], was_cut=True) for _ in range(9)] == [None] * 9
    assert [hang_ups.failed(["b"], was_cut=False) for _ in range(3)] == [None, None, "b"]
