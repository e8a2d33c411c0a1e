"""The life of one component's alert, after ISA-18.2.

The latest event is the whole state. The component's `AlertRule` says which state the alert should
show, people's commands say how it is handled, and each step gives the next event:

    event          needs                     leaves
    raised         not active, not shelved   active and unacknowledged, under a new id
    changed        active, not shelved       unacknowledged, unless the news is no worse
    cleared        active                    not active; verdicts or a person's `close` cause it
    acknowledged   active                    acknowledged
    shelved        nobody else's shelf       shelved, until a time
    unshelved      shelved                   not shelved; what was held back follows at once

What always holds:
- `seq` rises by one with each event, and one id lasts from raised to cleared.
- A person's word covers what they saw. A command that names an earlier event is declined, and a
  shelf ends as soon as it would hide something worse than was shelved.
- The latest acknowledgement stays on the alert until it is raised anew.
"""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import structs

from edge_monitor.alerts.rules import AlertRule, Observation
from edge_monitor.config.machine import DATA, State
from edge_monitor.protocol.messages import (
    SEVERITIES,
    Acknowledgement,
    Alert,
    Command,
    Event,
    Severity,
    Shelf,
    format_time,
    make_id,
)


class Now(NamedTuple):
    wall: float  # This is for people to read.
    steady: float  # Shelves expire by this, so that a step of the host's clock does not move them.


class Declined(Exception):
    """A command cannot be carried out. The text says why."""


