"""Takes messages into their assets' feeds and the journal, and collects the work that comes out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from edge_monitor import topics
from edge_monitor.bundle import Bundle
from edge_monitor.config import Asset
from edge_monitor.daemon import flood
from edge_monitor.daemon.drops import Drops
from edge_monitor.daemon.feed import COMMAND, Feed
from edge_monitor.daemon.work import Item, Work
from edge_monitor.errors import suggest
from edge_monitor.machine import MARK
from edge_monitor.messages import Pong
from edge_monitor.mqtt.link import Incoming
from edge_monitor.payloads import (
    Malformed,
    decode_command,
    decode_mark,
    decode_ping,
    decode_samples,
)
from edge_monitor.store.journal import Bookmark, Entry

MOST_AT_ONCE = 64  # items of work, after which a long read is interrupted to hand them over

Assets = Mapping[str, tuple[Bundle, Asset]]


class Intake:
    def __init__(self, keep: Callable[[int, list[Entry]], None] = lambda *_: None) -> None:
        """`keep` is given each entry, with its position, before any work that follows from it."""
        self.drops, self.gate = Drops(), flood.Floodgate()
        self.feeds: dict[str, Feed] = {}
        self._keep, self.position = keep, 0
        self._work: Work = []
        self._due: set[str] = set()  # for a bookmark

    @property
    def filters(self) -> list[str]:
        kinds = (lambda asset: topics.sensor(asset, "+"), topics.ping, topics.command)
        return [topic(asset) for asset in self.feeds for topic in kinds]

    def watch(
        self,
        assets: Assets,
        bookmarks: Mapping[str, Bookmark],
        journal: Iterable[tuple[int, list[Entry]]],
    ) -> Iterator[Work]:
        """Go on with these assets. A new or changed one is rebuilt from the journal.

        A changed one carries on from where it is, and a new one from its bookmark.
        """
        feeds, rebuilt = {}, {}
        for asset, (bundle, settings) in assets.items():
            feed = self.feeds.get(asset)
            if not feed or feed.bundle is not bundle or feed.settings != settings:
                place = Bookmark(self.position, feed.aligner.place) if feed else None
                rebuilt[asset] = feed = Feed(asset, bundle, settings, self._queue, self._drop)
                feed.behind = place or bookmarks.get(asset)
            feeds[asset] = feed
        self.feeds = feeds
        self.position = max([self.position, *(b.position for b in bookmarks.values())])
        for first, entries in journal if rebuilt else ():
            for position, entry in enumerate(entries, first):
                if feed := rebuilt.get(entry[0]):
                    if feed.behind and position >= feed.behind.position:
                        feed.catch_up()
                    self._take(feed, entry)
            self.position = max(self.position, first + len(entries))
            yield self._collect(first + len(entries))
        for feed in rebuilt.values():
            feed.catch_up()

    def receive(self, batch: Sequence[Incoming], now: float) -> Iterator[Work]:
        entries: list[Entry] = []
        spent, closed = self.gate.spent, self.gate.closed
        for message in batch:
            topic = message.topic
            feed = self.feeds.get(topics.asset_of(topic)) if "/" in topic else None
            if not feed:
                continue  # queued under a subscription that has since been given up
            spent[feed.asset] += 1 + len(message.payload) // flood.BYTES_PER_MESSAGE
            try:
                if feed.asset in closed and topic != topics.command(feed.asset):
                    self.drops.add(topic, "flood")
                elif entry := self._decode(feed, message, now):
                    if message.duplicate and feed.has_taken(entry):
                        self.drops.add(topic, "duplicate")
                    elif self._take(feed, entry):
                        entries.append(entry)
            except Malformed as error:
                self.drops.add(topic, "malformed", str(error))
            if len(self._work) >= MOST_AT_ONCE:
                yield self._hand_over(entries)
                entries = []
        yield self._hand_over(entries)

    def tick(self, now: float, listened: float) -> tuple[Work, int]:
        """Also gives the position before which the journal can go, once that work is done."""
        self.drops.tick(now)
        for asset, feed in self.feeds.items():
            feed.tick(now, listened)
            if feed.resting and feed.unmarked:
                self._due.add(asset)
        working = {a for a, feed in self.feeds.items() if now - feed.heard < 120}
        self.gate.tick(now, working)
        needed = min(feed.oldest_needed(self.position) for feed in self.feeds.values())
        return self._collect(self.position), needed

    def _decode(self, feed: Feed, message: Incoming, now: float) -> Entry | None:
        asset, topic, payload = feed.asset, message.topic, message.payload
        leaf = topic.rpartition("/")[2]
        if topic == topics.command(asset):
            if message.retain:
                self.drops.add(topic, "retained")
                return None
            decode_command(payload)
            return asset, COMMAND, 0.0, 0.0, payload
        if topic == topics.ping(asset):
            receiving = now - feed.heard < feed.aligner.longest_block + 0.5
            self._work.append((asset, Pong(decode_ping(payload), receiving)))
            self.gate.paced.add(asset)
        elif leaf in feed.numbers:
            t, hz, block = decode_samples(payload, feed.bundle.manifest.machine.sensors[leaf].hz)
            feed.heard = now
            return asset, leaf, t, hz, block.tobytes()
        elif leaf == MARK:
            return asset, MARK, decode_mark(payload), 0.0, b""
        elif (topic, "unknown sensor") in self.drops.counts:
            self.drops.counts[topic, "unknown sensor"] += 1  # said once: it may be meant for others
        else:
            cause = f"the model has no such sensor; {suggest(leaf[:50], feed.numbers)}"
            self.drops.add(topic, "unknown sensor", cause)
        return None

    def _take(self, feed: Feed, entry: Entry) -> bool:
        try:
            feed.take(entry)
        except Exception as error:
            # A crash would only bring the same message back, and leave every asset unwatched.
            self.drops.add(topics.sensor(feed.asset, entry[1]), "bug", repr(error))
            return False
        return True

    def _queue(self, asset: str, item: Item) -> None:
        self._work.append((asset, item))
        self._due.add(asset)
        self.gate.spent[asset] += flood.WINDOW

    def _drop(self, asset: str, sensor: str, reason: str) -> None:
        self.drops.add(topics.sensor(asset, sensor), reason)

    def _hand_over(self, entries: list[Entry]) -> Work:
        if entries:
            self._keep(self.position, entries)
            self.position += len(entries)
        return self._collect(self.position)

    def _collect(self, position: int) -> Work:
        work, self._work = self._work, []
        for asset in self._due:
            self.feeds[asset].unmarked = False
            work.append((asset, Bookmark(position, self.feeds[asset].aligner.place)))
        self._due.clear()
        return work
