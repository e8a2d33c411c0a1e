"""Routes each incoming message to its asset's aligner, and collects what comes out."""

import math
from collections.abc import Iterable
from functools import partial

from edge_monitor.bundle import Bundle
from edge_monitor.config import Asset
from edge_monitor.daemon.drops import Drops
from edge_monitor.errors import suggest
from edge_monitor.machine import MARK
from edge_monitor.messages import Pong
from edge_monitor.mqtt import topics
from edge_monitor.payloads import Malformed, decode_mark, decode_ping, decode_samples
from edge_monitor.windows.aligner import Aligner, Silence, Window

# By asset. A pong queues behind the windows, so that it is published after their diagnoses.
Work = list[tuple[str, Window | Silence | Pong]]


class Intake:
    def __init__(self, assets: dict[str, tuple[Bundle, Asset]]) -> None:
        self.drops = Drops()
        self.filters: list[str] = []
        self._work: Work = []
        self._aligners: dict[str, Aligner] = {}
        self._sensors: dict[str, tuple[str, Aligner, int, float]] = {}  # by topic
        self._heard = dict.fromkeys(assets, -math.inf)
        for asset, (bundle, settings) in assets.items():
            aligner = Aligner(
                bundle, settings, partial(self._queue, asset), partial(self._drop, asset)
            )
            self._aligners[asset] = aligner
            self.filters += [topics.sensor(asset, "+"), topics.ping(asset)]
            for number, sensor in enumerate(aligner.sensors):
                native_hz = bundle.manifest.machine.sensors[sensor].hz
                self._sensors[topics.sensor(asset, sensor)] = (asset, aligner, number, native_hz)

    def receive(self, batch: Iterable[tuple[str, bytes]], now: float) -> Work:
        for topic, payload in batch:
            try:
                if route := self._sensors.get(topic):
                    asset, aligner, sensor, native_hz = route
                    t, hz, block = decode_samples(payload, native_hz)
                    aligner.add(sensor, t, hz, block)
                    self._heard[asset] = now
                else:
                    self._receive_other(topic, payload, now)
            except Malformed as error:
                self.drops.add(topic, "malformed", str(error))
        return self._take()

    def tick(self, now: float) -> Work:
        self.drops.tick(now)
        for aligner in self._aligners.values():
            aligner.tick(now)
        return self._take()

    def _receive_other(self, topic: str, payload: bytes, now: float) -> None:
        _, asset, leaf = topic.split("/")  # as in every filter
        aligner = self._aligners[asset]
        if topic == topics.sensor(asset, MARK):
            aligner.mark(decode_mark(payload))
        elif topic == topics.ping(asset):
            receiving = now - self._heard[asset] < aligner.longest_block + 0.5
            self._queue(asset, Pong(decode_ping(payload), receiving))
        elif (topic, "unknown sensor") in self.drops.counts:
            self.drops.counts[topic, "unknown sensor"] += 1  # said once: it may be meant for others
        else:
            cause = f"the model has no such sensor; {suggest(leaf[:50], aligner.sensors)}"
            self.drops.add(topic, "unknown sensor", cause)

    def _queue(self, asset: str, item: Window | Silence | Pong) -> None:
        self._work.append((asset, item))

    def _drop(self, asset: str, sensor: str, reason: str) -> None:
        self.drops.add(topics.sensor(asset, sensor), reason)

    def _take(self) -> Work:
        work, self._work = self._work, []
        return work
