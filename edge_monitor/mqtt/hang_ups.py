"""Finds the topic on which a broker hangs up. It does no I/O.

Some brokers answer a forbidden request by closing the connection, and do not say why. So after a
connection has failed, as many topics as were unanswered are tried one at a time. A topic is found
guilty when it has been alone on several failed connections, and has never been answered in between.

A network cut can look the same, but it also ends the daemon's other connection. So a failure does
not count against a topic if the other connection was down too.
"""

import math
from collections import Counter
from collections.abc import Sequence

STRIKES = 3
LONGEST_OUTAGE = 15.0  # A connection that is not back after so many seconds says nothing of others.


class Outages:
    """When one connection was last down for no reason of its own."""

    def __init__(self) -> None:
        self._down_until = -math.inf

    def begin(self, now: float) -> None:
        self._down_until = now + LONGEST_OUTAGE

    def end(self, now: float) -> None:
        self._down_until = min(self._down_until, now)

    def any_since(self, moment: float) -> bool:
        return self._down_until >= moment


class HangUps:
    def __init__(self) -> None:
        self._to_try_alone = 0
        self._strikes: Counter[str] = Counter()

    def batch_size(self, usual: int) -> int:
        return 1 if self._to_try_alone else usual

    def answered(self, topic: str) -> None:
        if self._to_try_alone:
            self._to_try_alone -= 1
        if self._strikes:
            self._strikes.pop(topic, None)

    def failed(self, unanswered: Sequence[str], was_cut: bool) -> str | None:
        """Note that a connection has failed. Return the guilty topic, once it is known."""
        self._to_try_alone = max(self._to_try_alone, len(unanswered))
        if was_cut:
            self._strikes.clear()
            return None
        if len(unanswered) != 1:
            return None
        (topic,) = unanswered
        self._strikes[topic] += 1
        if self._strikes[topic] < STRIKES:
            return None
        self.answered(topic)
        return topic
