"""Counts the messages that were left out, and logs them without flooding the log."""

from collections import Counter

import structlog

log = structlog.get_logger()

QUIET_SECONDS = 30.0
MAX_LINES = 20  # No more are logged in one quiet period.
MAX_TOPICS = 10_000  # No more are counted one by one, since any publisher can invent more.
MAX_TEXT = 300

CAUSES = {
    "late": "it came after its window had closed, or later than `lateness` allows",
    "stray": "its time is far from that of the other sensors",
    "flood": "the asset sends faster than the daemon can read, at the others' expense",
    "retained": "a retained command would act again at every start; publish it without that flag",
}


class Drops:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()  # The keys are a topic and a reason.
        self._logged: set[tuple[str, str]] = set()
        self._unlogged = 0
        self._next_period = 0.0

    def add(self, topic: str, reason: str, cause: str = "") -> None:
        key = (topic[:MAX_TEXT], reason)
        if key not in self.counts and len(self.counts) >= MAX_TOPICS:
            key = ("other topics", reason)
        self.counts[key] += 1
        if reason == "duplicate":
            return  # That is ordinary under QoS 1.
        if key in self._logged or len(self._logged) >= MAX_LINES:
            self._unlogged += 1
            return
        self._logged.add(key)
        log.warning(
            "message dropped",
            topic=key[0],
            reason=reason,
            cause=(cause or CAUSES[reason])[:MAX_TEXT],
            count=self.counts[key],
        )

    def tick(self, now: float) -> None:
        if now < self._next_period:
            return
        if self._unlogged:
            log.warning("more messages dropped", count=self._unlogged, totals=self.totals())
        self._logged.clear()
        self._unlogged = 0
        self._next_period = now + QUIET_SECONDS

    def totals(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for (_, reason), count in self.counts.items():
            totals[reason] += count
        return dict(totals)
