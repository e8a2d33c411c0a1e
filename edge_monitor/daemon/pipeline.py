"""The way from a received message to the messages that follow from it.

    message → intake → work → diagnostician → store → outbound messages
                └→ sample log      └→ recorder

The pipeline has no broker, thread or clock. The daemon drives it (see `runner.py`), and so do the
tests and the studies. It has two sides, each for one thread at a time. The intake side is quick,
and gives work. The diagnosis side blocks, takes that work, and gives the messages to send, which
it has committed by then.

After a crash the store gives each asset's bookmark, and intake reads the sample log again from
there. That makes the same work as before, and so the same messages under the same ids.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from edge_monitor.base.now import Now
from edge_monitor.config.settings import Config
from edge_monitor.daemon import removed_assets
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.load_shedder import BYTES_PER_MESSAGE, LoadShedder
from edge_monitor.daemon.work import Work
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Incoming
from edge_monitor.mqtt.other_daemons import Claims
from edge_monitor.protocol.messages import Reply
from edge_monitor.protocol.topics import NOT_STORED, MessageKind, OutboundMessage
from edge_monitor.store.recorder import Recorded, Recorder
from edge_monitor.store.sample_log import Bookmark, SampleLog
from edge_monitor.store.state import Store
from edge_monitor.views.web.daemon_view import Counts

Models = Mapping[str, Model]  # The keys are assets.

SIZE_SAMPLE_STEP = 16  # The size of a read is estimated from every so many messages.
HURRY_SECONDS = 1  # Reads are hurried for this long after a ping.


class Pipeline:
    def __init__(self, config: Config, epoch: float = 0.0) -> None:
        """Open the state. `epoch` turns the steady clock into the time of day.

        Then call `watch`, `bookmarks` and `open_feeds`, in that order.
        """
        self._epoch = epoch
        self._store = Store(config)
        self._sample_log = SampleLog(Path(config.runtime_dir), config.share_of_disk("sample_log"))
        if not self._store.resumes:
            self._sample_log.clear()
        self._shedder = LoadShedder()
        self._intake = Intake(self._shedder, self._sample_log.append, epoch)
        self._recorder = Recorder(Path(config.state_dir), config.share_of_disk("recordings"))
        self._diagnostician = Diagnostician(self._store, self._recorder)
        self._watched: set[str] = set()

    # Either side may read these.

    @property
    def problems(self) -> list[str]:
        files = (self._sample_log.unwritable, self._sample_log.overfull, self._recorder.unwritable)
        return self._store.problems + sorted({each.text for each in files if each.text})

    def latest_window(self, asset: str) -> Recorded | None:
        return self._recorder.latest(asset)

    # The intake side

    @property
    def filters(self) -> list[str]:
        """The topics that the assets need."""
        return self._intake.filters

    @property
    def flooding(self) -> list[str]:
        """The assets whose messages are being refused."""
        return sorted(self._shedder.refused)

    def counts(self) -> Counts:
        messages = self._intake.message_counts()
        return Counts(messages, dict(self._intake.drops.counts), dict(self._diagnostician.windows))

    def drops_by_reason(self) -> dict[str, int]:
        return self._intake.drops.totals()

    def open_feeds(
        self, config: Config, models: Models, bookmarks: Mapping[str, Bookmark]
    ) -> Iterator[Work]:
        """Take in these assets from now on. The work is what the sample log still holds."""
        assets = {name: (models[name].bundle, each) for name, each in config.assets.items()}
        return self._intake.watch(assets, bookmarks, self._sample_log.read())

    def discard_feeds(self) -> None:
        """Forget all that intake holds, so that `open_feeds` recovers it as after a crash."""
        self._shedder = LoadShedder()
        self._intake = Intake(self._shedder, self._sample_log.append, self._epoch)

    def note_connected(self, steady: float) -> None:
        self._shedder.connected(steady)

    def is_hurried(self, steady: float) -> bool:
        """Whether a sender paces itself by pings, and so waits for each read."""
        return steady - self._shedder.last_ping < HURRY_SECONDS

    def receive(self, batch: Sequence[Incoming], steady: float) -> Iterator[Work]:
        return self._intake.receive(batch, steady)

    def begin_read(self, batch: Sequence[Incoming], steady: float) -> None:
        """With `review_load` and `end_read`, this tells whether the daemon is falling behind."""
        sampled = sum(len(message.payload) for message in batch[::SIZE_SAMPLE_STEP])
        size = sampled * min(SIZE_SAMPLE_STEP, len(batch))
        self._shedder.reading(len(batch) + size // BYTES_PER_MESSAGE, steady)

    def review_load(self, steady: float) -> None:
        self._shedder.review(steady)

    def end_read(self, steady: float) -> None:
        self._shedder.done_reading(steady)

    def tick_intake(self, steady: float, listened: float) -> tuple[Work, int]:
        """Return the work that the passing of time brings, and a position for `release_samples`.

        Call that only once the work is done.
        """
        return self._intake.tick(steady, listened)

    def release_samples(self, position: int) -> None:
        self._sample_log.release(position)

    # The diagnosis side

    def watch(self, config: Config, models: Models, now: Now) -> list[OutboundMessage]:
        """Judge these assets from now on, each from its stored state."""
        messages = self._diagnostician.watch(models, config.assets, now)
        self._watched = set(models)
        return messages

    def bookmarks(self, models: Models) -> dict[str, Bookmark]:
        """Say where each asset's feed begins. The intake side must pause meanwhile.

        A new asset of a running daemon starts at the log's end. At a start, each goes on from its
        stored bookmark, or from the end if that is unreadable.
        """
        if self._intake.feeds:
            return {asset: self._store.bookmark(asset, self._intake.position) for asset in models}
        bookmarks = {asset: self._store.bookmark(asset) for asset in models}
        for asset in self._store.lost_bookmarks:
            if asset in models and not self._store.progress(asset):
                # From the start of the log, windows that are dealt with would be judged again.
                ends = (first + len(entries) for first, entries in self._sample_log.read())
                bookmarks[asset] = self._store.bookmark(asset, max(ends, default=0))
        return bookmarks

    def process(self, work: Work, now: Now) -> list[OutboundMessage]:
        return self._diagnostician.process(work, now)

    def tick(self, sent: list[OutboundMessage], now: Now) -> list[OutboundMessage]:
        """`sent` are the messages that their destinations have taken since the last tick."""
        return self._diagnostician.tick(sent, now)

    def adopt(self, retained: Mapping[str, bytes], now: Now) -> list[OutboundMessage]:
        """Carry on from those of the broker's alerts that are ahead, and return them."""
        adopted = self._diagnostician.adopt(retained, now)
        return [
            OutboundMessage(NOT_STORED, each, retained[each], MessageKind.ALERT) for each in adopted
        ]

    def removed_assets(self) -> list[str]:
        """Give the assets that are no longer watched, but still have an alert or a shelf."""
        alerts = removed_assets.open_alerts(self._store, self._watched)
        return sorted({alert.asset for alert in alerts})

    def settle_removed(self, asked: list[str], claims: Claims, now: Now) -> list[OutboundMessage]:
        alerts = removed_assets.open_alerts(self._store, self._watched)
        alerts = [alert for alert in alerts if alert.asset in asked]
        return removed_assets.settle(self._store, alerts, claims, now)

    def reply_to(self, asset: str, request: str) -> Reply | None:
        return self._store.reply_to(asset, request)

    def unsent(self) -> list[OutboundMessage]:
        return self._store.unsent()

    def retained(self) -> list[OutboundMessage]:
        return self._store.retained()

    def session_filters(self) -> list[str]:
        """Give all that the daemon's session on the broker may be subscribed to."""
        return self._store.filters

    def note_session_filters(self, filters: list[str]) -> None:
        self._store.note_filters(filters)

    def close(self, sent: list[OutboundMessage]) -> None:
        """The intake side must have stopped."""
        self._sample_log.close()
        self._store.mark_sent(sent)
        self._store.close()
