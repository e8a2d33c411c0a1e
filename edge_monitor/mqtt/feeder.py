"""Publishes sensor messages for one asset, no faster than the daemon takes them in.

A broker acknowledges a publisher at once and may then drop what its subscriber is too slow for.
So pings travel among the samples, and the daemon's pongs show how far it has got.
"""

import secrets
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import msgspec
import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edge_monitor.config import Broker
from edge_monitor.errors import Failure, UserError
from edge_monitor.messages import Diagnosis, Ping, Pong
from edge_monitor.mqtt import topics

# At most two strides are under way. By default, Mosquitto queues 1000 messages per client.
STRIDE = 150
LISTEN_SECONDS = 2.0
PATIENCE = 20  # seconds; enough for a daemon to start


class Feeder:
    """On paho directly, since aiomqtt would add a task and a timer to every message."""

    def __init__(
        self,
        broker: Broker,
        asset: str,
        speed: float,
        paced: bool = True,
        patience: int | None = None,
    ) -> None:
        self.on_diagnosis: Callable[[Diagnosis], None] = lambda diagnosis: None
        self._broker, self._asset, self._speed, self._paced = broker, asset, speed, paced
        self._patience = patience or PATIENCE
        self._name = secrets.token_hex(6)
        self._sent = self._taken = 0  # messages; taken by the daemon or, unpaced, by the broker
        self._pong: Pong | None = None
        self._live = False
        self._origin: tuple[float, float] | None = None  # the first due time, and the clock then
        self._client = paho.Client(CallbackAPIVersion.VERSION2, f"feeder-{self._name}")
        self._client.max_inflight_messages = 0
        self._client.on_message = self._on_message
        if not paced:
            self._client.on_publish = self._on_publish

    def __enter__(self) -> Self:
        """Connect, and make sure that no real machine is sending as this asset."""
        try:
            self._client.connect(self._broker.host, self._broker.port, self._broker.keepalive)
        except OSError as error:
            raise Failure(f"cannot reach the broker at {self._broker}: {error}") from None
        if isinstance(channel := self._client.socket(), socket.socket):
            channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.wait(self._client.is_connected, self._patience):
            raise Failure(f"the broker at {self._broker} does not answer")
        sensors = topics.sensor(self._asset, "+")
        answers = [(topics.diagnosis(self._asset), 1), (topics.pong(self._asset), 1)]
        self._client.subscribe([(sensors, 0), *answers])
        self.wait(lambda: self._live, LISTEN_SECONDS)
        self._client.unsubscribe(sensors)
        if self._paced and not self._live:
            self._ping()
            self._await_daemon(lambda: self._pong is not None)
        # Only the daemon knows of a source that sends long blocks, and is between two of them.
        if self._live or (self._pong and self._pong.receiving):
            raise UserError(
                f"{self._asset} is receiving live data, and these samples could clear a real "
                "alert; stop its source, or add another asset to the configuration and use that"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.disconnect()

    def send(self, messages: Iterable[tuple[float, str, bytes]]) -> None:
        """Publish each (due time, sensor, payload) when it is due."""
        for due, sensor, payload in messages:
            first, began = self._origin = self._origin or (due, time.monotonic())
            if (early := began + (due - first) / self._speed - time.monotonic()) > 0:
                self.wait(lambda: False, early)
            self._client.publish(topics.sensor(self._asset, sensor), payload, qos=1)
            self._sent += 1
            if self._sent % STRIDE == 0:
                self._ping()
                self._await_daemon(lambda: self._taken >= self._sent - STRIDE)

    def finish(self) -> None:
        """Return once every complete window has been answered."""
        self._ping()
        self._await_daemon(lambda: self._taken >= self._sent)

    def wait(self, done: Callable[[], bool], seconds: float) -> bool:
        """Serve the connection until `done`, or for `seconds` at most."""
        deadline = time.monotonic() + seconds
        while not done():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            if code := self._client.loop(min(left, 1.0)):
                raise Failure(f"lost the broker at {self._broker}: {paho.error_string(code)}")
        return True

    def _await_daemon(self, done: Callable[[], bool]) -> None:
        for _ in range(self._patience):
            if self.wait(done, 1.0):
                return
            self._ping()  # the daemon may have been starting, and missed the last one
        raise Failure(
            f"no daemon answers for {self._asset} on {self._broker}; start `edge-monitor run` "
            "with the same configuration, or pass --no-wait to publish without one"
        )

    def _ping(self) -> None:
        if self._paced:
            ping = Ping(f"{self._name}:{self._sent}")
            self._client.publish(topics.ping(self._asset), ping.encode(), qos=1)

    def _on_publish(self, *_: Any) -> None:
        self._taken += 1

    def _on_message(self, client: paho.Client, data: Any, message: paho.MQTTMessage) -> None:
        try:
            if message.topic == topics.diagnosis(self._asset):
                self.on_diagnosis(msgspec.json.decode(message.payload, type=Diagnosis))
            elif message.topic == topics.pong(self._asset):
                pong = msgspec.json.decode(message.payload, type=Pong)
                name, _, count = pong.request.partition(":")
                if name == self._name:
                    self._pong, self._taken = pong, max(self._taken, int(count))
            elif not message.retain:
                self._live = True
        except ValueError:
            pass  # not the daemon's
