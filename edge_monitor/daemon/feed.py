"""One asset's side of intake: from its entries to the items that the diagnostician works on.

How it works. `take` applies an entry and returns the items that follow from it. `tick` does the
same for the passing of time. A bookmark is the feed's state at a position of the sample log. After
a restart, a new feed takes the entries before the bookmark again only to refill its open windows,
and returns nothing for them. It then takes on the bookmark's state, and all that follows is new.

What always holds: the same entries give the same items, so a restart changes no result. A tick
closes windows with no entry, but those are covered by the bookmark that follows them.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import structlog

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.daemon.arrival import Arrival, Moment
from edge_monitor.daemon.drops import Drops
from edge_monitor.daemon.load_shedder import Traffic
from edge_monitor.daemon.work import Item, Silence
from edge_monitor.payloads.entries import (
    CommandGiven,
    Concluded,
    Conclusion,
    Entry,
    History,
    Loss,
    Mark,
    Memory,
    Samples,
)
from edge_monitor.payloads.requests import decode_request
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Command
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.aligner import REMEMBERED, Aligner, TimeByTimeline

log = structlog.get_logger()

# The messages in flight, which a broker may deliver again, are shared among the fleet. So beyond
# this many assets each remembers fewer, down to a floor.
FULLY_REMEMBERED_ASSETS = 64
FEWEST_REMEMBERED = 4096
RECEIVING_SECONDS = 0.5  # A source counts as running for this long after its next block is due.


class Checkpoint(NamedTuple):
    position: int  # The sample log had got to here,
    times: TimeByTimeline  # and the aligner's samples to here.


class WaitingMark(NamedTuple):
    t: float
    since: float  # This is in the time that `Moment.listened` counts.


class Feed:
    def __init__(
        self,
        asset: str,
        bundle: Bundle,
        settings: Asset,
        drops: Drops,
        fleet_size: int,
        bookmark: Bookmark | None,
    ) -> None:
        self.asset = asset
        self.bundle = bundle
        self.settings = settings
        self.traffic = Traffic()
        shared = FULLY_REMEMBERED_ASSETS * REMEMBERED // fleet_size
        remembered = min(REMEMBERED, max(FEWEST_REMEMBERED, shared))
        self.aligner = Aligner(bundle, settings, self._count_drop, remembered)
        # The asset's source gets this back after a restart: Sparkplug's aliases and the last mark.
        self.source_memory: dict[str, bytes] = {}
        self._drops = drops
        self._numbers = {sensor: number for number, sensor in enumerate(self.aligner.sensors)}
        self._resumes_at = bookmark  # It is None once the feed has caught up with it.
        self._arrival = Arrival(settings)
        self._changed = False  # The next bookmark would differ from the last.
        self._timed_out = False  # The live clock stands still, and no live window is open.
        self._silent_since = math.inf  # The first tick sets it.
        self._silence_reported = False
        self._newest_mark = -math.inf
        self._waiting_mark: WaitingMark | None = None
        self._checkpoints = deque([Checkpoint(0, self.aligner.newest_times)])

    @property
    def wants_bookmark(self) -> bool:
        """An asset that sends nothing is bookmarked, so that it holds on to no sample log."""
        return self._changed and self._is_quiet

    def is_receiving(self, now: float) -> bool:
        return now - self.traffic.heard < self.aligner.longest_block + RECEIVING_SECONDS

    def has_taken(self, entry: Entry) -> bool:
        if not isinstance(entry, Samples) or entry.sensor not in self._numbers:
            return False
        return self.aligner.knows(self._numbers[entry.sensor], entry.t, entry.block)

    def take(self, entry: Entry) -> Sequence[Item]:
        self._changed = True
        aligner = self.aligner
        if isinstance(entry, Samples):
            sensor = self._numbers.get(entry.sensor)  # The log may be from another model's time.
            if sensor is not None:
                aligner.add(sensor, entry.t, entry.hz, entry.block)
        elif isinstance(entry, Mark):
            self._newest_mark = entry.t
            aligner.mark(entry.t)
        elif isinstance(entry, CommandGiven):
            return [decode_request(entry.payload, Command)]
        elif isinstance(entry, Loss):
            aligner.interrupt()
        elif isinstance(entry, History):
            aligner.expect_history(entry.until, entry.sent)
        elif isinstance(entry, Memory):
            # It is copied, since a bookmark has the old one.
            self.source_memory = self.source_memory | {entry.name: entry.content}
        else:
            self._act_on(entry.conclusion)
        return aligner.take_windows() if aligner.windows else ()

    def take_again(self, position: int, entry: Entry) -> Sequence[Item]:
        """Take an entry that is read back from the sample log."""
        if self._resumes_at and position >= self._resumes_at.position:
            self.catch_up()
        items = self.take(entry)
        return () if self._resumes_at else items

    def catch_up(self) -> None:
        """The bookmark has been reached, or the log has ended before it."""
        if self._resumes_at:
            self.aligner.restore(self._resumes_at.aligner)
            self.source_memory = self._resumes_at.memory
            self._resumes_at = None

    def bookmark(self, position: int) -> Bookmark:
        self._changed = False
        return Bookmark(position, self.aligner.save(), self.source_memory)

    def observe(self, now: Moment) -> Concluded | None:
        """Read the asset's clocks. A conclusion is to be logged and taken like any other entry."""
        earlier = self.aligner.earlier
        if self._arrival.has_live_moved(self.aligner.clock, earlier, now):
            self._timed_out = False
            self._waiting_mark = None
            # History moves no alert, so an asset that gets nothing else is not being watched.
            if not self.aligner.is_in_history or self._silent_since == math.inf:
                self._silent_since = now.steady
                self._silence_reported = False
        if not earlier:
            return None
        conclusion = self._arrival.conclude(earlier, now, self.aligner.longest_block)
        if conclusion == "clock_reset":
            log.warning("the asset's clock has gone back; following it", asset=self.asset)
        return Concluded(self.asset, conclusion) if conclusion else None

    def tick(self, now: Moment) -> list[Item]:
        """Return the items that the passing of time brings. Call it after `observe`."""
        if self.aligner.clock != self._arrival.live.reading:
            return []  # A reset has just been followed.
        allowance = self.aligner.longest_block
        if not self._timed_out and self._arrival.has_timed_out(now, allowance):
            self._timed_out = True
            self._changed = True
            self.aligner.give_up()
        if self._timed_out:
            self._close_empty_cycles(now, allowance)
        items: list[Item] = [*self.aligner.take_windows()]
        is_silent = now.steady > self._silent_since + self.settings.data_timeout + allowance
        if is_silent and not self._silence_reported:
            self._silence_reported = True
            items.append(Silence())
        return items

    def oldest_needed(self, position: int) -> int:
        """From where a restart would have to read the sample log. Call it after each tick."""
        checkpoints = self._checkpoints
        times = self.aligner.newest_times
        if self._is_quiet:
            checkpoints.clear()
        if not checkpoints or checkpoints[-1].times != times:
            checkpoints.append(Checkpoint(position, times))
        while len(checkpoints) > 1 and not self.aligner.needs_samples_before(checkpoints[1].times):
            checkpoints.popleft()
        return checkpoints[0].position

    @property
    def _is_quiet(self) -> bool:
        return self._timed_out and not self.aligner.earlier

    def _act_on(self, conclusion: Conclusion) -> None:
        match conclusion:
            case "replay_begins":
                self.aligner.expect_replay()
            case "clock_reset":
                self.aligner.follow_earlier()
            case "backlog_paused":
                self.aligner.release_backlog()
            case "backlog_ended":
                self.aligner.end_backlog()

    def _close_empty_cycles(self, now: Moment, allowance: float) -> None:
        """Marks may go on without samples. The samples get `timeout` to follow each of them."""
        waiting = self._waiting_mark
        if waiting is None:
            self._waiting_mark = WaitingMark(self._newest_mark, now.listened)
        elif now.listened - waiting.since > self.settings.timeout + allowance:
            self.aligner.close_empty_cycles(waiting.t)
            self._waiting_mark = None

    def _count_drop(self, sensor: int, reason: str) -> None:
        if not self._resumes_at:  # Before the bookmark, it was counted when it first came.
            self._drops.add(topics.sensor(self.asset, self.aligner.sensors[sensor]), reason)