class AlertLifecycle:
    def __init__(self, asset: str, component: str, healthy: State, rule: AlertRule) -> None:
        self.latest: Alert | None = None
        self.shelf_expiry: float | None = None  # This is on the steady clock.
        self.rule = rule
        self.healthy = healthy
        self._asset = asset
        self._component = component

    @property
    def seq(self) -> int:
        return self.latest.seq if self.latest else 0

    @property
    def active(self) -> Alert | None:
        """The latest event, if the alert is active."""
        return self.latest if self.latest and self.latest.active else None

    @property
    def shelf(self) -> Shelf | None:
        return self.latest.shelf if self.latest else None

    def adopt(self, alert: Alert, now: Now) -> None:
        """Carry on from an event of an earlier process."""
        self.latest = _with_newer_fields(alert)
        self.shelf_expiry = now.steady + _seconds_left(alert.shelf, now) if alert.shelf else None

    def observe(self, observations: list[Observation], time: str) -> list[Alert]:
        for observation in observations:
            self.rule.observe(observation)
        events = self.follow_rule(time)
        if observations and not self.active:
            self.rule.forget_old_troubles()
        return events

    def follow_rule(self, time: str) -> list[Alert]:
        decided = self.rule.decide(self.latest)
        if not decided:
            return []
        if not self.shelf or decided.is_healthy:
            return [self._move(decided, time)]
        severity = decided.state.severity
        if SEVERITIES.index(severity) > SEVERITIES.index(self.shelf.up_to or "ok"):
            return self._unshelve(time, reason=f"it has turned {severity}")
        return []

    def set_unconfirmed(self, unconfirmed: bool, time: str) -> list[Alert]:
        """Say on an active alert whether verdicts have stopped bearing it out."""
        alert = self.active
        if not alert or alert.shelved or alert.unconfirmed == unconfirmed:
            return []
        message = self._message(alert.state, alert.detail)
        if unconfirmed:
            message += "; this cannot be confirmed, since its verdicts are unknown"
        return [self._next("changed", time, unconfirmed=unconfirmed, message=message)]

    def obey(self, command: Command, now: Now) -> list[Alert]:
        time = format_time(now.wall)
        if command.action == "unshelve":
            if not self.shelf:
                raise Declined("it is not shelved")
            return self._unshelve(time, command.reason, command.by)
        if command.action != "shelve" and not self.active:
            raise Declined("it has no active alert")
        if command.seq not in (None, self.seq):
            raise Declined(f"it has changed since event {command.seq}; look again")
        match command.action:
            case "acknowledge":
                return self._acknowledge(command, time)
            case "shelve":
                return self._shelve(command, now)
            case "close":
                return self._close(command, time)

    def tick(self, now: Now) -> list[Alert]:
        if self.shelf_expiry is not None and now.steady >= self.shelf_expiry:
            return self._unshelve(format_time(now.wall), "the time is up")
        return []

    def withdraw(self, reason: str, now: Now) -> list[Alert]:
        """End the alert and its shelf, because no verdict will ever come to clear it."""
        time = format_time(now.wall)
        events = self._unshelve(time, reason) if self.shelf else []
        if self.active:
            events.append(self._move(Observation(self.healthy, detail=reason), time, reason=reason))
        return events

    def _acknowledge(self, command: Command, time: str) -> list[Alert]:
        if self.latest and self.latest.acknowledged:
            return []
        event = self._next(
            "acknowledged",
            time,
            command.by,
            command.reason,
            acknowledged=True,
            acknowledgement=Acknowledgement(time, command.by, command.reason),
        )
        return [event]

    def _shelve(self, command: Command, now: Now) -> list[Alert]:
        assert command.seconds
        if self.shelf and self.shelf.by != command.by:
            owner = self.shelf.by or "someone else"
            raise Declined(f"{owner} has shelved it until {self.shelf.until}; unshelve it first")
        # A healthy component is shelved ahead of work on it, which may cause any alert.
        up_to = self.active.severity if self.active else "critical"
        time = format_time(now.wall)
        until = format_time(now.wall + command.seconds)
        shelf = Shelf(time, until, command.by, command.reason, up_to)
        self.shelf_expiry = now.steady + command.seconds
        return [self._next("shelved", time, command.by, command.reason, shelved=True, shelf=shelf)]

    def _unshelve(self, time: str, reason: str, by: str | None = None) -> list[Alert]:
        self.shelf_expiry = None
        unshelved = self._next("unshelved", time, by, reason, shelved=False, shelf=None)
        return [unshelved, *self.follow_rule(time)]

    def _close(self, command: Command, time: str) -> list[Alert]:
        if self._component == DATA:
            raise Declined("it clears by itself once the machine is judged again; shelve it")
        self.rule.forget()  # Only verdicts from now on may raise it again.
        closed = Observation(self.healthy, 0.0, detail=f"closed by {command.by or 'a person'}")
        return [self._move(closed, time, command.by, command.reason)]

    def _move(
        self, observation: Observation, time: str, by: str | None = None, reason: str | None = None
    ) -> Alert:
        """The event that makes the alert show this observation."""
        fields = self._fields_of(observation)
        before = self.active
        if not before:
            return self._next(
                "raised",
                time,
                id=make_id(self._asset, self._component, self.seq + 1, time),
                since=time,
                state_since=time,
                acknowledged=False,
                acknowledgement=None,
                **fields,
            )
        if observation.state.name != before.state:
            fields["state_since"] = time
        is_milder = observation.rank < Observation.shown_by(before).rank
        fields["acknowledged"] = before.acknowledged and is_milder
        event: Event = "cleared" if observation.is_healthy else "changed"
        return self._next(event, time, by, reason, **fields)

    def _fields_of(self, observation: Observation) -> dict[str, Any]:
        state = observation.state
        is_clearing = self.active and observation.is_healthy
        wording = f"back to {state.name}" if is_clearing else state.name
        return {
            "active": not observation.is_healthy,
            "state": state.name,
            "severity": state.severity,
            "confidence": observation.confidence,
            "message": self._message(wording, observation.detail),
            "advice": state.advice,
            "evidence": observation.evidence,
            "detail": observation.detail,
            "beyond_training": observation.beyond_training,
            "unconfirmed": False,
            "cause": observation.cause,
            "sensors": observation.sensors,
            "components": observation.components,
        }

    def _message(self, state: str, detail: str) -> str:
        headline = f"{self._asset} {self._component}: {state.replace('_', ' ')}"
        return f"{headline} ({detail})" if detail else headline

    def _next(
        self,
        event: Event,
        time: str,
        by: str | None = None,
        reason: str | None = None,
        **changes: Any,
    ) -> Alert:
        """Make the next event. It keeps every field of the last but for `changes`."""
        before = self.latest or self._before_any_event(time)
        self.latest = structs.replace(
            before, seq=before.seq + 1, event=event, time=time, by=by, reason=reason, **changes
        )
        return self.latest

    def _before_any_event(self, time: str) -> Alert:
        return Alert(
            id=make_id(self._asset, self._component, 0, time),
            seq=0,
            asset=self._asset,
            component=self._component,
            event="cleared",
            acknowledged=False,
            time=time,
            since=None,
            shelved=False,
            shelf=None,
            by=None,
            reason=None,
            **self._fields_of(Observation(self.healthy, 0.0)),
        )


def _seconds_left(shelf: Shelf, now: Now) -> float:
    """It is never more than was asked for, even if the host's clock has been set back."""
    try:
        since = datetime.fromisoformat(shelf.since).timestamp()
        until = datetime.fromisoformat(shelf.until).timestamp()
    except ValueError:
        return 0.0
    return until - max(since, now.wall)


def _with_newer_fields(alert: Alert) -> Alert:
    """Fill in what an event stored by an earlier release lacks, as far as the event tells."""
    if alert.event == "acknowledged" and not alert.acknowledgement:
        acknowledgement = Acknowledgement(alert.time, alert.by or "", alert.reason or "")
        alert = structs.replace(alert, acknowledgement=acknowledgement)
    if alert.event in ("raised", "changed") and not alert.state_since:
        alert = structs.replace(alert, state_since=alert.time)
    if alert.shelf and not alert.shelf.up_to:
        up_to: Severity = "advisory"  # What was shelved has cleared, and may have been this mild.
        if alert.active:
            up_to = alert.severity
        elif alert.event == "shelved":
            up_to = "critical"
        alert = structs.replace(alert, shelf=structs.replace(alert.shelf, up_to=up_to))
    return alert
