"""The messages that wait for the broker, in order, and what it should be retaining. No I/O."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping
from itertools import islice

import structlog

from edge_monitor.protocol import topics
from edge_monitor.protocol.topics import OutboundMessage

log = structlog.get_logger()

MAX_WAITING = 50_000  # beyond this, diagnoses are dropped
REMEMBERED = 8  # events of an alert, for a broker that comes back with an older state


class Outbox:
    def __init__(
        self, unsent: Iterable[OutboundMessage], retained: Iterable[OutboundMessage]
    ) -> None:
        self.done: list[OutboundMessage] = []  # need keeping no longer; the owner takes them away
        self._waiting = deque(unsent)
        self._refused: dict[
            str, list[OutboundMessage]
        ] = {}  # by topic, with those that queue behind
        self._delivered: dict[str, deque[OutboundMessage]] = defaultdict(
            lambda: deque(maxlen=REMEMBERED)
        )
        pending = {letter.topic for letter in self._waiting}
        for letter in retained:
            if letter.topic not in pending:
                self._delivered[letter.topic].append(letter)

    def __len__(self) -> int:
        return len(self._waiting) + sum(map(len, self._refused.values()))

    @property
    def refused(self) -> list[str]:
        return list(self._refused)

    def add(self, letter: OutboundMessage) -> None:
        if len(self._waiting) < MAX_WAITING or letter.retained:
            self._waiting.append(letter)
            if len(self._waiting) == MAX_WAITING:
                log.error("the broker takes no messages; dropping diagnoses and keeping alerts")
        else:
            self.done.append(letter)

    def next(self, most: int) -> list[OutboundMessage]:
        """What to send now. One event per alert, so that none overtakes a refused one."""
        while self._waiting and self._waiting[0].topic in self._refused:
            self._hold(self._waiting.popleft())
        batch, taken = [], set(self._refused)
        for letter in islice(self._waiting, most):
            if letter.topic in taken:
                break
            batch.append(letter)
            if letter.retained:
                taken.add(letter.topic)
        return batch

    def answered(self, refused: bool) -> None:
        """The broker's answer to the first letter of the batch."""
        letter = self._waiting.popleft()
        if refused and letter.retained:
            self._hold(letter)
            return
        self.done.append(letter)
        if letter.retained:
            delivered = self._delivered[letter.topic]
            if not letter.is_alert:
                delivered.clear()
            if letter not in delivered:
                delivered.append(letter)

    def try_again(self) -> None:
        for outbound in self._refused.values():
            self._waiting.extendleft(reversed(outbound))
        self._refused.clear()

    def restore(self, held: Mapping[str, bytes], adopted: Iterable[str]) -> None:
        """Queue again, ahead of the rest, what the broker has lost.

        `held` is what it retains. On the `adopted` topics that is newer than what the daemon had.
        """
        self.try_again()
        if outdated := set(adopted):
            self.done += [letter for letter in self._waiting if letter.topic in outdated]
            self._waiting = deque(each for each in self._waiting if each.topic not in outdated)
        for topic in outdated:
            self._delivered[topic].clear()
            self._delivered[topic].append(OutboundMessage(0, topic, held[topic]))
        waiting = {(letter.topic, letter.payload) for letter in self._waiting}
        for topic, outbound in self._delivered.items():
            if (topic, held.get(topic)) in waiting:
                continue  # it took a newer one, and only its receipt was lost
            payloads = [letter.payload for letter in outbound]
            first = payloads.index(held[topic]) + 1 if held.get(topic) in payloads else -1
            lost = [each for each in [*outbound][first:] if (topic, each.payload) not in waiting]
            self._waiting.extendleft(reversed(lost))

    def keep_only(self, assets: Container[str]) -> None:
        """The retained messages of other assets are no longer this daemon's to restore."""
        for topic in [t for t in self._delivered if topics.asset_of(t) not in assets]:
            del self._delivered[topic]

    def _hold(self, letter: OutboundMessage) -> None:
        held = self._refused.setdefault(letter.topic, [])
        if not letter.is_alert:  # of a health message, only the newest matters
            self.done += held
            held.clear()
        held.append(letter)
