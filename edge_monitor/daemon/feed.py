"""One asset's side of intake: its aligner, its timeouts, and how much of the journal it needs."""

import math
from collections import deque
from collections.abc import Callable

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import MARK
from edge_monitor.config.settings import Asset
from edge_monitor.daemon.work import Item, Silence
from edge_monitor.payloads.requests import decode_request
from edge_monitor.payloads.source import LOST, MEMORY, Entry
from edge_monitor.protocol.messages import Command
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.aligner import Aligner
from edge_monitor.windows.timeline import REMEMBERED

COMMAND = ""  # in place of a sensor's name, in the journal


class Feed:
    def __init__(
        self,
        asset: str,
        bundle: Bundle,
        settings: Asset,
        emit: Callable[[str, Item], None],
        drop: Callable[[str, str, str], None],
        fleet: int,
    ) -> None:
        self.asset, self.bundle, self.settings = asset, bundle, settings
        # The messages in flight, which a broker may deliver again, are shared among the fleet.
        memory = min(REMEMBERED, max(4096, 64 * REMEMBERED // fleet))
        self.aligner = Aligner(bundle, settings, self._pass_on, self._count, memory)
        self.numbers = {sensor: number for number, sensor in enumerate(self.aligner.sensors)}
        self.messages = 0
        self.cost = 0  # as the floodgate counts it, since its last review
        self.paced_until = 0  # the count of messages up to which the floodgate lets it be
        self.memory: dict[str, bytes] = {}  # its source's
        self.heard = -math.inf  # when a sample last came
        self.unmarked = False  # it has taken entries since its last bookmark
        self.resting = False  # it has timed out, and so has no window open
        self.behind: Bookmark | None = None  # until which the journal only refills the aligner
        self._emit, self._drop = emit, drop
        self._still = (math.nan, 0.0, 0.0)  # the asset's clock, and both times since it stood there
        self._silent = False
        self._trail = deque([(0, self.aligner.reach)])  # journal positions, with the reach at each

    def take(self, entry: Entry) -> None:
        _, name, t, hz, data = entry
        self.unmarked = True
        if (sensor := self.numbers.get(name)) is not None:
            self.aligner.add(sensor, t, hz, data)
        elif name == MARK:
            self.aligner.mark(t)
        elif name == COMMAND:
            self._pass_on(decode_request(data, Command))
        elif name == LOST:
            self.aligner.interrupt()
        elif name.startswith(MEMORY):
            self.memory = self.memory | {name: data}

    def has_taken(self, entry: Entry) -> bool:
        _, name, t, _, data = entry
        sensor = self.numbers.get(name)
        return sensor is not None and self.aligner.knows(sensor, t, data)

    def bookmark(self, position: int) -> Bookmark:
        return Bookmark(position, self.aligner.place, self.memory)

    def catch_up(self) -> None:
        """The bookmark has been reached: from here on, all is new."""
        if self.behind:
            self.aligner.restore(self.behind.place)
            self.memory = self.behind.memory
            self.behind = None

    def tick(self, now: float, listened: float) -> None:
        """`listened` runs only while the broker answers, since it may be holding the samples."""
        clock, since, listened_since = self._still
        if clock != self.aligner.clock:
            self._still = (self.aligner.clock, now, listened)
            self.resting = self._silent = False
            return
        allowance = self.aligner.longest_block
        if listened - listened_since > self.settings.timeout + allowance and not self.resting:
            self.resting = self.unmarked = True
            self.aligner.give_up()
        if now - since > self.settings.data_timeout + allowance and not self._silent:
            self._silent = True
            self._pass_on(Silence())

    def oldest_needed(self, position: int) -> int:
        """From where a restart would have to read the journal. Call it after each tick."""
        trail, reach = self._trail, self.aligner.reach
        if self.resting:
            trail.clear()
        if not trail or trail[-1][1] != reach:
            trail.append((position, reach))
        while len(trail) > 1 and trail[1][1] <= self.aligner.needs:
            trail.popleft()
        return trail[0][0]

    def _pass_on(self, item: Item) -> None:
        if not self.behind:
            self._emit(self.asset, item)

    def _count(self, sensor: str, reason: str) -> None:
        if not self.behind:
            self._drop(self.asset, sensor, reason)
