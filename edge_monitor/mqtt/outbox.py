"""The messages that wait for the broker, and what it should be retaining. It does no I/O.

A message is in one of these places:

    waiting     in the queue, in the order of sending
    in flight   sent, and not yet answered; it is waiting again if the connection fails
    held        its topic is refused or set aside, so it is out of the queue and holds up nothing
    finished    taken by the broker, or given up; the store may forget it

A topic is *refused* when the broker answers a message with an error. It is *set aside* when the
broker hangs up on it, so that trying it again would cost the connection.

What always holds:
- An alert event is given up only for a later event of that alert that the broker has.
- The events of one alert reach the broker in order, since only one of them is in flight at a time.
- A held topic keeps all its alert events, or else only its newest message.
"""

from collections import deque
from collections.abc import Container, Iterable, Mapping

import structlog

from edge_monitor.protocol import topics
from edge_monitor.protocol.topics import MessageKind, OutboundMessage

log = structlog.get_logger()

MAX_WAITING = 50_000  # Beyond this, only retained messages are queued.
REMEMBERED_EVENTS = 8  # A broker may come back with an alert that is this many events behind.


class Outbox:
    def __init__(
        self, unsent: Iterable[OutboundMessage], retained: Iterable[OutboundMessage]
    ) -> None:
        self._waiting = deque(unsent)
        self._in_flight: deque[OutboundMessage] = deque()
        self._held: dict[str, list[OutboundMessage]] = {}  # The keys are topics.
        self._set_aside: set[str] = set()
        self._refused: set[str] = set()  # A topic stays here until the broker takes it again.
        self._finished: list[OutboundMessage] = []
        self._delivered: dict[str, deque[OutboundMessage]] = {}  # The broker should retain these.
        pending = {message.topic for message in self._waiting}
        for message in retained:
            if message.topic not in pending:
                self._remember(message)

    def __len__(self) -> int:
        return len(self._waiting) + len(self._in_flight) + sum(map(len, self._held.values()))

    @property
    def refused(self) -> list[str]:
        return sorted(self._refused)

    @property
    def set_aside(self) -> list[OutboundMessage]:
        """The next message of each topic that is set aside."""
        return [held[0] for topic, held in self._held.items() if topic in self._set_aside]

    @property
    def retained_topics(self) -> list[str]:
        return list(self._delivered)

    def add(self, message: OutboundMessage) -> None:
        if len(self._waiting) >= MAX_WAITING and not message.retained:
            self._finished.append(message)
            return
        self._waiting.append(message)
        if len(self._waiting) == MAX_WAITING:
            log.error("the broker takes no messages; dropping diagnoses and keeping alerts")

    def add_status(self, status: OutboundMessage) -> None:
        """It goes first, and no older status may follow it."""
        self._waiting = deque(message for message in self._waiting if message.topic != status.topic)
        self._waiting.appendleft(status)

    def take_finished(self) -> list[OutboundMessage]:
        finished = self._finished
        self._finished = []
        return finished

    def next_batch(self, limit: int) -> list[OutboundMessage]:
        """Put messages in flight. Call `answered` for each in turn, or else `connection_lost`."""
        retained_topics = set()
        while self._waiting and len(self._in_flight) < limit:
            if self._waiting[0].topic in retained_topics:
                break
            message = self._waiting.popleft()
            if message.topic in self._set_aside or (
                message.is_alert and message.topic in self._held
            ):
                self._hold(message)
                continue
            self._finished += self._held.pop(message.topic, ())  # This newer one takes their place.
            self._in_flight.append(message)
            if message.retained:
                retained_topics.add(message.topic)
        return list(self._in_flight)

    def answered(self, refused: bool) -> None:
        """Take the broker's answer to the oldest message in flight."""
        message = self._in_flight.popleft()
        if refused:
            self._refused.add(message.topic)
            self._hold(message)
        else:
            self._note_taken(message)

    def connection_lost(self) -> list[OutboundMessage]:
        """Return the messages that were left unanswered. They will be sent again."""
        unanswered = list(self._in_flight)
        self._in_flight.clear()
        # Each connection announces the status anew, and the old one may no longer be true.
        again = [message for message in unanswered if message.kind is not MessageKind.STATUS]
        self._waiting.extendleft(reversed(again))
        return unanswered

    def put_aside(self, topic: str) -> None:
        """Hold this topic's messages until `taken_separately`. Call it with nothing in flight."""
        self._set_aside.add(topic)
        self._refused.discard(topic)
        # More topics may be forbidden, and no alert should wait while each of them is found.
        self._waiting = deque(sorted(self._waiting, key=lambda message: not message.is_alert))

    def taken_separately(self, message: OutboundMessage) -> None:
        """The broker has taken one of `set_aside` on another connection, so the rest can follow."""
        self._set_aside.discard(message.topic)
        held = self._held.pop(message.topic, [])
        if message in held:
            held.remove(message)
            self._note_taken(message)
        self._waiting.extendleft(reversed(held))

    def retry_refused(self) -> None:
        for topic in self._held.keys() - self._set_aside:
            self._waiting.extendleft(reversed(self._held.pop(topic)))

    def restore(self, at_broker: Mapping[str, bytes], adopted: Iterable[OutboundMessage]) -> None:
        """Queue again, ahead of the rest, what the broker no longer retains.

        `adopted` are those of its retained alerts that are newer than what the daemon had.
        """
        self.retry_refused()
        self._give_up_older_than(adopted)
        pending = {(message.topic, message.payload) for message in self._waiting}
        for topic, delivered in self._delivered.items():
            if topic in self._set_aside or (topic, at_broker.get(topic)) in pending:
                continue  # A newer message will replace it, or has done so and lost its receipt.
            missing = _missing(list(delivered), at_broker.get(topic))
            lost = [message for message in missing if (topic, message.payload) not in pending]
            self._waiting.extendleft(reversed(lost))

    def keep_only(self, assets: Container[str]) -> None:
        """The retained messages of other assets are no longer this daemon's to restore."""
        for topic in list(self._delivered):
            if topics.asset_of(topic) not in assets:
                del self._delivered[topic]

    def _give_up_older_than(self, adopted: Iterable[OutboundMessage]) -> None:
        newer = {message.topic: message for message in adopted}
        self._finished += [message for message in self._waiting if message.topic in newer]
        self._waiting = deque(message for message in self._waiting if message.topic not in newer)
        for topic, message in newer.items():
            self._finished += self._held.pop(topic, [])
            self._refused.discard(topic)
            self._delivered.pop(topic, None)
            self._remember(message)

    def _hold(self, message: OutboundMessage) -> None:
        held = self._held.setdefault(message.topic, [])
        if not message.is_alert:
            self._finished += held
            held.clear()
        held.append(message)

    def _note_taken(self, message: OutboundMessage) -> None:
        self._finished.append(message)
        self._refused.discard(message.topic)
        if message.kind in (MessageKind.ALERT, MessageKind.HEALTH):
            self._remember(message)

    def _remember(self, message: OutboundMessage) -> None:
        length = REMEMBERED_EVENTS if message.is_alert else 1
        delivered = self._delivered.setdefault(message.topic, deque(maxlen=length))
        if message not in delivered:
            delivered.append(message)


def _missing(delivered: list[OutboundMessage], at_broker: bytes | None) -> list[OutboundMessage]:
    """Give all that came after what the broker holds, or only the latest if it holds none."""
    payloads = [message.payload for message in delivered]
    if at_broker in payloads:
        return delivered[payloads.index(at_broker) + 1 :]
    return delivered[-1:]
