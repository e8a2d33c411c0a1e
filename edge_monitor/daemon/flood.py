"""Refuses an asset's messages while they keep the daemon from those of the others.

Speed alone is no offence, since a replay or a gateway's backlog is fast. The gate closes only when
the daemon has fallen behind, for then the broker would soon drop everyone's messages alike.
"""

import math

import structlog

log = structlog.get_logger()

# Costs are in messages of one sample.
LIMIT = 5000  # a second
BYTES_PER_MESSAGE = 256
WINDOW = 50
CROWDED = 750  # a read this large has left more waiting
PATIENCE = 1.0  # seconds
PATIENCE_AFTER_CONNECTING = 30.0  # while the broker hands over what it has queued


class Floodgate:
    def __init__(self) -> None:
        self.closed: set[str] = set()
        self.paced: set[str] = set()  # these wait for pongs, and so cannot run ahead
        self._behind_since = math.inf
        self._last_read = self._last_tick = self._connected = -math.inf

    def connected(self, now: float) -> None:
        self._connected = now

    def reading(self, cost: int, now: float) -> None:
        if cost < CROWDED:
            self._behind_since = math.inf
        elif self._behind_since == math.inf or now - self._last_read > 0.1:
            self._behind_since = now
        self._last_read = math.inf

    def done_reading(self, now: float) -> None:
        self._last_read = now

    def tick(self, now: float, spent: dict[str, int], working: set[str]) -> None:
        """`spent` is each asset's cost since the last tick. The `working` have a window open."""
        allowed = LIMIT * (now - self._last_tick)
        fast = {asset for asset, cost in spent.items() if cost > allowed} - self.paced
        for asset in self.closed - fast:
            log.info("the flood has ended", asset=asset)
        self.closed &= fast
        catching_up = self._behind_since < self._connected + 0.3
        patience = PATIENCE_AFTER_CONNECTING if catching_up else PATIENCE
        if now - self._behind_since > patience and now - self._last_read < 0.1:
            worst = max(fast - self.closed, key=spent.__getitem__, default=None)
            if worst and working - {worst}:
                self.closed.add(worst)
                self._behind_since = math.inf  # see whether that was enough
                log.error("an asset floods the daemon; refusing its messages", asset=worst)
        self.paced.clear()
        self._last_tick = now
