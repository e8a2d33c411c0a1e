"""Takes messages into their assets' feeds and the sample log, and returns the work that follows.

How it works. A message is routed by its topic to each source that reads it. The source decodes it
into entries, and the asset's feed turns those into items of work. Before any work is handed over,
its entries go to the sample log, and it is closed by a bookmark for each asset that it concerns.

What always holds:
- An asset's items are in the order of its entries, and a bookmark follows the items it covers.
- A message that cannot be handled is counted and left out. It never stops the others.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.daemon.arrival import Moment
from edge_monitor.daemon.drops import Drops
from edge_monitor.daemon.feed import Feed
from edge_monitor.daemon.load_shedder import WINDOW_COST, LoadShedder
from edge_monitor.daemon.work import Item, Rebirth, Work
from edge_monitor.mqtt.link import Incoming
from edge_monitor.payloads.entries import CommandGiven, Concluded, Entry
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.requests import decode_request
from edge_monitor.payloads.router import Router
from edge_monitor.payloads.source import Source
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Ping, Pong
from edge_monitor.store.sample_log import Bookmark

# The seconds between two requests for a birth double while a node keeps needing to be asked.
SHORTEST_REBIRTH_PAUSE = 30
LONGEST_REBIRTH_PAUSE = 600
MAX_AT_ONCE = 64  # With this many items of work, a long read is interrupted to hand them over.

Assets = Mapping[str, tuple[Bundle, Asset]]


class Asked(NamedTuple):
    """When a Sparkplug node was last asked for its births, and how long to leave it alone."""

    at: float = -math.inf
    pause: float = 0.0


class Intake:
    def __init__(
        self,
        shedder: LoadShedder,
        keep: Callable[[int, list[Entry]], None] = lambda *_: None,
        epoch: float = 0.0,
    ) -> None:
        """`keep` appends entries to the sample log, and is given the position of the first.

        Adding `epoch` to the steady clock gives the time of day.
        """
        self.drops = Drops()
        self._shedder = shedder
        self.feeds: dict[str, Feed] = {}
        self.position = 0  # The next entry of the sample log gets this number.
        self._keep = keep
        self._epoch = epoch
        self._steady = 0.0
        # A ping or a command is routed to its feed with no source.
        self._router: Router[tuple[Feed, Source | None]] = Router()
        self._sources: dict[str, list[Source]] = {}
        self._asked: dict[str, Asked] = {}  # The keys are the topics to ask on.
        # These three are gathered until the next hand-over.
        self._entries: list[Entry] = []
        self._work: Work = []
        self._to_bookmark: set[str] = set()

    @property
    def filters(self) -> list[str]:
        return self._router.filters

    def message_counts(self) -> dict[str, int]:
        return {asset: feed.traffic.messages for asset, feed in self.feeds.items()}

    def watch(
        self,
        assets: Assets,
        bookmarks: Mapping[str, Bookmark],
        records: Iterable[tuple[int, list[Entry]]],
    ) -> Iterator[Work]:
        """Go on with these assets. A new or changed one is rebuilt from the sample log's records.

        A changed one carries on from where it is, and a new one from its bookmark.
        """
        rebuilt = {}
        for asset, (bundle, settings) in assets.items():
            old = self.feeds.get(asset)
            if not old or old.bundle is not bundle or old.settings != settings:
                bookmark = old.bookmark(self.position) if old else bookmarks.get(asset)
                rebuilt[asset] = Feed(asset, bundle, settings, self.drops, len(assets), bookmark)
        self.feeds = {asset: rebuilt.get(asset) or self.feeds[asset] for asset in assets}
        self._shedder.watch({asset: feed.traffic for asset, feed in self.feeds.items()})
        self._route(rebuilt)

        for bookmark in bookmarks.values():
            self.position = max(self.position, bookmark.position)
        if rebuilt:
            yield from self._read_back(rebuilt, records)
        for asset, feed in rebuilt.items():
            feed.catch_up()
            configured, *_ = self._sources[asset]
            configured.recall(feed.source_memory)

    def receive(self, batch: Sequence[Incoming], steady: float) -> Iterator[Work]:
        self._steady = steady
        arrival = steady + self._epoch
        router = self._router
        refused = self._shedder.refused
        entries = self._entries
        for message in batch:
            topic = message.topic
            payload = message.payload
            for feed, source in router[topic]:
                traffic = feed.traffic
                traffic.messages += 1
                traffic.payload_bytes += len(payload)
                try:
                    if source is None:
                        self._read_request(feed, message)
                    elif feed.asset in refused:
                        self.drops.add(topic, "flood")
                        source.note_loss()
                    else:
                        for entry in source.read(topic, payload, arrival):
                            traffic.heard = steady
                            if message.duplicate and feed.has_taken(entry):
                                self.drops.add(topic, "duplicate")
                                continue
                            # This is `_take`, written out to spare each message a call.
                            if items := feed.take(entry):
                                self._queue(feed, items)
                            entries.append(entry)
                except Malformed as error:
                    self.drops.add(topic, "malformed", str(error))
                except Exception as error:
                    # A crash would only bring this message back, and leave every asset unwatched.
                    self.drops.add(topic, "bug", repr(error))
            if len(self._work) >= MAX_AT_ONCE:
                yield self._hand_over()
        yield self._hand_over()

    def tick(self, steady: float, listened: float) -> tuple[Work, int]:
        """Return the work that the passing of time brings, and a position in the sample log.

        Once the work is done, the entries before that position can go. `listened` is a clock that
        runs only while the broker answers.
        """
        moment = Moment(steady, listened, steady + self._epoch)
        self.drops.tick(steady)
        self._shedder.review(steady)
        for feed in self.feeds.values():
            if conclusion := feed.observe(moment):
                self._take(feed, conclusion)
            self._queue(feed, feed.tick(moment))
            if feed.wants_bookmark:
                self._to_bookmark.add(feed.asset)
        work = self._hand_over()
        return work, min(feed.oldest_needed(self.position) for feed in self.feeds.values())

    def _route(self, rebuilt: Mapping[str, Feed]) -> None:
        self._sources = {
            asset: self._open_sources(feed) if asset in rebuilt else self._sources[asset]
            for asset, feed in self.feeds.items()
        }
        self._router = Router()
        for asset, feed in self.feeds.items():
            for source in self._sources[asset]:
                self._router.add(source.filters, (feed, source))
            self._router.add([topics.ping(asset), topics.command(asset)], (feed, None))

    def _open_sources(self, feed: Feed) -> list[Source]:
        """The configured source and, unless that can read a replay too, one for replays."""
        every = [feed.settings]
        if not feed.settings.is_plain:
            every.append(Asset(topics=[topics.replayed(feed.asset, "+")]))
        machine = feed.bundle.manifest.machine
        want_birth = partial(self._want_birth, feed.asset)
        return [Source(feed.asset, machine, each, self.drops.add, want_birth) for each in every]

    def _read_back(
        self, feeds: Mapping[str, Feed], records: Iterable[tuple[int, list[Entry]]]
    ) -> Iterator[Work]:
        for first, entries in records:
            for position, entry in enumerate(entries, first):
                feed = feeds.get(entry.asset)
                if feed and (items := feed.take_again(position, entry)):
                    self._queue(feed, items)
            end = first + len(entries)
            self.position = max(self.position, end)
            yield self._take_work(end)

    def _read_request(self, feed: Feed, message: Incoming) -> None:
        if message.topic == topics.ping(feed.asset):
            ping = decode_request(message.payload, Ping)
            receiving = feed.is_receiving(self._steady)
            if ping.replay and not receiving and not message.retain:
                self._take(feed, Concluded(feed.asset, "replay_begins"))
            self._work.append((feed.asset, Pong(ping.request, receiving)))
            self._shedder.pinged(feed.asset, self._steady)
        elif message.retain:
            self.drops.add(message.topic, "retained")
        else:
            self._take(feed, CommandGiven(feed.asset, message.payload))

    def _want_birth(self, asset: str, topic: str) -> None:
        """Ask sparingly, since a birth goes to every consumer in the plant."""
        asked = self._asked.get(topic, Asked())
        if self._steady < asked.at + asked.pause:
            return
        pause: float = SHORTEST_REBIRTH_PAUSE
        if self._steady < asked.at + 2 * asked.pause:
            pause = min(2 * asked.pause, LONGEST_REBIRTH_PAUSE)
        self._asked[topic] = Asked(self._steady, pause)
        self._work.append((asset, Rebirth(topic)))

    def _take(self, feed: Feed, entry: Entry) -> None:
        # An entry that raises must not be logged, or it would raise again at every start.
        self._queue(feed, feed.take(entry))
        self._entries.append(entry)

    def _queue(self, feed: Feed, items: Sequence[Item]) -> None:
        for item in items:
            self._work.append((feed.asset, item))
            self._to_bookmark.add(feed.asset)
            feed.traffic.other_cost += WINDOW_COST

    def _hand_over(self) -> Work:
        if self._entries:
            self._keep(self.position, self._entries)
            self.position += len(self._entries)
            self._entries.clear()
        return self._take_work(self.position)

    def _take_work(self, position: int) -> Work:
        work = self._work
        work += [(asset, self.feeds[asset].bookmark(position)) for asset in self._to_bookmark]
        self._work = []
        self._to_bookmark.clear()
        return work
