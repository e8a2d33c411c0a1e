"""Publishes the outbox and the daemon's status, and restores what the broker no longer retains.

Each connection first reads the retained alerts, then announces the status, and then sends the
outbox in batches. When the broker hangs up on a topic (see `hang_ups.py`), the outbox sets that
topic aside. It is then tried now and then on a connection of its own, which nothing else needs.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NoReturn

import structlog
from msgspec import structs

from edge_monitor.base.errors import UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import connect
from edge_monitor.mqtt.hang_ups import HangUps, Outages
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link, Will, abandon
from edge_monitor.mqtt.outbox import Outbox
from edge_monitor.mqtt.reconnect import stay_connected
from edge_monitor.mqtt.subscriptions import Subscriptions
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import DaemonStatus
from edge_monitor.protocol.topics import NOT_STORED, MessageKind, OutboundMessage

log = structlog.get_logger()

MAX_IN_FLIGHT = 100
MAX_WILL_BYTES = 65_000  # MQTT allows no more than 64 KiB.
RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 60  # Each try of a topic that is set aside is an error in the broker's log.
RECEIPT_SECONDS = (
    60  # A broker that leaves a batch unanswered for this long has as good as hung up.
)
QUIET_SECONDS = 60  # Refusals are logged at most this often.
RETAINED_SECONDS = 0.2  # No packet says that the last retained message has come.


class Publisher:
    def __init__(
        self,
        broker: Broker,
        status: DaemonStatus,
        outbox: Outbox,
        on_retained: Callable[[dict[str, bytes]], Awaitable[list[OutboundMessage]]],
        on_batch: Callable[[float], None],
        outages: Outages,
        other_outages: Outages,
    ) -> None:
        """`on_retained` is told what the broker holds, and gives the alerts that it adopts.

        `on_batch` is told the seconds until each batch was acknowledged. `other_outages` are those
        of the daemon's other connection.
        """
        self.connected = False
        self._broker = broker
        self._outbox = outbox
        self._on_retained = on_retained
        self._on_batch = on_batch
        self._outages = outages
        self._other_outages = other_outages
        self._sent_at = 0.0  # This is when the latest batch left.
        self._retained_topics: list[str] = []
        self._name = status.name
        self._will = Will(topics.status(status.name), _last_will(status))
        self._status: DaemonStatus | None = None  # It is None while the daemon does not listen.
        self._at_broker: dict[str, bytes] = {}
        self._unanswered: list[str] = []  # The last connection failed with these topics in flight.
        self._hang_ups = HangUps()
        self._subscriptions = Subscriptions(other_outages)
        self._more = asyncio.Event()
        self._next_report = 0.0

    def send(self, messages: Iterable[OutboundMessage]) -> None:
        for message in messages:
            self._outbox.add(message)
            self._more.set()

    def announce(self, status: DaemonStatus | None) -> None:
        """`stopped` goes out after all else, and ends `run`."""
        if status != self._status:
            self._status = status
            self._more.set()

    def watch_over(self, alerts: Mapping[str, Iterable[str]]) -> None:
        """Keep these assets' retained messages on the broker. Each has the names of its alerts."""
        self._outbox.keep_only(alerts)
        # RabbitMQ gives no retained message to a filter with a wildcard, so each topic is named.
        wanted = {topics.alert(asset, name) for asset, names in alerts.items() for name in names}
        wanted.update(map(topics.health, alerts), self._outbox.retained_topics)
        self._retained_topics = sorted(wanted)
        self._more.set()

    async def run(self) -> None:
        client_id = f"edge-monitor-{self._name}-out"
        options = ClientOptions(client_id, self._hear, retained=True, will=self._will)
        async with asyncio.TaskGroup() as group:
            retrying = group.create_task(self._retry_what_is_set_aside())
            await stay_connected(
                "publisher",
                self._broker,
                options,
                self._session,
                suspect=self._suspect,
                outages=self._outages,
            )
            retrying.cancel()

    def _suspect(self) -> str:
        if self._subscriptions.was_interrupted:
            return "a subscription"
        if len(self._unanswered) == 1:
            return f"a publish to {self._unanswered[0]}"
        return "several publishes" if self._unanswered else ""

    async def _session(self, link: Link) -> None:
        self.connected = True
        try:
            self._review_last_failure()
            await self._publish_until_stopped(link)
        finally:
            self.connected = False
            self._unanswered = [message.topic for message in self._outbox.connection_lost()]

    def _review_last_failure(self) -> None:
        """This waits for the next connection, by when the other one has noticed any cut too."""
        was_cut = self._other_outages.any_since(self._sent_at)
        if topic := self._hang_ups.failed(self._unanswered, was_cut):
            self._outbox.put_aside(topic)
            log.error("the broker hangs up on a publish, so that is set aside", topic=topic)

    async def _publish_until_stopped(self, link: Link) -> None:
        compared: list[str] | None = None
        announced: DaemonStatus | None = None
        retry_at = 0.0
        while True:
            self._more.clear()
            if compared != self._retained_topics:
                compared = self._retained_topics
                await self._compare(link, compared)
            if time.monotonic() >= retry_at:
                self._outbox.retry_refused()
                retry_at = time.monotonic() + RETRY_SECONDS
            status = self._status
            if status and status.status == "stopped":
                break
            if status and status != announced:
                announced = status
                self._queue_status(status)
            if not await self._send_batch(link):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(RETRY_SECONDS):
                        await self._more.wait()
        while await self._send_batch(link):
            pass
        self._queue_status(status)
        await self._send_batch(link)

    def _queue_status(self, status: DaemonStatus) -> None:
        message = OutboundMessage(
            NOT_STORED, self._will.topic, status.encode(), MessageKind.STATUS, ()
        )
        self._outbox.add_status(message)

    async def _send_batch(self, link: Link) -> bool:
        """Return whether there was anything to send."""
        size = self._hang_ups.batch_size(min(link.max_in_flight, MAX_IN_FLIGHT))
        batch = self._outbox.next_batch(size)
        if not batch:
            return False
        self._sent_at = time.monotonic()
        receipts = [
            asyncio.ensure_future(link.publish(message.topic, message.payload, message.retained))
            for message in batch
        ]
        try:
            async with asyncio.timeout(RECEIPT_SECONDS):
                for message, receipt in zip(batch, receipts, strict=True):
                    self._note_answer(message, await receipt)
        except BaseException:
            for receipt in receipts:
                abandon(receipt)
            raise
        self._on_batch(time.monotonic() - self._sent_at)
        return True

    def _note_answer(self, message: OutboundMessage, refusal: str) -> None:
        self._outbox.answered(refused=bool(refusal))
        self._hang_ups.answered(message.topic)
        if refusal and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + QUIET_SECONDS
            log.error("the broker refused a publish", topic=message.topic, cause=refusal)

    async def _retry_what_is_set_aside(self) -> NoReturn:
        pause = RETRY_SECONDS
        while True:
            await asyncio.sleep(pause)
            for message in self._outbox.set_aside:
                if self.connected and await self._send_separately(message):
                    log.info("the broker takes a topic again", topic=message.topic)
                    self._outbox.taken_separately(message)
                    self._more.set()
            longer = min(2 * pause, LONGEST_RETRY_SECONDS)
            pause = longer if self._outbox.set_aside else RETRY_SECONDS

    async def _send_separately(self, message: OutboundMessage) -> bool:
        options = ClientOptions(f"edge-monitor-{self._name}-retry")
        try:
            async with connect(self._broker, options) as link, asyncio.timeout(RECEIPT_SECONDS):
                return not await link.publish(message.topic, message.payload, message.retained)
        except (ConnectionError, UserError):
            return False

    async def _compare(self, link: Link, filters: list[str]) -> None:
        """Read what the broker retains on these topics, and queue what it lacks."""
        self._at_broker = {}
        refused = set(await self._subscriptions.ask(link.subscribe, filters))
        heard = None
        while heard != len(self._at_broker):
            heard = len(self._at_broker)
            await asyncio.sleep(RETAINED_SECONDS)
        await link.unsubscribe([pattern for pattern in filters if pattern not in refused])
        at_broker = self._at_broker.copy()
        self._outbox.restore(at_broker, await self._on_retained(at_broker))

    async def _hear(self, batch: Sequence[Incoming]) -> None:
        self._at_broker.update((message.topic, message.payload) for message in batch)


def _last_will(status: DaemonStatus) -> bytes:
    """It names as many of a large fleet's assets as fit."""
    models = list(status.models.items())
    while True:
        will = structs.replace(status, status="offline", models=dict(models)).encode()
        if len(will) <= MAX_WILL_BYTES or not models:
            return will
        del models[len(models) * MAX_WILL_BYTES // len(will) :]
