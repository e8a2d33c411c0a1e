"""Opens a link again whenever it fails."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

import structlog

from edge_monitor.base.errors import UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import connect
from edge_monitor.mqtt.link import ClientOptions, Link, Refused

log = structlog.get_logger()

FIRST_DELAY, LONGEST_DELAY = 0.25, 10.0
STEADY = 15.0  # seconds after which a connection counts as having worked
CLASH = "again, so another daemon probably has the same `name`; give each its own"


async def stay_connected(
    role: str,
    broker: Broker,
    hello: ClientOptions,
    session: Callable[[Link], Awaitable[None]],
    old: bool = False,
) -> None:
    """Run `session` on a new link until it returns, with growing pauses between failures."""
    delay, thrown_out = FIRST_DELAY, 0
    while True:
        connected = None
        try:
            async with connect(broker, hello, old) as link:
                connected = time.monotonic()
                return await session(link)
        except (ConnectionError, UserError) as error:
            hung_up = connected and isinstance(error, ConnectionResetError)
            if connected and (not hung_up or time.monotonic() - connected > STEADY):
                delay, thrown_out = FIRST_DELAY, 0
            thrown_out = thrown_out + 1 if hung_up else 0
            cause = f"{error} {CLASH}" if thrown_out > 2 else str(error)
            lasting = thrown_out > 2 or isinstance(error, Refused | UserError)
            report = log.error if lasting else log.warning
            report("no connection", role=role, broker=str(broker), cause=cause, retry_in=delay)
        # Spread out, so that a fleet does not return to a restarted broker in step.
        await asyncio.sleep(delay * random.uniform(0.75, 1))
        delay = min(2 * delay, LONGEST_DELAY)
