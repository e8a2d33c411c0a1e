"""The life of one component's alert, after ISA-18.2.

How it works. The latest event is the whole state. The component's `AlertRule` says which state the
alert should show, people's commands say how it is handled, and each step gives the next event:

    event          needs                     leaves
    raised         not active, not shelved   active and unacknowledged, under a new id
    changed        active, not shelved       unacknowledged, unless it is milder or unconfirmed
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

from typing import Any

from msgspec import structs

from edge_monitor.alerts import shelves
from edge_monitor.alerts.observation import Observation, trouble_of
from edge_monitor.alerts.rules import AlertRule
from edge_monitor.alerts.upgrade import with_newer_fields
from edge_monitor.base.now import Now
from edge_monitor.config.machine import DATA, State
from edge_monitor.protocol.messages import (
    Acknowledgement,
    Alert,
    Command,
    Event,
    Shelf,
    format_time,
    make_id,
)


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
        self.latest = with_newer_fields(alert)
        self.shelf_expiry = None
        if alert.shelf:
            self.shelf_expiry = now.steady + shelves.seconds_left(alert.shelf, now.wall)

    def keep_expiry(self, before: "AlertLifecycle") -> None:
        """Within one process, a shelf's end need not be worked out from the host's clock."""
        if before.shelf == self.shelf:
            self.shelf_expiry = before.shelf_expiry

    def shows(self, observation: Observation) -> bool:
        """Whether the alert says already what the observation says."""
        if self.latest and self.latest.active:
            return observation.trouble == trouble_of(self.latest)
        return observation.is_healthy

    def observe(self, observation: Observation, time: str) -> list[Alert]:
        self.rule.recent.add(observation)
        # Nearly all observations are no news, and those can neither begin a trouble nor end one.
        return [] if self.shows(observation) else self.follow_rule(time)

    def follow_rule(self, time: str) -> list[Alert]:
        decided = self.rule.decide(self.latest)
        if not decided:
            return []
        if not self.shelf or decided.is_healthy:
            return [self._move(decided, time)]
        if reason := shelves.why_not_hidden(self.shelf, decided, self.active):
            return self._unshelve(time, reason)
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
            events.append(self._clear_without_verdict("ended", reason, time, None, reason))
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
        shelf = shelves.make_shelf(command, self.active, now.wall)
        self.shelf_expiry = now.steady + command.seconds
        event = self._next(
            "shelved", shelf.since, command.by, command.reason, shelved=True, shelf=shelf
        )
        return [event]

    def _unshelve(self, time: str, reason: str, by: str | None = None) -> list[Alert]:
        self.shelf_expiry = None
        unshelved = self._next("unshelved", time, by, reason, shelved=False, shelf=None)
        return [unshelved, *self.follow_rule(time)]

    def _close(self, command: Command, time: str) -> list[Alert]:
        if self._component == DATA:
            raise Declined("it clears by itself once the machine is judged again; shelve it")
        self.rule.recent.clear()  # Only verdicts from now on may raise it again.
        detail = f"by {command.by}" if command.by else ""
        return [self._clear_without_verdict("closed", detail, time, command.by, command.reason)]

    def _clear_without_verdict(
        self, how: str, detail: str, time: str, by: str | None, reason: str
    ) -> Alert:
        """No verdict has shown the component to be healthy, so the message does not claim it."""
        fields = self._fields_of(Observation(self.healthy, confidence=0.0, detail=detail))
        fields["message"] = self._message(how, detail)
        return self._next("cleared", time, by, reason, state_since=time, **fields)

    def _move(self, observation: Observation, time: str) -> Alert:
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
        return self._next(event, time, **fields)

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
