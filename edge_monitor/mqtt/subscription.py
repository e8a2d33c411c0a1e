"""The seam between the daemon and either subscriber."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field

import structlog

from edge_monitor.config import Broker

log = structlog.get_logger()

FILTERS_PER_REQUEST = 100


@dataclass(frozen=True)
class Subscription:
    client_id: str
    filters: list[str]
    # Gets (topic, payload) pairs in order, never retained ones. Reading waits while it runs.
    deliver: Callable[[list[tuple[str, bytes]]], Awaitable[None]]
    active: asyncio.Event = field(default_factory=asyncio.Event)

    def requests(self) -> Iterator[list[str]]:
        for at in range(0, len(self.filters), FILTERS_PER_REQUEST):
            yield self.filters[at : at + FILTERS_PER_REQUEST]

    def check(self, filters: list[str], codes: Sequence[int]) -> None:
        """One refused filter is no reason to leave the other assets unwatched."""
        for pattern, code in zip(filters, codes, strict=False):
            if code >= 0x80:
                log.error("the broker refused a subscription", topic=pattern, code=code)

    def begin(self, broker: Broker, subscriber: str) -> None:
        log.info("subscribed", broker=str(broker), subscriber=subscriber)
        self.active.set()
