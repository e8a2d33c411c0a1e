"""Publishes the outbox and the daemon's status, and restores what the broker no longer retains."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

import structlog
from msgspec import structs

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link, in_requests
from edge_monitor.mqtt.outbox import Outbox
from edge_monitor.mqtt.reconnect import stay_connected
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import DaemonStatus
from edge_monitor.protocol.topics import OutboundMessage

log = structlog.get_logger()

MAX_IN_FLIGHT = 100
LONGEST_WILL = 65_000  # bytes; MQTT allows no more than 64 KiB
RETRY_SECONDS = 5
QUIET_SECONDS = 60  # between reports of refusals
RETAINED_SECONDS = 0.2  # no packet says that the last retained message has come


class Publisher:
    def __init__(
        self,
        broker: Broker,
        status: DaemonStatus,
        outbox: Outbox,
        on_retained: Callable[[dict[str, bytes]], Awaitable[list[str]]],
        on_batch: Callable[[float], None],
    ) -> None:
        """`on_retained` is told what the broker holds, and gives the topics that it adopts.

        `on_batch` is told the seconds until each batch was acknowledged.
        """
        self.outbox, self.connected = outbox, False
        self._broker, self._on_retained, self._on_batch = broker, on_retained, on_batch
        self._assets = list(status.models)
        self._will = _last_will(status)
        self._name, self._topic = status.name, topics.status(status.name)
        self._status: DaemonStatus | None = None  # until the daemon listens
        self._held: dict[str, bytes] = {}
        self._more = asyncio.Event()
        self._next_report = 0.0

    def send(self, outbound: Iterable[OutboundMessage]) -> None:
        for letter in outbound:
            self.outbox.add(letter)
            self._more.set()

    def announce(self, status: DaemonStatus | None) -> None:
        """`stopped` goes out after all else, and ends `run`."""
        if status != self._status:
            self._status = status
            self._more.set()

    def watch_over(self, assets: Iterable[str]) -> None:
        self._assets = list(assets)
        self.outbox.keep_only(set(self._assets))
        self._more.set()

    async def run(self) -> None:
        hello = ClientOptions(
            f"edge-monitor-{self._name}-out", self._hear, True, will=(self._topic, self._will)
        )
        await stay_connected("publisher", self._broker, hello, self._session)

    async def _session(self, link: Link) -> None:
        self.connected, assets, announced, retry_at = True, None, None, 0.0
        try:
            while not (announced and announced.status == "stopped"):
                self._more.clear()
                if assets != self._assets:
                    await self._compare(link, assets := self._assets)
                if time.monotonic() >= retry_at:
                    self.outbox.try_again()
                    retry_at = time.monotonic() + RETRY_SECONDS
                batch = self.outbox.next(min(link.most_in_flight, MAX_IN_FLIGHT))
                status = self._status
                if status and status != announced and not (batch and status.status == "stopped"):
                    self._report(
                        self._topic, await link.publish(self._topic, status.encode(), True)
                    )
                    announced = status
                elif batch:
                    await self._send(link, batch)
                else:
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(RETRY_SECONDS):
                            await self._more.wait()
        finally:
            self.connected = False

    async def _send(self, link: Link, batch: list[OutboundMessage]) -> None:
        began = time.monotonic()
        receipts = [link.publish(each.topic, each.payload, each.retained) for each in batch]
        for letter, refusal in zip(batch, await asyncio.gather(*receipts), strict=True):
            self.outbox.answered(bool(refusal))
            self._report(letter.topic, refusal)
        self._on_batch(time.monotonic() - began)

    async def _compare(self, link: Link, assets: list[str]) -> None:
        self._held = {}
        filters = [f for asset in assets for f in (topics.alert(asset, "+"), topics.health(asset))]
        for request in in_requests(filters):
            await link.subscribe(request)
        while True:
            heard = len(self._held)
            await asyncio.sleep(RETAINED_SECONDS)
            if heard == len(self._held):
                break
        await link.unsubscribe(filters)
        held = self._held.copy()
        self.outbox.restore(held, await self._on_retained(held))

    async def _hear(self, batch: Sequence[Incoming]) -> None:
        self._held.update((message.topic, message.payload) for message in batch)

    def _report(self, topic: str, refusal: str) -> None:
        if refusal and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + QUIET_SECONDS
            log.error("the broker refused a publish", topic=topic, cause=refusal)


def _last_will(status: DaemonStatus) -> bytes:
    """It names as many of a large fleet's assets as fit."""
    models = [*status.models.items()]
    while True:
        will = structs.replace(status, status="offline", models=dict(models)).encode()
        if len(will) <= LONGEST_WILL or not models:
            return will
        del models[len(models) * LONGEST_WILL // len(will) :]
