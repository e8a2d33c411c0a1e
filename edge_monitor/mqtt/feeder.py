"""Publishes sensor messages for one asset, no faster than the daemon takes them in.

A broker acknowledges a publisher at once and may then drop what its subscriber is too slow for.
So pings travel among the samples, and the daemon's pongs show how far it has got.
"""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

import msgspec

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import visit
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link, abandon
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Diagnosis, Ping, Pong

# At most two strides are under way. By default, Mosquitto queues 1000 messages per client.
STRIDE = 150
LISTEN_SECONDS = 2.0
FIRST_PONG_SECONDS = 2.0
PING_AGAIN_SECONDS = 1.0
PATIENCE = 45  # So many seconds are enough for a daemon to start, and compile its kernels.


@contextlib.asynccontextmanager
async def feeding(
    broker: Broker,
    asset: str,
    speed: float,
    paced: bool = True,
    patience: int | None = None,
    listen: float = LISTEN_SECONDS,
    on_waiting: Callable[[], None] = lambda: None,
    plain: bool = True,
) -> AsyncIterator["Feeder"]:
    """`plain` says that the asset reads the default topics."""
    feeder = Feeder(broker, asset, speed, paced, patience or PATIENCE, plain)
    async with visit(broker, feeder.options) as link:
        await feeder.begin(link, listen, on_waiting)
        yield feeder


class Feeder:
    def __init__(
        self, broker: Broker, asset: str, speed: float, paced: bool, patience: int, plain: bool
    ) -> None:
        self._on_diagnosis: Callable[[Diagnosis], None] = lambda diagnosis: None
        self._topic = topics.sensor if plain else topics.replayed
        self._name = secrets.token_hex(6)
        self.options = ClientOptions(f"edge-monitor-feeder-{self._name}", self._hear)
        self._broker = broker
        self._asset = asset
        self._speed = speed
        self._paced = paced
        self._patience = patience
        self._sent = 0
        self._taken = 0  # The daemon has taken in this many of the messages sent.
        self._receipts: deque[tuple[str, asyncio.Future[str]]] = deque()  # Each has its topic.
        self._pong: Pong | None = None
        self._live = False  # Another source has been heard sending as this asset.
        self._news = asyncio.Event()
        self._clock_at_zero: float | None = None  # A due time of 0 would fall on this moment.

    async def begin(self, link: Link, listen: float, on_waiting: Callable[[], None]) -> None:
        """Make sure that no real machine is sending as this asset."""
        self._link = link
        asset = self._asset
        sensors = topics.sensor(asset, "+")
        if refused := await link.subscribe([sensors, topics.diagnosis(asset), topics.pong(asset)]):
            raise UserError(f"the broker refused a subscription to {refused[0]}")
        await self.wait(lambda: self._live, listen)
        await link.unsubscribe([sensors])
        if not self._live:
            await self._ping()
            if (
                not await self.wait(lambda: self._pong is not None, FIRST_PONG_SECONDS)
                and self._paced
            ):
                on_waiting()
                await self._await_daemon(lambda: self._pong is not None)
        # Only the daemon knows of a source that sends long blocks, and is between two of them.
        if self._live or (self._pong and self._pong.receiving):
            raise UserError(
                f"{asset} is receiving live data, and these samples could clear a real "
                "alert; stop its source, or add another asset to the configuration and use that"
            )

    def pass_diagnoses_to(self, on_diagnosis: Callable[[Diagnosis], None]) -> None:
        self._on_diagnosis = on_diagnosis

    async def send(self, messages: Iterable[tuple[float, str, bytes]]) -> None:
        """Publish each (due time, sensor, payload) when it is due."""
        for due, sensor, payload in messages:
            if self._clock_at_zero is None:
                self._clock_at_zero = time.monotonic() - due / self._speed
            early = self._clock_at_zero + due / self._speed - time.monotonic()
            if early > 0:
                await asyncio.sleep(early)
            await self.publish(self._topic(self._asset, sensor), payload)

    async def publish(self, topic: str, payload: bytes) -> None:
        await self._publish(topic, payload)
        self._sent += 1
        if self._paced and self._sent % STRIDE == 0:
            await self._ping()
            await self._await_daemon(lambda: self._taken >= self._sent - STRIDE)

    async def finish(self) -> None:
        """Return once every complete window has been answered."""
        if self._paced:
            await self._ping()
            await self._await_daemon(lambda: self._taken >= self._sent)
        await self._await_receipts(0)

    async def wait(self, done: Callable[[], bool], seconds: float) -> bool:
        """Wait until `done`, or for `seconds` at most."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not done():
                    self._news.clear()
                    await self._news.wait()
        return done()

    async def _publish(self, topic: str, payload: bytes) -> None:
        await self._await_receipts(min(self._link.max_in_flight, STRIDE) - 1)
        receipt = asyncio.ensure_future(self._link.publish(topic, payload))
        receipt.add_done_callback(abandon)  # Its result can still be awaited.
        self._receipts.append((topic, receipt))

    async def _await_receipts(self, leaving: int) -> None:
        while len(self._receipts) > leaving:
            topic, receipt = self._receipts.popleft()
            if refusal := await receipt:
                raise UserError(f"the broker refused a publish to {topic}: {refusal}")

    async def _await_daemon(self, done: Callable[[], bool]) -> None:
        for _ in range(self._patience):
            if await self.wait(done, PING_AGAIN_SECONDS):
                return
            await self._await_receipts(0)
            await self._ping()  # The daemon may have been starting, and missed the last one.
        raise Failure(
            f"no daemon answers for {self._asset} on {self._broker}; start `edge-monitor run` "
            "with the same configuration, or pass --no-wait to publish without one"
        )

    async def _ping(self) -> None:
        ping = Ping(f"{self._name}:{self._sent}", replay=self._sent == 0)
        await self._publish(topics.ping(self._asset), ping.encode())

    async def _hear(self, batch: Sequence[Incoming]) -> None:
        self._news.set()
        for message in batch:
            with contextlib.suppress(ValueError):  # It is not the daemon's message.
                if message.topic == topics.diagnosis(self._asset):
                    self._on_diagnosis(msgspec.json.decode(message.payload, type=Diagnosis))
                elif message.topic == topics.pong(self._asset):
                    self._note_pong(msgspec.json.decode(message.payload, type=Pong))
                else:
                    self._live = True

    def _note_pong(self, pong: Pong) -> None:
        name, _, count = pong.request.partition(":")
        if name == self._name:
            self._pong = pong
            self._taken = max(self._taken, int(count))
