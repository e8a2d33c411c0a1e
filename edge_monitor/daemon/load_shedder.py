"""Refuses an asset's messages while they keep the daemon from those of the others.

Speed alone is no offence, since a replay or a gateway's backlog is fast. The gate closes only when
the daemon has fallen behind, for then the broker would soon drop everyone's messages alike.
"""

import math
from collections.abc import Mapping

import structlog

from edge_monitor.daemon.feed import Feed

log = structlog.get_logger()

# Costs are in messages of one sample.
LIMIT = 5000  # a second
BYTES_PER_MESSAGE = 256
WINDOW = 50
CROWDED = 750  # a read this large has left more waiting
REVIEW_SECONDS = 0.5
PACED = 1000  # messages since its last ping, within which a source is taken to wait for pongs
LIVE_SECONDS = 120  # since an asset's last sample
PATIENCE = 1.0  # seconds
PATIENCE_AFTER_CONNECTING = 30.0  # while the broker hands over what it has queued


class LoadShedder:
    def __init__(self) -> None:
        self.closed: set[str] = set()
        self.last_ping = -math.inf
        self._behind_since = math.inf
        self._last_read = self._reviewed = self._connected = -math.inf

    def connected(self, now: float) -> None:
        self._connected = now

    def pinged(self, feed: Feed, now: float) -> None:
        feed.paced_until, self.last_ping = feed.messages + PACED, now

    def reading(self, cost: int, now: float) -> None:
        if cost < CROWDED:
            self._behind_since = math.inf
        elif self._behind_since == math.inf or now - self._last_read > 0.1:
            self._behind_since = now
        self._last_read = math.inf

    def done_reading(self, now: float) -> None:
        self._last_read = now

    def review(self, now: float, feeds: Mapping[str, Feed]) -> None:
        """Call it in the middle of a read too: a flood holds up the ticks."""
        if now - self._reviewed < REVIEW_SECONDS:
            return
        spent = {}
        for asset, feed in feeds.items():
            spent[asset], feed.cost = feed.cost, 0
        allowed = LIMIT * (now - self._reviewed)
        fast = {
            asset
            for asset, cost in spent.items()
            if cost > allowed and feeds[asset].messages >= feeds[asset].paced_until
        }
        for asset in self.closed - fast:
            log.info("the flood has ended", asset=asset)
        self.closed &= fast
        catching_up = self._behind_since < self._connected + 0.3
        patience = PATIENCE_AFTER_CONNECTING if catching_up else PATIENCE
        if now - self._behind_since > patience and now - self._last_read < 0.1:
            worst = max(fast - self.closed, key=spent.__getitem__, default=None)
            live = {asset for asset, feed in feeds.items() if now - feed.heard < LIVE_SECONDS}
            if worst and live - {worst}:
                self.closed.add(worst)
                self._behind_since = math.inf  # see whether that was enough
                log.error("an asset floods the daemon; refusing its messages", asset=worst)
        self._reviewed = now
