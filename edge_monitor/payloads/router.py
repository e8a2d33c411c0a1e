"""Finds who wants a topic."""

from typing import TypeVar

from paho.mqtt.matcher import MQTTMatcher

T = TypeVar("T")

# Only so many topics are remembered, since any publisher can invent more.
MAX_TOPICS = 200_000
MAX_TOPIC_LENGTH = 300


class Router(dict[str, tuple[T, ...]]):
    """`router[topic]` gives the targets. A topic that it has met costs one look-up."""

    def __init__(self) -> None:
        self._wanted: dict[str, list[T]] = {}
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]

    @property
    def filters(self) -> list[str]:
        return list(self._wanted)

    def add(self, filters: list[str], target: T) -> None:
        for pattern in filters:
            self._matcher[pattern] = self._wanted.setdefault(pattern, [])
            self._wanted[pattern].append(target)

    def __missing__(self, topic: str) -> tuple[T, ...]:
        matches = self._matcher.iter_match(topic)  # type: ignore[no-untyped-call]
        found = tuple(dict.fromkeys(target for targets in matches for target in targets))
        if len(self) < MAX_TOPICS and len(topic) < MAX_TOPIC_LENGTH:
            self[topic] = found
        return found
