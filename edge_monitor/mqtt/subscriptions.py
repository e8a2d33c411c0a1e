"""Begins or ends many subscriptions, also on a broker that hangs up on a forbidden filter."""

import time
from collections.abc import Awaitable, Callable

from edge_monitor.mqtt.hang_ups import HangUps, Outages
from edge_monitor.mqtt.link import FILTERS_PER_REQUEST

FORBIDDEN_SECONDS = 600  # For this long, a filter on which the broker has hung up is left out.

Request = Callable[[list[str]], Awaitable[list[str] | None]]  # It may give the refused filters.


class Subscriptions:
    """One of these serves one kind of request, on all the successive connections of a client."""

    def __init__(self, other_outages: Outages) -> None:
        """`other_outages` are those of the daemon's other connection."""
        self._other_outages = other_outages
        self._asked_at = 0.0
        self._hang_ups = HangUps()
        self._unanswered: list[str] = []
        self._forbidden_until: dict[str, float] = {}  # The keys are filters.

    @property
    def was_interrupted(self) -> bool:
        """Whether the connection failed in the middle of a request."""
        return bool(self._unanswered)

    async def ask(self, request: Request, filters: list[str]) -> list[str]:
        """Return the filters that the broker refuses, in whichever way."""
        now = time.monotonic()
        was_cut = self._other_outages.any_since(self._asked_at)
        self._asked_at = now
        if guilty := self._hang_ups.failed(self._unanswered, was_cut):
            self._forbidden_until[guilty] = now + FORBIDDEN_SECONDS
        # The search goes on where it was, and not with filters that have been answered.
        suspects = set(self._unanswered)
        filters = sorted(filters, key=lambda pattern: pattern not in suspects)
        self._unanswered = []
        self._forbidden_until = {
            pattern: until for pattern, until in self._forbidden_until.items() if until > now
        }
        refused = [pattern for pattern in filters if pattern in self._forbidden_until]
        to_ask = [pattern for pattern in filters if pattern not in self._forbidden_until]
        while to_ask:
            self._unanswered = to_ask[: self._hang_ups.batch_size(FILTERS_PER_REQUEST)]
            refused += await request(self._unanswered) or []
            for pattern in self._unanswered:
                self._hang_ups.answered(pattern)
            del to_ask[: len(self._unanswered)]
            self._unanswered = []
        return refused
