"""Opens a link in the newest protocol that the broker speaks, and opens it again when it fails."""

import asyncio
import contextlib
import random
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import structlog

from edge_monitor.config import Broker
from edge_monitor.errors import Failure, UserError
from edge_monitor.mqtt.link import Hello, Incoming, Link, Refused
from edge_monitor.mqtt.mqtt5_link import NotMqtt5, open_mqtt5

log = structlog.get_logger()

FIRST_DELAY, LONGEST_DELAY = 0.25, 10.0
STEADY = 15.0  # seconds after which a connection counts as having worked
CLASH = "again, so another daemon probably has the same `name`; give each its own"

_known_for_mqtt5: set[Broker] = set()


@contextlib.asynccontextmanager
async def connect(broker: Broker, hello: Hello, old: bool = False) -> AsyncIterator[Link]:
    """Any failure of the connection comes out as a ConnectionError that says what happened."""
    try:
        if old or not await _speaks_mqtt5(broker, hello.client_id):
            from edge_monitor.mqtt.aiomqtt_link import open_aiomqtt  # slow to import

            async with open_aiomqtt(broker, hello) as old_link:
                yield old_link
        else:
            async with open_mqtt5(broker, hello) as link:
                yield link
    except BaseExceptionGroup as group:
        raise _explained(broker, _first(group)) from None
    except OSError as error:
        raise _explained(broker, error) from None


async def stay_connected(
    role: str,
    broker: Broker,
    hello: Hello,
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


@contextlib.asynccontextmanager
async def visit(broker: Broker, hello: Hello) -> AsyncIterator[Link]:
    """A link for a command, which gives up at the first failure."""
    try:
        async with connect(broker, hello) as link:
            yield link
    except Refused as error:
        raise UserError(f"{broker}: {error}; check the [broker] table") from None
    except ConnectionError as error:
        raise Failure(f"no connection to the broker at {broker}: {error}") from None


async def _speaks_mqtt5(broker: Broker, client_id: str) -> bool:
    """Asked on a bare connection, since some older brokers choke on any property."""

    async def ignore(batch: Sequence[Incoming]) -> None: ...

    if broker not in _known_for_mqtt5:
        with contextlib.suppress(NotMqtt5):
            bare = Hello(f"{client_id}-probe", ignore, in_flight=65_535)  # which is then left out
            async with open_mqtt5(broker, bare):
                _known_for_mqtt5.add(broker)
    return broker in _known_for_mqtt5


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _explained(broker: Broker, error: BaseException) -> BaseException:
    if isinstance(error, NotMqtt5):
        _known_for_mqtt5.discard(broker)
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(f"the broker's certificate is not trusted: {error.verify_message}")
    if isinstance(error, ssl.SSLError):
        return Refused(f"TLS failed: {str(error.reason).lower().replace('_', ' ')}")
    if isinstance(error, OSError) and not isinstance(error, ConnectionError):
        return ConnectionError(str(error) or "no answer")
    return error
