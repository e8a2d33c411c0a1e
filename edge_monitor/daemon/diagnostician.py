"""Turns work into the messages to publish, and commits both. It blocks, so it runs off the loop."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import structlog

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import Declined, Now
from edge_monitor.config.settings import Asset
from edge_monitor.daemon import stages
from edge_monitor.daemon.work import Rebirth, Silence, Work
from edge_monitor.inference.health import assess_health, is_news, silent_health
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import Model
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Alert, Command, Health, Message, Reply, format_time
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.recorder import Recorded, Recorder
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.store.state import Progress, Store
from edge_monitor.windows.aligner import Window

log = structlog.get_logger()

ROOM = 200_000  # bytes of recordings given up each second, until the state can be written

Outgoing = Iterator[tuple[str, Message | bytes]]


class Diagnostician:
    def __init__(self, store: Store, recorder: Recorder) -> None:
        self.windows: Counter[tuple[str, str]] = Counter()  # by asset and status
        self._store, self._recorder = store, recorder
        self._settings: Mapping[str, Asset] = {}
        self._models: Mapping[str, Model] = {}
        self._alerts: dict[str, Alerts] = {}
        self._health: dict[str, Health | None] = {}

    def watch(
        self, models: Mapping[str, Model], settings: Mapping[str, Asset], now: Now
    ) -> list[OutboundMessage]:
        """Go on with these assets, each from its stored state."""
        latest = defaultdict(list)
        for alert in self._store.alerts():
            latest[alert.asset].append(alert)
        before, self._alerts, self._models, events = self._alerts, {}, models, []
        self._settings = settings
        self._recorder.keep_only(models)
        for asset, model in models.items():
            progress = self._store.progress(asset)
            self._health[asset] = progress.health if progress else None
            self._alerts[asset] = alerts = Alerts(asset, model.machine, settings[asset])
            events += alerts.resume(latest[asset], progress.sightings if progress else {}, now)
            if asset in before:
                alerts.keep_expiries(before[asset])
        return self._commit(_announce(events))

    def process(self, work: Work, now: Now) -> list[OutboundMessage]:
        """The outbound are in the order of the work."""
        batches = defaultdict(list)
        for asset, item in work:
            if isinstance(item, Window):
                batches[self._models[asset]].append(item)
        judgements = {model: iter(_judge(model, batch)) for model, batch in batches.items()}
        outgoing: list[tuple[str, Message | bytes]] = []
        for asset, item in work:
            alerts, model = self._alerts[asset], self._models[asset]
            if isinstance(item, Window):
                outgoing += self._on_window(asset, item, next(judgements[model]))
            elif isinstance(item, Bookmark):
                self._store.advance(asset, Progress(item, alerts.sightings, self._health[asset]))
            elif isinstance(item, Silence):
                health = silent_health(asset, format_time(now.wall), model.sensors)
                outgoing += self._report(health, alerts.on_health(health))
            elif isinstance(item, Command):
                outgoing += self._on_command(asset, item, now)
            elif isinstance(item, Rebirth):
                from edge_monitor.payloads.sparkplug import rebirth_request

                log.info("asking for a rebirth", topic=item.topic)
                outgoing.append((item.topic, rebirth_request(now.wall)))
            else:
                outgoing.append((topics.pong(asset), item))
        return self._commit(outgoing)

    def tick(self, sent: list[OutboundMessage], now: Now) -> list[OutboundMessage]:
        self._store.mark_sent(sent)
        if self._store.lacks_room:
            self._recorder.make_room(ROOM)
        return self._commit(_announce(e for each in self._alerts.values() for e in each.tick(now)))

    def adopt(self, retained: Mapping[str, bytes], now: Now) -> list[str]:
        """Carry on from the broker's alerts where they are ahead, as after a loss of state."""
        adopted = []
        for topic, payload in retained.items():
            with contextlib.suppress(ValueError, RecursionError, KeyError):  # not one of ours
                alert = msgspec.json.decode(payload, type=Alert)
                life = self._alerts[alert.asset].lives[alert.component]
                ahead = (life.latest.seq if life.latest else 0) < alert.seq < 2**53
                if ahead and topic == topics.alert(alert.asset, alert.component):
                    life.adopt(alert, now)
                    self._store.adopt(alert)
                    adopted.append(topic)
        if adopted:
            log.warning("carrying on from the broker's retained alerts", count=len(adopted))
            self._store.commit()
        return adopted

    def _commit(self, outgoing: Iterable[tuple[str, Message | bytes]]) -> list[OutboundMessage]:
        outbound = [self._store.post(topic, message) for topic, message in outgoing]
        with stages.COMMIT.time() if outbound else contextlib.nullcontext():
            self._store.commit()
        return outbound

    def _on_window(self, asset: str, window: Window, judgement: Judgement) -> Outgoing:
        model, alerts = self._models[asset], self._alerts[asset]
        diagnosis = model.diagnosis(asset, window, judgement)
        unjudged = judgement.finding in ("idle", "recording")
        self.windows[asset, judgement.finding if unjudged else judgement.status] += 1
        if not unjudged:
            yield topics.diagnosis(asset), diagnosis
        if window.streams:  # an aborted cycle says nothing about the sensors
            before = self._health[asset]
            health = assess_health(asset, diagnosis.end, model.sensors, judgement, before)
            events = alerts.on_diagnosis(diagnosis) + alerts.on_health(health)
            self._record(asset, window, events)
            yield from self._report(health, events)

    def _record(self, asset: str, window: Window, events: list[Alert]) -> None:
        settings, model = self._settings[asset], self._models[asset]
        windowing = settings.windowing(model.manifest.machine)
        streams = {
            s: each.samples().tobytes()
            for s, each in zip(model.sensors, window.streams, strict=True)
        }
        is_cycle = not windowing.hop and window.span.kind != "unclaimed"
        recorded = Recorded(
            window.span.start, windowing.seconds, window.timeline, is_cycle, streams
        )
        suspect = bool(events) or self._alerts[asset].undecided
        self._recorder.add(asset, recorded, windowing.hop or 0, settings.recorded == "all", suspect)
        for event in events if settings.recorded != "nothing" else ():
            if event.event in ("raised", "changed"):
                self._recorder.keep_around(asset, event.id)

    def _on_command(self, asset: str, command: Command, now: Now) -> Outgoing:
        if not self._store.is_new_request(asset, command.request):
            return
        try:
            events = self._alerts[asset].on_command(command, now)
            done, outcome = True, str(events[0].event) if events else "acknowledged already"
            yield from _announce(events)
        except Declined as why:
            done, outcome = False, f"cannot {command.action}: {why}"
            log.warning("command declined", asset=asset, cause=str(why), by=command.by)
        text = f"{asset} {command.component}: {outcome}"
        yield topics.reply(asset), Reply(command.request, done, text)

    def _report(self, health: Health, events: list[Alert]) -> Outgoing:
        if is_news(health, self._health[health.asset]):
            self._health[health.asset] = health
            yield topics.health(health.asset), health
        yield from _announce(events)


def _announce(events: Iterable[Alert]) -> Outgoing:
    for alert in events:
        who = {"by": alert.by} if alert.by else {}
        log.info(f"alert {alert.event}", message=alert.message, severity=alert.severity, **who)
        yield topics.alert(alert.asset, alert.component), alert


def _judge(model: Model, windows: list[Window]) -> list[Judgement]:
    try:
        with stages.INFERENCE.time():
            return model.judge(windows)
    except Exception:
        # After a crash the journal would bring the same window back, again and again.
        if len(windows) > 1:
            return [judgement for window in windows for judgement in _judge(model, [window])]
        log.exception("a window could not be judged", model=model.name)
        return [Judgement("error", {}, ["the model failed; the daemon's log has the cause"], {})]
