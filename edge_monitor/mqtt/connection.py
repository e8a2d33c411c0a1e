"""Opens a link in the newest protocol that the broker speaks."""

import contextlib
import ssl
from collections.abc import AsyncIterator

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.link import ClientOptions, Link, Refused
from edge_monitor.mqtt.mqtt5_link import NotMqtt5, open_mqtt5

DEFAULT_IN_FLIGHT = 65_535  # The codec leaves a property out when it has its default value.

_known_for_mqtt5: set[Broker] = set()


@contextlib.asynccontextmanager
async def connect(
    broker: Broker, options: ClientOptions, use_aiomqtt: bool = False
) -> AsyncIterator[Link]:
    """Any failure of the connection comes out as a ConnectionError that says what happened."""
    try:
        if use_aiomqtt or not await _speaks_mqtt5(broker, options.client_id):
            from edge_monitor.mqtt.aiomqtt_link import open_aiomqtt  # It is slow to import.

            async with open_aiomqtt(broker, options) as aiomqtt_link:
                yield aiomqtt_link
        else:
            async with open_mqtt5(broker, options) as link:
                yield link
    except BaseExceptionGroup as group:
        raise _explained(broker, _first(group)) from None
    except OSError as error:
        raise _explained(broker, error) from None


@contextlib.asynccontextmanager
async def visit(broker: Broker, options: ClientOptions) -> AsyncIterator[Link]:
    """A link for a command, which gives up at the first failure."""
    try:
        async with connect(broker, options) as link:
            yield link
    except Refused as error:
        raise UserError(f"{broker}: {error}; check the [broker] table") from None
    except ConnectionError as error:
        raise Failure(f"no connection to the broker at {broker}: {error}") from None


async def _speaks_mqtt5(broker: Broker, client_id: str) -> bool:
    """This asks on a bare connection, since some older brokers choke on any property."""
    if broker not in _known_for_mqtt5:
        bare = ClientOptions(f"{client_id}-probe", in_flight=DEFAULT_IN_FLIGHT)
        with contextlib.suppress(NotMqtt5):
            async with open_mqtt5(broker, bare):
                _known_for_mqtt5.add(broker)
    return broker in _known_for_mqtt5


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _explained(broker: Broker, error: BaseException) -> BaseException:
    if isinstance(error, NotMqtt5):
        _known_for_mqtt5.discard(broker)
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(
            f"the broker's certificate is not trusted: {error.verify_message.rstrip('.')}"
        )
    if isinstance(error, ssl.SSLError):
        return Refused(f"TLS failed: {str(error.reason).lower().replace('_', ' ')}")
    if isinstance(error, OSError) and not isinstance(error, ConnectionError):
        return ConnectionError(str(error) or "no answer")
    return error
