"""A link on aiomqtt, for MQTT 3.1.1. It acknowledges on arrival, and hears no refused publish."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator
from typing import NoReturn

import aiomqtt
import structlog

from edge_monitor.config.credentials import read_password, tls_context
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.link import ClientOptions, Received, Refused, in_requests

log = structlog.get_logger()
# aiomqtt logs each failure that it also raises, and those are logged where they are caught.
logging.getLogger("mqtt").setLevel(logging.CRITICAL)

LOGIN_CODES = (134, 135)  # They mean a bad user name or password, and "not authorized".
MAX_QUEUED = 100_000  # aiomqtt cannot be made to stop reading, so beyond this it drops messages.
WILL_SECONDS = 0.5


@contextlib.asynccontextmanager
async def open_aiomqtt(broker: Broker, options: ClientOptions) -> AsyncIterator["AiomqttLink"]:
    # aiomqtt hands over messages more slowly than it reads them, so its queue would grow without
    # end. Owning the queue lets each turn empty it.
    inbox: asyncio.Queue[aiomqtt.Message] = asyncio.Queue(MAX_QUEUED)
    # A new client for each connection: a reused one returns before the broker has answered.
    client = aiomqtt.Client(
        *broker.address,
        username=broker.username or None,
        password=read_password(broker),
        identifier=options.client_id,
        queue_type=lambda maxsize: inbox,  # type: ignore[arg-type]
        will=options.will and aiomqtt.Will(*options.will, qos=1, retain=True),
        clean_session=not options.persistent,
        keepalive=broker.keepalive,
        tls_context=tls_context(broker),
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    was_connected = False
    try:
        async with client:
            was_connected = True
            try:
                async with asyncio.TaskGroup() as group:
                    receiving = group.create_task(_receive(client, inbox, options))
                    yield AiomqttLink(client)
                    receiving.cancel()
            except BaseException:
                if options.will:  # aiomqtt always leaves politely, and that cancels the will.
                    with contextlib.suppress(aiomqtt.MqttError):
                        await client.publish(
                            *options.will, qos=1, retain=True, timeout=WILL_SECONDS
                        )
                raise
    except* aiomqtt.MqttError as failures:
        raise _translated(failures.exceptions[0], broker, was_connected) from None


def _translated(error: BaseException, broker: Broker, was_connected: bool) -> ConnectionError:
    if isinstance(error, aiomqtt.MqttCodeError) and error.rc in LOGIN_CODES:
        return Refused("the broker refused the login: not authorized")
    if not isinstance(error.__context__, TimeoutError):
        return ConnectionResetError(str(error)) if was_connected else ConnectionError(str(error))
    if was_connected or broker.uses_tls:
        return ConnectionError("no answer")
    return ConnectionError("no answer; if the port is one for TLS, set tls = true")


async def _receive(
    client: aiomqtt.Client, inbox: asyncio.Queue[aiomqtt.Message], options: ClientOptions
) -> NoReturn:
    while True:
        batch = [await anext(client.messages)]
        batch += [inbox.get_nowait() for _ in range(inbox.qsize())]
        if len(batch) >= MAX_QUEUED:
            log.error("messages came faster than they could be taken in, and some were dropped")
        wanted = (m for m in batch if options.retained or not m.retain)
        await options.deliver([Received(m.topic.value, m.payload, m.retain) for m in wanted])


class AiomqttLink:
    protocol = "aiomqtt"
    responsive = True  # aiomqtt keeps its pings to itself, so nothing better is known.
    max_in_flight = 20

    def __init__(self, client: aiomqtt.Client) -> None:
        self._client = client

    async def subscribe(self, filters: list[str]) -> list[str]:
        refused = []
        for patterns in in_requests(filters):
            codes = await self._client.subscribe([(pattern, 1) for pattern in patterns])
            pairs = zip(patterns, codes, strict=False)
            refused += [pattern for pattern, granted_qos in pairs if granted_qos not in (0, 1)]
        return refused

    async def unsubscribe(self, filters: list[str]) -> None:
        for patterns in in_requests(filters):
            await self._client.unsubscribe(patterns)

    async def publish(self, topic: str, payload: bytes, retain: bool = False) -> str:
        await self._client.publish(topic, payload, qos=1, retain=retain)
        return ""
