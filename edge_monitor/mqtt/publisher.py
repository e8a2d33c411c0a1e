"""Publishes the daemon's messages in order, each until the broker has acknowledged it."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import NoReturn

import aiomqtt
import structlog
from msgspec import structs

from edge_monitor.config import Broker
from edge_monitor.messages import Alert, DaemonStatus, Health, Message
from edge_monitor.mqtt import topics
from edge_monitor.mqtt.connection import open_client, stay_connected

log = structlog.get_logger()

IN_FLIGHT = 20
MOST_WAITING = 50_000  # beyond this, only alerts are queued


class Publisher:
    def __init__(
        self,
        broker: Broker,
        status: DaemonStatus,
        listening: asyncio.Event,
        on_sent: Callable[[list[Alert]], Awaitable[None]],
    ) -> None:
        """The status goes out once `listening` is set: whoever sees `online` may send samples."""
        self._broker, self._status = broker, status
        self._listening, self._on_sent = listening, on_sent
        self._waiting: deque[tuple[str, Message]] = deque()
        self._more, self._drained = asyncio.Event(), asyncio.Event()
        self._connected = False
        self._last_word = structs.replace(status, status="offline")

    def send(self, topic: str, message: Message) -> None:
        if len(self._waiting) < MOST_WAITING or isinstance(message, Alert):
            self._waiting.append((topic, message))
            self._drained.clear()
            self._more.set()
            if len(self._waiting) == MOST_WAITING:
                log.error("the broker takes no messages; dropping diagnoses and keeping alerts")

    async def run(self) -> NoReturn:
        await stay_connected("publisher", self._broker, self._session)

    async def drain(self, seconds: float) -> None:
        """Send what is waiting, if the broker is there. The status on leaving is `stopped`."""
        self._last_word = structs.replace(self._status, status="stopped")
        if self._connected and self._waiting:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), seconds)

    async def _session(self) -> None:
        await self._listening.wait()
        topic = topics.status(self._status.name)
        will = aiomqtt.Will(topic, self._last_word.encode(), qos=1, retain=True)
        client = open_client(self._broker, f"edge-monitor-{self._status.name}-out", will=will)
        async with client:
            try:
                await client.publish(topic, self._status.encode(), qos=1, retain=True)
                self._connected = True
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._send_waiting(client))
                    await anext(client.messages)  # none comes, but it raises when the link is lost
            finally:
                self._connected = False
                # Leaving politely cancels the will, even when the cause is a crash.
                with contextlib.suppress(aiomqtt.MqttError):
                    await client.publish(topic, self._last_word.encode(), 1, True, timeout=0.5)

    async def _send_waiting(self, client: aiomqtt.Client) -> NoReturn:
        while True:
            if not self._waiting:
                self._drained.set()
                self._more.clear()
                await self._more.wait()
            batch = list(islice(self._waiting, IN_FLIGHT))
            await asyncio.gather(
                *(
                    client.publish(t, m.encode(), qos=1, retain=isinstance(m, Alert | Health))
                    for t, m in batch
                )
            )
            for _ in batch:
                self._waiting.popleft()
            if alerts := [message for _, message in batch if isinstance(message, Alert)]:
                await self._on_sent(alerts)
