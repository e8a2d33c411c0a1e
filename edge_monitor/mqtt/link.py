"""One connection to the broker, as its users see it, whichever library carries it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

FILTERS_PER_REQUEST = 100
SESSION_SECONDS = 86_400  # For this long, the broker queues messages while the daemon is away.


class Refused(ConnectionError):
    """The broker answered, and said no."""


class Incoming(Protocol):
    @property
    def topic(self) -> str: ...
    @property
    def payload(self) -> bytes: ...
    @property
    def retain(self) -> bool: ...
    @property
    def duplicate(self) -> bool: ...


class Received(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False
    duplicate: bool = False


class Will(NamedTuple):
    """The broker publishes and retains this if the connection fails."""

    topic: str
    payload: bytes


async def _ignore(batch: Sequence[Incoming]) -> None:
    """A client that only publishes has nothing to hear."""


class ClientOptions(NamedTuple):
    """How a client presents itself."""

    client_id: str
    # This gets all the messages of one read. Reading waits for it, and on MQTT 5 so do receipts.
    deliver: Callable[[Sequence[Incoming]], Awaitable[None]] = _ignore
    retained: bool = False  # The client hears what the broker has kept from before.
    persistent: bool = False  # Without this, any earlier session of this id is ended.
    # If given, dense traffic is read in larger batches and a little later, unless it returns True.
    hurried: Callable[[], bool] | None = None
    in_flight: int = 32_000  # If this limit were left out, Mosquitto would assume 20.
    will: Will | None = None


class Link(Protocol):
    """Everything is sent at QoS 1. A lost connection cancels the `async with` that opened it."""

    @property
    def protocol(self) -> str: ...

    @property
    def max_in_flight(self) -> int: ...

    @property
    def responsive(self) -> bool:
        """The broker has been heard just now, so any silence is that of the sources."""

    async def subscribe(self, filters: list[str]) -> list[str]:
        """Return the filters that were refused."""

    async def unsubscribe(self, filters: list[str]) -> None: ...

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> Awaitable[str]:
        """Give the broker's reason if it refuses, and otherwise an empty text."""


def in_requests(filters: list[str]) -> Iterator[list[str]]:
    for first in range(0, len(filters), FILTERS_PER_REQUEST):
        yield filters[first : first + FILTERS_PER_REQUEST]


def abandon(receipt: asyncio.Future[str]) -> None:
    """When a link is lost all its receipts fail, and asyncio must not report each of them."""
    if not receipt.cancel() and not receipt.cancelled():
        receipt.exception()
