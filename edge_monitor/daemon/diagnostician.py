"""Turns work into the messages to publish, and commits both. It blocks, so it runs off the loop.

One step has the models judge all its windows in batches, hands each item in turn to its
`WatchedAsset`, and commits the resulting messages together with the assets' progress.

What always holds:
- An asset's messages are in the order of its work.
- An unexpected exception costs only the item that caused it, since a crash would bring the same
  item back. A window then counts as not judged, so the data alert tells of a lasting failure.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import msgspec
import structlog

from edge_monitor.base.now import Now
from edge_monitor.config.settings import Asset
from edge_monitor.daemon import stages
from edge_monitor.daemon.watched_asset import NO_DIAGNOSIS, Outgoing, WatchedAsset
from edge_monitor.daemon.work import Item, Rebirth, Silence, Work
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import Model
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Alert, Command, Pong
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.recorder import Recorder
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.store.state import Store
from edge_monitor.windows.window import Window

log = structlog.get_logger()

BYTES_FREED_PER_TICK = 200_000  # Recordings are deleted until the state can be written.
FAILED = Judgement("error", {}, ["the model failed; the daemon's log has the cause"], {})


class Diagnostician:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        self.windows: Counter[tuple[str, str]] = Counter()  # The keys are an asset and a status.
        self._store = store
        self._recorder = recorder
        self._assets: dict[str, WatchedAsset] = {}

    def watch(
        self, models: Mapping[str, Model], settings: Mapping[str, Asset], now: Now
    ) -> list[OutboundMessage]:
        """Go on with these assets, each from its stored state."""
        stored_alerts = defaultdict(list)
        for alert in self._store.alerts():
            stored_alerts[alert.asset].append(alert)
        assets = {}
        outgoing: Outgoing = []
        for name, model in models.items():
            assets[name] = asset = WatchedAsset(name, model, settings[name], self._recorder)
            try:
                progress = self._store.progress(name)
                outgoing += asset.resume(progress, stored_alerts[name], now, self._assets.get(name))
            except Exception as error:
                asset.log_error("resuming", error)
        self._assets = assets
        self._recorder.keep_only(models)
        return self._commit(outgoing)

    def process(self, work: Work, now: Now) -> list[OutboundMessage]:
        work = [(name, item) for name, item in work if name in self._assets]
        judgements = self._judge_windows(work)
        outgoing: Outgoing = []
        for name, item in work:
            asset = self._assets[name]
            try:
                if isinstance(item, Window):
                    outgoing += self._on_window(asset, item, next(judgements[asset.model]))
                else:
                    outgoing += self._on_other(asset, item, now)
            except Exception as error:
                asset.log_error(f"handling a {type(item).__name__}", error)
        return self._commit(outgoing)

    def tick(self, sent: list[OutboundMessage], now: Now) -> list[OutboundMessage]:
        self._store.mark_sent(sent)
        if self._store.lacks_room:
            self._recorder.make_room(BYTES_FREED_PER_TICK)
        outgoing: Outgoing = []
        for asset in self._assets.values():
            try:
                outgoing += asset.on_tick(now)
            except Exception as error:
                asset.log_error("ending a shelf", error)
        return self._commit(outgoing)

    def adopt(self, retained: Mapping[str, bytes], now: Now) -> list[str]:
        """Carry on from the broker's alerts where they are ahead, as after a loss of state."""
        adopted = []
        for topic, payload in retained.items():
            try:
                alert = msgspec.json.decode(payload, type=Alert)
                asset = self._assets[alert.asset]
            except (ValueError, RecursionError, KeyError):
                continue  # It is not an alert of this daemon's.
            if topic == topics.alert(alert.asset, alert.component) and asset.adopt(alert, now):
                self._store.put_alert(alert)
                adopted.append(topic)
        if adopted:
            log.warning("carrying on from the broker's retained alerts", count=len(adopted))
            self._store.commit()
        return adopted

    def _judge_windows(self, work: Work) -> dict[Model, Iterator[Judgement]]:
        """Assets that share a model share a batch. Its judgements are in the order of the work."""
        batches = defaultdict(list)
        for name, item in work:
            if isinstance(item, Window):
                batches[self._assets[name].model].append(item)
        return {model: iter(_judge(model, windows)) for model, windows in batches.items()}

    def _on_window(self, asset: WatchedAsset, window: Window, judgement: Judgement) -> Outgoing:
        try:
            outgoing = asset.on_window(window, judgement)
        except Exception as error:
            asset.log_error("acting on a judgement", error)
            judgement = FAILED
            outgoing = asset.on_window(window, judgement)
        self.windows[asset.name, _counted_as(window, judgement)] += 1
        return outgoing

    def _on_other(self, asset: WatchedAsset, item: Item, now: Now) -> Outgoing:
        if isinstance(item, Bookmark):
            self._store.advance(asset.name, asset.progress(item))
            return []
        if isinstance(item, Silence):
            return asset.on_silence(now)
        if isinstance(item, Command):
            return self._on_command(asset, item, now)
        if isinstance(item, Rebirth):
            # Only a daemon with a Sparkplug source needs to load protobuf.
            from edge_monitor.payloads.sparkplug import rebirth_request

            log.info("asking for a rebirth", topic=item.topic)
            return [(item.topic, rebirth_request(now.wall))]
        assert isinstance(item, Pong)
        return [(topics.pong(asset.name), item)]

    def _on_command(self, asset: WatchedAsset, command: Command, now: Now) -> Outgoing:
        if not self._store.is_new_request(asset.name, command.request):
            return []
        try:
            return asset.on_command(command, now)
        except Exception as error:
            asset.log_error("a command", error)
            return asset.decline(command, "it failed; the daemon's log has the cause")

    def _commit(self, outgoing: Outgoing) -> list[OutboundMessage]:
        outbound = []
        for topic, message in outgoing:
            try:
                outbound.append(self._store.enqueue(topic, message))
            except (TypeError, ValueError, OverflowError):
                log.exception("a message could not be encoded", topic=topic)
        with stages.COMMIT.time() if outbound else contextlib.nullcontext():
            self._store.commit()
        return outbound


def _judge(model: Model, windows: list[Window]) -> list[Judgement]:
    try:
        with stages.INFERENCE.time():
            return model.judge(windows)
    except Exception:
        if len(windows) > 1:  # One by one, only the window that caused it goes without a verdict.
            return [judgement for window in windows for judgement in _judge(model, [window])]
        log.exception("a window could not be judged", model=model.name)
        return [FAILED]


def _counted_as(window: Window, judgement: Judgement) -> str:
    if window.backlog:
        return "backlog"
    return judgement.finding if judgement.finding in NO_DIAGNOSIS else judgement.status
