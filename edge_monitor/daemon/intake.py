"""Takes messages into their assets' feeds and the journal, and collects the work that comes out."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.daemon import load_shedder
from edge_monitor.daemon.drops import Drops
from edge_monitor.daemon.feed import COMMAND, Feed
from edge_monitor.daemon.work import Item, Rebirth, Work
from edge_monitor.mqtt.link import Incoming
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.requests import decode_request
from edge_monitor.payloads.router import Router
from edge_monitor.payloads.source import Entry, Source
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Command, Ping, Pong
from edge_monitor.store.sample_log import Bookmark

REBIRTH_PAUSES = (30, 600)  # seconds; doubling while a node keeps needing to be asked
MAX_AT_ONCE = 64  # items of work, after which a long read is interrupted to hand them over

Assets = Mapping[str, tuple[Bundle, Asset]]


class Intake:
    def __init__(
        self, keep: Callable[[int, list[Entry]], None] = lambda *_: None, epoch: float = 0.0
    ) -> None:
        """`keep` is given each entry, with its position, before any work that follows from it.

        `epoch` turns the steady clock into the time of day, for samples that bring none.
        """
        self.drops, self.gate = Drops(), load_shedder.LoadShedder()
        self.feeds: dict[str, Feed] = {}
        self._keep, self.position = keep, 0
        self._work: Work = []
        self._due: set[str] = set()  # for a bookmark
        self._router: Router[tuple[Feed, Source | None]] = Router()
        self._sources: dict[str, list[Source]] = {}
        self._asked: dict[str, tuple[float, float]] = {}  # for a rebirth: when, and the pause
        self._now = 0.0
        self._epoch = epoch

    @property
    def filters(self) -> list[str]:
        return self._router.filters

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
                place = feed.bookmark(self.position) if feed else None
                rebuilt[asset] = feed = Feed(
                    asset, bundle, settings, self._queue, self._drop, len(assets)
                )
                feed.behind = place or bookmarks.get(asset)
            feeds[asset] = feed
        self.feeds = feeds
        self._route(rebuilt)
        self.position = max([self.position, *(b.position for b in bookmarks.values())])
        for first, entries in journal if rebuilt else ():
            for position, entry in enumerate(entries, first):
                if feed := rebuilt.get(entry[0]):
                    if feed.behind and position >= feed.behind.position:
                        feed.catch_up()
                    feed.take(entry)
            self.position = max(self.position, first + len(entries))
            yield self._collect(first + len(entries))
        for asset, feed in rebuilt.items():
            feed.catch_up()
            self._sources[asset][0].recall(feed.memory)

    def receive(self, batch: Sequence[Incoming], now: float) -> Iterator[Work]:
        entries: list[Entry] = []
        closed, router = self.gate.closed, self._router
        self._now, arrival = now, now + self._epoch
        for message in batch:
            topic, payload = message.topic, message.payload
            for feed, source in router[topic]:
                feed.messages += 1
                feed.cost += 1 + len(payload) // load_shedder.BYTES_PER_MESSAGE
                try:
                    if not source:
                        read = self._read_request(feed, message)
                    elif feed.asset in closed:
                        self.drops.add(topic, "flood")
                        source.note_loss()
                        continue
                    elif read := source.read(topic, payload, arrival):
                        feed.heard = now
                    for entry in read:
                        if message.duplicate and feed.has_taken(entry):
                            self.drops.add(topic, "duplicate")
                        else:
                            feed.take(entry)
                            entries.append(entry)
                except Malformed as error:
                    self.drops.add(topic, "malformed", str(error))
                except Exception as error:
                    # A crash would only bring this message back, and leave every asset unwatched.
                    self.drops.add(topic, "bug", repr(error))
            if len(self._work) >= MAX_AT_ONCE:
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
        self.gate.review(now, self.feeds)
        needed = min(feed.oldest_needed(self.position) for feed in self.feeds.values())
        return self._collect(self.position), needed

    def _route(self, rebuilt: Container[str]) -> None:
        self._router, before, self._sources = Router(), self._sources, {}
        for asset, feed in self.feeds.items():
            self._sources[asset] = self._open(feed) if asset in rebuilt else before[asset]
            for source in self._sources[asset]:
                self._router.add(source.filters, (feed, source))
            self._router.add([topics.ping(asset), topics.command(asset)], (feed, None))

    def _open(self, feed: Feed) -> list[Source]:
        asset, machine = feed.asset, feed.bundle.manifest.machine
        every = [feed.settings]
        if not feed.settings.is_plain:
            every.append(Asset(topics=[topics.replayed(asset, "+")]))
        want_birth = partial(self._want_birth, asset)
        return [Source(asset, machine, settings, self.drops.add, want_birth) for settings in every]

    def _read_request(self, feed: Feed, message: Incoming) -> list[Entry]:
        if message.topic == topics.ping(feed.asset):
            receiving = self._now - feed.heard < feed.aligner.longest_block + 0.5
            request = decode_request(message.payload, Ping).request
            self._work.append((feed.asset, Pong(request, receiving)))
            self.gate.pinged(feed, self._now)
        elif message.retain:
            self.drops.add(message.topic, "retained")
        else:
            decode_request(message.payload, Command)
            return [(feed.asset, COMMAND, 0.0, 0.0, message.payload)]
        return []

    def _want_birth(self, asset: str, topic: str) -> None:
        """Sparingly, since a birth goes to every consumer in the plant."""
        shortest, longest = REBIRTH_PAUSES
        asked, pause = self._asked.get(topic, (-math.inf, 0.0))
        if self._now >= asked + pause:
            again = self._now < asked + 2 * pause
            self._asked[topic] = (self._now, min(2 * pause, longest) if again else shortest)
            self._work.append((asset, Rebirth(topic)))

    def _queue(self, asset: str, item: Item) -> None:
        self._work.append((asset, item))
        self._due.add(asset)
        self.feeds[asset].cost += load_shedder.WINDOW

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
            work.append((asset, self.feeds[asset].bookmark(position)))
        self._due.clear()
        return work
