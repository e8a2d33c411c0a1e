"""Opens a link again whenever it fails."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

import structlog

from edge_monitor.base.errors import UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import connect
from edge_monitor.mqtt.hang_ups import Outages
from edge_monitor.mqtt.link import ClientOptions, Link, Refused

log = structlog.get_logger()

FIRST_DELAY = 0.25
LONGEST_DELAY = 10.0
STEADY_SECONDS = 15.0  # A connection that has lasted this long has worked.
HANG_UPS_OF_A_CLASH = 3
CLASH = "again, so another daemon probably has the same `name`; give each its own"


async def stay_connected(
    role: str,
    broker: Broker,
    options: ClientOptions,
    session: Callable[[Link], Awaitable[None]],
    use_aiomqtt: bool = False,
    suspect: Callable[[], str] = lambda: "",
    outages: Outages | None = None,
) -> None:
    """Run `session` on a new link until it returns, with growing pauses between failures.

    `suspect` describes the request that a failed connection left unanswered, if there was one.
    The broker may have hung up because of it, and the session then looks for the cause at once.
    Any other failure is noted in `outages`.
    """
    outages = outages or Outages()
    delay = FIRST_DELAY
    hang_ups = 0  # This counts those in a row that came early and for no visible reason.
    while True:
        connected_at = None
        try:
            async with connect(broker, options, use_aiomqtt) as link:
                connected_at = time.monotonic()
                outages.end(connected_at)
                return await session(link)
        except (ConnectionError, UserError) as error:
            cause = str(error)
            if connected_at is not None and not suspect():
                outages.begin(time.monotonic())
            if connected_at is None:
                hang_ups = 0
            elif _is_early_hang_up(error, connected_at) and not suspect():
                hang_ups += 1
            else:
                hang_ups = 0
                delay = FIRST_DELAY
                if suspect():
                    cause += f", during {suspect()}"
            is_clash = hang_ups >= HANG_UPS_OF_A_CLASH
            if is_clash:
                cause += f" {CLASH}"
            needs_a_person = is_clash or isinstance(error, Refused | UserError)
            report = log.error if needs_a_person else log.warning
            report("no connection", role=role, broker=str(broker), cause=cause, retry_in=delay)
        # The pauses vary, so that a fleet does not return to a restarted broker in step.
        await asyncio.sleep(delay * random.uniform(0.75, 1))
        delay = min(2 * delay, LONGEST_DELAY)


def _is_early_hang_up(error: Exception, connected_at: float) -> bool:
    is_early = time.monotonic() - connected_at < STEADY_SECONDS
    return is_early and isinstance(error, ConnectionResetError)
