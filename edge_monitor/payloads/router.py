"""Finds who wants a topic."""

from typing import Generic, TypeVar

from paho.mqtt.matcher import MQTTMatcher

T = TypeVar("T")

MOST_TOPICS = 200_000  # remembered; anyone can invent more


class Router(Generic[T]):
    def __init__(self) -> None:
        self._wanted: dict[str, list[T]] = {}
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._found: dict[str, list[T]] = {}

    @property
    def filters(self) -> list[str]:
        return list(self._wanted)

    def add(self, filters: list[str], target: T) -> None:
        for pattern in filters:
            self._matcher[pattern] = self._wanted.setdefault(pattern, [])
            self._wanted[pattern].append(target)

    def find(self, topic: str) -> list[T]:
        if (found := self._found.get(topic)) is None:
            matches = self._matcher.iter_match(topic)  # type: ignore[no-untyped-call]
            found = [*dict.fromkeys(target for targets in matches for target in targets)]
            if len(self._found) < MOST_TOPICS and len(topic) < 300:
                self._found[topic] = found
        return found
