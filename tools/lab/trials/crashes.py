"""The daemon is killed, or loses its broker, in the middle of a replay."""

import contextlib
import math
import random
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Ping
from edge_monitor.store.history import read_history
from lab.parts import Client, Daemon, Mosquitto, until
from lab.plant import (
    CLEAR_AT_ONCE,
    MODELS,
    START,
    UNITS,
    Outcome,
    Publication,
    expect,
    interleave,
    play,
    traffic,
)
from lab.wire import Wire

LONG_QUEUE = "allow_anonymous true\nmax_queued_messages 1000000"
PERSISTENT = (
    "allow_anonymous true\nmax_queued_messages 100000\npersistence true\nautosave_interval 1"
)


@cache
def undisturbed(rounds: int) -> tuple[list[Publication], Outcome]:
    messages = interleave(*(traffic(asset, unit, rounds) for asset, unit in UNITS.items()))
    with TemporaryDirectory() as name, running(Path(name)) as (broker, _, client):
        play(broker.port, "marked", messages)
        return messages, settled(client)


@contextlib.contextmanager
def running(
    folder: Path, top: str = "", long_queue: bool = False
) -> Iterator[tuple[Mosquitto, Daemon, Client]]:
    with (
        Mosquitto(folder, LONG_QUEUE) if long_queue else Mosquitto(folder) as broker,
        Client(broker.port) as client,
        Daemon(folder, broker.port, MODELS, top, each=CLEAR_AT_ONCE) as daemon,
    ):
        client.await_status("online")
        yield broker, daemon, client


def settled(client: Client, asset: str = "+") -> Outcome:
    await_pong(client)
    return Outcome.heard_by(client, asset)


def await_pong(client: Client) -> None:
    """It comes after all that the daemon had to say."""
    request = str(time.monotonic())

    def answered() -> bool:
        client.paho.publish(topics.ping("marked"), Ping(request).encode(), qos=1)
        with contextlib.suppress(TimeoutError):
            return until(lambda: request in [p["request"] for p in client.on("marked/pong")], 1)
        return False

    until(answered, 120)


def kills(folder: Path, count: int, rounds: int, seed: int) -> str:
    messages, expected = undisturbed(rounds)
    rng = random.Random(seed)
    moments = set(rng.sample(range(len(messages)), count))
    with running(folder) as (broker, daemon, client):

        def crash(number: int) -> None:
            if number in moments:
                time.sleep(rng.expovariate(300))  # It is up to 300 messages behind.
                daemon.kill()
                daemon.start()
            if number in moments and rng.random() < 0.15:  # It is killed again while it recovers.
                starts = daemon.said(" ready ")
                until(lambda: daemon.said(" ready ") > starts)
                time.sleep(rng.uniform(0.3, 1.0))
                daemon.kill()
                daemon.start()

        play(broker.port, "marked", messages, crash)
        outcome = settled(client)
        expect(not daemon.said("Traceback"), "the daemon's log has a traceback")
    return f"{daemon.said(' ready ') - 1} kills: {outcome.expect_same(expected)}"


def links(folder: Path, times: int, rounds: int) -> str:
    """Each fault strikes just as an alert event leaves the daemon."""
    messages, expected = undisturbed(rounds)
    with (
        Mosquitto(folder, PERSISTENT) as broker,
        Wire(broker.port) as wire,
        Client(broker.port) as client,
        Daemon(folder, wire.port, MODELS, broker="keepalive = 3", each=CLEAR_AT_ONCE) as daemon,
    ):

        def restart() -> None:
            broker.stop()
            broker.start()

        def crash() -> None:
            time.sleep(0.05)  # It has acknowledged the event, and probably not saved it.
            broker.kill()
            broker.start()

        def feed(part: list[Publication]) -> None:
            for at in range(0, len(part), 500):
                for message in part[at : at + 500]:
                    client.paho.publish(*message, qos=1)
                await_pong(client)

        client.await_status("online")
        # A few at a time: the source waits meanwhile, and a long wait would rightly end its cycle.
        share = math.ceil(len(messages) / times)
        for at in range(0, len(messages), share):
            for fault in (restart, wire.cut, wire.silence):
                for passes in (False, True):
                    wire.trap(b"/alerts/", fault, passes)
            feed(messages[at : at + share])
            expect(not wire.armed, "too few alerts came to spring every fault")
        report = settled(client).expect_same(expected)

        # A killed broker forgets samples too, so the verdicts may differ. Their events must arrive.
        later = list(traffic("sliding", UNITS["sliding"], times, START + 10**6))
        for _ in range(times):
            wire.trap(b"/alerts/", crash, True)
        feed(later)
        expect(not wire.armed, "too few alerts came to spring every fault")
        made = {(e.asset, e.component, e.seq) for e in read_history(daemon.state)}
        expect(made == settled(client).events.keys(), "an alert event was lost")
    return (
        f"{2 * times} each of broker restarts, cut and silent connections: {report}\n"
        f"{times} kills of the broker: every event in the daemon's history arrived, in order"
    )
