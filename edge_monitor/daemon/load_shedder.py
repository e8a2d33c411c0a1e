"""Refuses an asset's messages while they keep the daemon from those of the others.

How it works. The daemon is behind while every read from the broker is crowded and the next follows
at once. Twice a second, each asset's cost since the last review is added up. If the daemon has been
behind for longer than its patience, the costliest of the assets over the limit is refused. Then
the patience starts again, to see whether that was enough. An asset is let in again at the first
review at which it is under the limit.

What always holds:
- Speed alone is no offence, since a replay or a gateway's backlog is fast. Nothing is refused
  unless the daemon is behind, for only then would the broker drop everyone's messages alike.
- An asset is refused only for the sake of another that is live.
- A source that paces itself by pings is never refused.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

log = structlog.get_logger()

# Costs are counted in messages of one sample.
MAX_COST_PER_SECOND = 5000
BYTES_PER_MESSAGE = 256  # So many bytes cost as much as one more message.
WINDOW_COST = 50
CROWDED = 750  # A read that costs this much has left more waiting.

PACED_MESSAGES = 1000  # A source that pings at least once in so many is taken to wait for pongs.

# These are all seconds.
REVIEW_PERIOD = 0.5
AT_ONCE = 0.1  # A longer pause between two reads shows that nothing was waiting.
LIVE_FOR = 120  # An asset is live for this long after its last sample.
PATIENCE = 1.0
PATIENCE_AFTER_CONNECTING = 30.0  # The broker first hands over what it has queued.
FIRST_READ_WITHIN = 0.3  # Falling behind so soon after connecting is put down to that queue.


@dataclass(slots=True)
class Traffic:
    """Intake counts each asset's traffic here. The counts only ever grow."""

    messages: int = 0
    payload_bytes: int = 0
    other_cost: int = 0
    heard: float = -math.inf  # Its last sample came at this time of the steady clock.

    @property
    def cost(self) -> int:
        return self.messages + self.payload_bytes // BYTES_PER_MESSAGE + self.other_cost


class LoadShedder:
    def __init__(self) -> None:
        self.refused: set[str] = set()
        self.last_ping = -math.inf
        self._traffic: Mapping[str, Traffic] = {}
        self._reviewed_costs: dict[str, int] = {}
        self._paced_until: dict[str, int] = {}  # This is a count of the asset's messages.
        self._behind_since = math.inf
        self._read_ended = -math.inf  # It is infinite during a read.
        self._reviewed = -math.inf
        self._connected = -math.inf

    def watch(self, traffic: Mapping[str, Traffic]) -> None:
        self._traffic = traffic
        self._reviewed_costs = {asset: each.cost for asset, each in traffic.items()}
        self._paced_until = dict.fromkeys(traffic, 0)

    def connected(self, now: float) -> None:
        self._connected = now

    def pinged(self, asset: str, now: float) -> None:
        self._paced_until[asset] = self._traffic[asset].messages + PACED_MESSAGES
        self.last_ping = now

    def reading(self, cost: int, now: float) -> None:
        if cost < CROWDED:
            self._behind_since = math.inf
        elif self._behind_since == math.inf or now - self._read_ended > AT_ONCE:
            self._behind_since = now
        self._read_ended = math.inf

    def done_reading(self, now: float) -> None:
        self._read_ended = now

    def review(self, now: float) -> None:
        """Call it in the middle of a read too, since a flood holds up the ticks."""
        if now - self._reviewed < REVIEW_PERIOD:
            return
        excessive = self._excessive_costs(now - self._reviewed)
        self._reviewed = now
        for asset in self.refused - excessive.keys():
            log.info("the flood has ended", asset=asset)
            self.refused.remove(asset)
        candidates = excessive.keys() - self.refused
        if not candidates or not self._is_out_of_patience(now):
            return
        worst = max(candidates, key=excessive.__getitem__)
        live = {asset for asset, each in self._traffic.items() if now - each.heard < LIVE_FOR}
        if live - {worst}:
            self.refused.add(worst)
            self._behind_since = math.inf
            log.error("an asset floods the daemon; refusing its messages", asset=worst)

    def _excessive_costs(self, seconds: float) -> dict[str, int]:
        """The cost since the last review of each asset that is over the limit and not paced."""
        excessive = {}
        for asset, traffic in self._traffic.items():
            total = traffic.cost
            spent = total - self._reviewed_costs[asset]
            self._reviewed_costs[asset] = total
            is_paced = traffic.messages < self._paced_until[asset]
            if spent > MAX_COST_PER_SECOND * seconds and not is_paced:
                excessive[asset] = spent
        return excessive

    def _is_out_of_patience(self, now: float) -> bool:
        catching_up = self._behind_since < self._connected + FIRST_READ_WITHIN
        patience = PATIENCE_AFTER_CONNECTING if catching_up else PATIENCE
        return now - self._behind_since > patience and now - self._read_ended < AT_ONCE
