"""One asset sends rubbish, or far too much, while another works normally."""

import asyncio
import contextlib
import json
import random
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import mqtt5

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.feeder import feeding
from edge_monitor.protocol import topics
from edge_monitor.simulation.demo.broker import HOST
from lab.plant import START, UNITS, Outcome, Publication, expect, interleave, play, traffic
from lab.trials.crashes import running, settled, undisturbed

ODD: list[object] = [0, -1, 1e-320, 1e38, -1e308, 10**400, 9.9e10, 0.002, 9999.9, START + 30.5]
ODD += [float("nan"), float("inf"), None, True, "1", "\0", [], [[]], {}, [None] * 70, [1e38] * 600]


def bad_payloads(count: int, rng: random.Random) -> Iterator[Publication]:
    """For both kinds of model. Many are valid JSON with absurd values, and so get far."""
    sound = [[*traffic(asset, UNITS[asset], 1)] for asset in ("unmarked", "sliding")]
    for number in range(count):
        source = sound[number % 2]
        topic, payload = source[number // 2 % len(source)]
        asset = topics.asset_of(topic)
        kind = rng.randrange(1000)
        if kind < 400:
            fields = json.loads(payload) | {rng.choice(["t", "v", "v", "hz"]): rng.choice(ODD)}
            payload = json.dumps(fields).encode()
        elif kind < 600:
            damaged = bytearray(payload)
            for _ in range(rng.randint(1, 4)):
                damaged[rng.randrange(min(40, len(damaged)))] = rng.choice(b'019e-.,:"[]{}\xff')
            payload = bytes(damaged)
        elif kind < 700:
            payload = payload[: rng.randrange(len(payload))]
        elif kind < 800:
            payload = rng.randbytes(rng.randrange(300))
        elif kind < 999:
            keys = ["request", "action", "component", "seconds", "by", "reason", "seq", "t"]
            values = [*ODD, "shelve", "acknowledge", "valve", "\ud800", "x" * 3000]
            payload = json.dumps({key: rng.choice(values) for key in rng.sample(keys, 5)}).encode()
            leaf = rng.choice(["cycle", "", "P1 ", "ß", f"{number}"])
            topic = rng.choice(
                [topics.command(asset), topics.ping(asset), topics.sensor(asset, leaf)]
            )
        else:
            payload = rng.choice(
                [b"[" * 100_000, b'{"t":1,"x":' + b'{"x":' * 50_000, b" " * 3_000_000]
            )
        yield topic, payload


def _of_the_healthy(rounds: int) -> tuple[list[Publication], Outcome]:
    _, (diagnoses, events, _) = undisturbed(rounds)
    return [*traffic("marked", UNITS["marked"], rounds)], Outcome(
        {key: each for key, each in diagnoses.items() if each["asset"] == "marked"},
        {key: each for key, each in events.items() if each["asset"] == "marked"},
        0,
    )


def junk(folder: Path, count: int, rounds: int, seed: int) -> str:
    sound, expected = _of_the_healthy(rounds)
    with running(folder) as (broker, daemon, client):
        play(broker.port, "marked", interleave(sound, bad_payloads(count, random.Random(seed))))
        report = settled(client, "marked").expect_same(expected)
        expect(daemon.stop() == 0, "the daemon crashed")
    expect(
        not daemon.said("Traceback") and not daemon.said("'bug'"), daemon.log.read_text()[-3000:]
    )
    lines = daemon.log.read_text().count("message dropped")
    return f"{count} bad payloads, {lines} log lines on them; the healthy asset had {report}"


def flood(folder: Path, rounds: int, long_queue: bool) -> str:
    """The healthy asset does not wait for the daemon.

    Without a `long_queue`, Mosquitto drops its samples unless the daemon refuses the flood in time.
    That holds only on a machine that is not busy with other work.
    """
    sound, expected = _of_the_healthy(rounds)
    with running(folder, long_queue=long_queue) as (broker, daemon, client):

        async def work() -> None:
            async with feeding(Broker(port=broker.port), "marked", 1, False, listen=0) as feeder:
                for number, message in enumerate(sound):
                    await feeder.publish(*message)
                    await asyncio.sleep(0.02 if number % 20 == 0 else 0)
                await feeder.finish()

        time.sleep(1)  # A crowd right after connecting would pass for the broker's backlog.
        with _flooding(broker.port) as sent:
            began = time.monotonic()
            asyncio.run(work())
            rate = len(sent) / (time.monotonic() - began)
            report = settled(client, "marked").expect_same(expected)
        expect(daemon.said("an asset floods the daemon") > 0, "the flood was too weak to tell")
    return f"{rate:.0f} hours of another asset's samples a second; the healthy asset had {report}"


@contextlib.contextmanager
def _flooding(port: int) -> Iterator[list[None]]:
    """Valid blocks whose time races, each good for a minute of windows."""
    sent: list[None] = []
    done = threading.Event()
    sensors = [f"{kind}{n}" for kind in "PQ" for n in range(1, 7)]

    def pour() -> None:
        with socket.create_connection((HOST, port)) as channel:
            channel.sendall(mqtt5.ConnectPacket("flood", clean_start=True).write())
            while not done.wait(0.1):
                for minute in range(60):
                    t = START + 3600 * len(sent) + 60 * minute
                    payload = json.dumps({"t": t, "hz": 1, "v": [1.5] * 60}).encode()
                    for sensor in sensors:
                        topic = topics.sensor("sliding", sensor)
                        channel.sendall(mqtt5.PublishPacket(topic, payload).write())
                sent.append(None)

    thread = threading.Thread(target=pour)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
