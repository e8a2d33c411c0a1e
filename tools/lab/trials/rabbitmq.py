"""A real RabbitMQ forbids the daemon some topics, and hangs up when they are used."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from edge_monitor.simulation.demo.broker import HOST, free_port
from edge_monitor.store.history import read_history
from lab.parts import Broker, Client, Daemon, Missing, Process, need, until
from lab.plant import UNITS, Outcome, expect, play, traffic

SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")  # The one on the path changes its user.
PASSWORD = "only for this trial"
# RabbitMQ writes a topic with dots for slashes.
MAY_PUBLISH = r"^edge-monitor\.(?!denied\.alerts\.)"
MAY_SUBSCRIBE = r"^(?!sensors\.unheard\.)"
REBIRTH = "spBv1.0/Plant/NCMD/Node"
DATA_WITHOUT_BIRTH = bytes.fromhex("0801 1207 1001 6500001843 1802")  # Alias 1 has the value 152.
SPARKPLUG_ASSET = """
[assets.gateway]
model = "sim-aircraft"
format = "sparkplug"
topics = ["spBv1.0/Plant/+/Node"]
"""


def rabbitmq(folder: Path) -> str:
    (folder / "password").write_text(PASSWORD)
    login = 'username = "daemon"\npassword_file = "password"'
    assets = dict.fromkeys(["allowed", "denied", "unheard"], "sim-aircraft")
    with _server(folder) as broker, Client(broker.port) as client:
        daemon = Daemon(folder, broker.port, assets, broker=login)
        daemon.config.write_text(daemon.config.read_text() + SPARKPLUG_ASSET)
        with daemon:
            client.await_problem("the broker refuses a subscription: sensors/unheard/+")
            client.publish("spBv1.0/Plant/NDATA/Node", DATA_WITHOUT_BIRTH)
            for asset in ("denied", "allowed"):
                play(broker.port, asset, traffic(asset, UNITS["sliding"], 2))
            client.await_problem(f"set aside: {REBIRTH}")
            client.await_problem("set aside: edge-monitor/denied/alerts/")
            made = {(e.asset, e.component, e.seq) for e in read_history(daemon.state, "allowed")}
            until(lambda: Outcome.heard_by(client).events.keys() == made)
            expect(bool(made), "no alert was due")
            expect(not daemon.said("the same `name`"), "the log blames a name clash")
            problems = client.status["problems"]
            _hand_over(daemon, "allowed", broker.port, folder / "next")
    return "\n".join([f"all {len(made)} events of the other asset arrived; problems:", *problems])


def _hand_over(daemon: Daemon, asset: str, port: int, folder: Path) -> None:
    """RabbitMQ shows no retained message to a wildcard, and yet the asset must keep its alert."""
    with Daemon(folder, port, {asset: "sim-aircraft"}, name="next") as successor:
        until(lambda: successor.said("carrying on from the broker's retained alerts"))
        until(lambda: successor.said("subscribed"))
        daemon.config.write_text(daemon.config.read_text().replace(asset, "renamed"))
        daemon.reload()
        until(lambda: daemon.said("another daemon has the alert"))


@contextlib.contextmanager
def _server(folder: Path) -> Iterator[Broker]:
    """All its files are in the folder, and all its ports are on loopback."""
    if not SERVER.exists():
        raise Missing("needs Debian's package rabbitmq-server")
    port = free_port()
    names_port = free_port()
    (folder / "plugins").write_text("[rabbitmq_mqtt].")
    (folder / "definitions.json").write_text(json.dumps(_definitions()))
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp = none\nmqtt.listeners.tcp.1 = {HOST}:{port}\n"
        "mqtt.sparkplug = true\n"  # Without this, the dot in `spBv1.0` arrives as a slash.
        f"distribution.listener.interface = {HOST}\nload_definitions = {folder}/definitions.json\n"
    )
    env = os.environ | {
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": HOST,
        "ERL_EPMD_PORT": str(names_port),
        "RABBITMQ_NODENAME": "trial@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "logs"),
        "RUNNING_UNDER_SYSTEMD": "true",  # The script then becomes the server itself.
    }
    with (
        Process([need("epmd")], folder / "epmd.log", env=env),
        (folder / "rabbitmq.out").open("w") as output,
    ):
        broker = Broker([SERVER], folder / "rabbitmq.log", env=env, cwd=folder, stdout=output)
        broker.port = port
        with broker:
            yield broker


def _definitions() -> dict[str, object]:
    """A client with no login is `guest`, who may do anything."""
    passwords = {"guest": "guest", "daemon": PASSWORD}
    anything = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    limits = {"vhost": "/", "exchange": "amq.topic", "write": MAY_PUBLISH, "read": MAY_SUBSCRIBE}
    return {
        "vhosts": [{"name": "/"}],
        "users": [{"name": name, "password": word, "tags": ""} for name, word in passwords.items()],
        "permissions": [{"user": name, **anything} for name in passwords],
        "topic_permissions": [{"user": "daemon", **limits}],
    }
