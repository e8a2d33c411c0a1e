"""What follows for one asset from a judged window, a silence, a command or the passing of time."""

import structlog
from msgspec import structs

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.coverage import LiveWindow
from edge_monitor.alerts.lifecycle import Declined
from edge_monitor.base.now import Now
from edge_monitor.config.settings import Asset
from edge_monitor.inference.health import assess_health, is_news, silent_health
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import Model
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import (
    MAX_SEQ,
    Alert,
    Command,
    Diagnosis,
    Health,
    Message,
    Reply,
    format_time,
)
from edge_monitor.store.recorder import Recorded, Recorder
from edge_monitor.store.rows import Progress
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.window import Window

log = structlog.get_logger()

NO_DIAGNOSIS = ("idle", "recording")  # A window with one of these findings is not published.

Outgoing = list[tuple[str, Message | bytes]]  # Each message comes with its topic.


class WatchedAsset:
    """Its `on_…` methods return the messages to publish, and leave storing them to the caller."""

    def __init__(self, name: str, model: Model, settings: Asset, recorder: Recorder) -> None:
        self.name = name
        self.model = model
        switches = model.machine.components.keys() - model.manifest.machine.components.keys()
        self.alerts = Alerts(name, model.machine, settings, switches, model.bundle.cycles_vary)
        self._health: Health | None = None  # This is the last that was published.
        self._recording = settings.recorded
        self._windowing = settings.windowing(model.manifest.machine)
        self._recorder = recorder
        self._errors_logged: set[tuple[str, type[Exception]]] = set()

    def log_error(self, activity: str, error: Exception) -> None:
        """An exception that comes with every window must not flood the log."""
        if (activity, type(error)) not in self._errors_logged:
            self._errors_logged.add((activity, type(error)))
            log.error(f"{activity} failed; repeats are not logged", asset=self.name, exc_info=error)

    def resume(
        self,
        progress: Progress | None,
        latest: list[Alert],
        now: Now,
        before: "WatchedAsset | None",
    ) -> Outgoing:
        """Go on from the stored state. `before` is the same asset as it was before a reload."""
        if progress:
            self._health = progress.health
            self.alerts.coverage.restore(progress.coverage)
        events = self.alerts.resume(latest, progress.observations if progress else {}, now)
        if before:
            self.alerts.keep_expiries(before.alerts)
        return announce(events)

    def progress(self, bookmark: Bookmark) -> Progress:
        alerts = self.alerts
        return Progress(bookmark, alerts.observations, self._health, alerts.coverage.save())

    def adopt(self, alert: Alert, now: Now) -> bool:
        """Carry on from an event if it is ahead of the alert here, and say whether it was."""
        lifecycle = self.alerts.lifecycles.get(alert.component)
        if not lifecycle or not lifecycle.seq < alert.seq < MAX_SEQ:
            return False
        lifecycle.adopt(alert, now)
        return True

    def on_window(self, window: Window, judgement: Judgement) -> Outgoing:
        diagnosis = self.model.diagnosis(self.name, window, judgement)
        if window.backlog:
            return self._on_backlog(window, judgement, diagnosis)
        health = None
        if window.streams:  # An aborted cycle has none, and so says nothing about the sensors.
            sensors = self.model.sensors
            health = assess_health(self.name, diagnosis.end, sensors, judgement, self._health)
        live = LiveWindow(window.span, judgement.finding, diagnosis, health)
        events = self.alerts.on_window(live)
        try:
            self._record(window, events)
        except Exception as error:
            self.log_error("recording", error)
        published = self._publish_diagnosis(judgement, diagnosis)
        return published + self._publish_health(health) + announce(events)

    def on_silence(self, now: Now) -> Outgoing:
        health = silent_health(self.name, format_time(now.wall), self.model.sensors)
        events = self.alerts.on_silence(health.time)
        return self._publish_health(health) + self._between_windows(events)

    def on_command(self, command: Command, now: Now) -> Outgoing:
        try:
            events = self.alerts.on_command(command, now)
        except Declined as why:
            log.warning("command declined", asset=self.name, cause=str(why), by=command.by)
            return self.decline(command, str(why))
        outcome = events[0].event if events else "acknowledged already"
        return self._between_windows(events) + self._reply(command, True, outcome)

    def decline(self, command: Command, why: str) -> Outgoing:
        return self._reply(command, False, f"cannot {command.action}: {why}")

    def on_tick(self, now: Now) -> Outgoing:
        events = self.alerts.tick(now)
        return self._between_windows(events) if events else []

    def _on_backlog(self, window: Window, judgement: Judgement, diagnosis: Diagnosis) -> Outgoing:
        """Old data is history. It must not touch the alerts, the health or their evidence."""
        if self._recording == "all" and window.streams:
            try:
                hop = self._windowing.hop or 0
                self._recorder.add_backlog(self.name, self._as_recorded(window), hop)
            except Exception as error:
                self.log_error("recording", error)
        return self._publish_diagnosis(judgement, structs.replace(diagnosis, backlog=True))

    def _between_windows(self, events: list[Alert]) -> Outgoing:
        try:
            self._keep_what_shelves_hid(events)
        except Exception as error:
            self.log_error("recording", error)
        return announce(events)

    def _publish_diagnosis(self, judgement: Judgement, diagnosis: Diagnosis) -> Outgoing:
        if judgement.finding in NO_DIAGNOSIS:
            return []
        return [(topics.diagnosis(self.name), diagnosis)]

    def _publish_health(self, health: Health | None) -> Outgoing:
        if not health or not is_news(health, self._health):
            return []
        self._health = health
        return [(topics.health(self.name), health)]

    def _reply(self, command: Command, done: bool, outcome: str) -> Outgoing:
        reply = Reply(command.request, done, f"{self.name} {command.component}: {outcome}")
        return [(topics.reply(self.name), reply)]

    def _record(self, window: Window, events: list[Alert]) -> None:
        if window.streams:
            self._recorder.add(
                self.name,
                self._as_recorded(window),
                self._windowing.hop or 0,
                everything=self._recording == "all",
                suspect=bool(events) or self.alerts.undecided,
            )
        if window.streams and self._recording != "nothing":
            for component, state in self.alerts.pending.items():
                if self.alerts.lifecycles[component].shelf:
                    self._recorder.hold_back(self.name, component, state)
            for event in filter(_needs_evidence, events):
                self._recorder.keep_around(self.name, event.id)
        self._keep_what_shelves_hid(events)

    def _keep_what_shelves_hid(self, events: list[Alert]) -> None:
        unshelved = {event.component for event in events if event.event == "unshelved"}
        for event in events:
            wanted = self._recording != "nothing" and _needs_evidence(event)
            if wanted and event.component in unshelved:
                self._recorder.keep_held_back(self.name, event.component, event.state, event.id)
        for component in unshelved:
            self._recorder.forget_held_back(self.name, component)

    def _as_recorded(self, window: Window) -> Recorded:
        streams = {
            sensor: stream.samples().tobytes()
            for sensor, stream in zip(self.model.sensors, window.streams, strict=True)
        }
        is_cycle = not self._windowing.hop and window.span.kind != "unclaimed"
        span = window.span
        seconds = span.end - span.start if window.streams[0].hz else self._windowing.seconds
        ticks = {
            sensor: (stream.hz, stream.offset)
            for sensor, stream in zip(self.model.sensors, window.streams, strict=True)
            if stream.hz
        }
        return Recorded(span.start, seconds, window.timeline, is_cycle, streams, ticks)


def announce(events: list[Alert]) -> Outgoing:
    """Log each event, and give it its topic."""
    for alert in events:
        who = {"by": alert.by} if alert.by else {}
        log.info(f"alert {alert.event}", message=alert.message, severity=alert.severity, **who)
    return [(topics.alert(alert.asset, alert.component), alert) for alert in events]


def _needs_evidence(event: Alert) -> bool:
    return event.event in ("raised", "changed") and event.has_samples and not event.unconfirmed
