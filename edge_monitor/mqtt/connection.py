"""What the daemon's connections share: how they are opened, and opened again."""

import asyncio
import random
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import aiomqtt
import structlog

from edge_monitor.config import Broker

log = structlog.get_logger()

FIRST_DELAY, LONGEST_DELAY = 0.25, 10.0
STEADY = 15.0  # seconds after which a connection counts as having worked


def open_client(broker: Broker, client_id: str, **options: Any) -> aiomqtt.Client:
    """A new client for each connection: a reused one returns before the broker has answered."""
    return aiomqtt.Client(
        broker.host,
        broker.port,
        identifier=client_id,
        keepalive=broker.keepalive,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        **options,
    )


async def stay_connected(
    role: str, broker: Broker, session: Callable[[], Awaitable[None]]
) -> NoReturn:
    """Run `session` again each time its connection fails, with a growing pause in between."""
    delay = FIRST_DELAY
    while True:
        began, cause = time.monotonic(), "closed"
        try:
            await session()
        except* (OSError, aiomqtt.MqttError) as failures:
            first: BaseException = failures
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            cause = str(first) or "no answer"
        if time.monotonic() - began > STEADY:
            delay = FIRST_DELAY
        log.warning("no connection", role=role, broker=str(broker), cause=cause, retry_in=delay)
        # Spread out, so that a fleet does not return to a restarted broker in step.
        await asyncio.sleep(delay * random.uniform(0.75, 1))
        delay = min(2 * delay, LONGEST_DELAY)
