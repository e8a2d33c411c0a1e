"""The life of one component's alert, after ISA-18.2.

    event          needs                   leaves
    raised         not active or shelved   active and unacknowledged, under a new id
    changed        active, not shelved     unacknowledged, unless it has become milder
    cleared        active                  not active
    acknowledged   active                  acknowledged
    shelved                                shelved, until a time
    unshelved      shelved                 not shelved; what was held back follows at once

An active alert that turns critical is taken off the shelf, since nobody shelved that.
"""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec import structs

from edge_monitor.alerts.rules import AlertRule, Observation, rank
from edge_monitor.config.machine import State
from edge_monitor.protocol.messages import Alert, Command, Event, Shelf, format_time, make_id


class Now(NamedTuple):
    wall: float  # for people to read
    steady: float  # for expiry, which a step of the host's clock must not move


class Declined(Exception):
    """A command cannot be carried out. The text says why."""


class AlertLifecycle:
    def __init__(self, asset: str, component: str, healthy: State, agreement: AlertRule) -> None:
        self.latest: Alert | None = None
        self.agreement, self.healthy = agreement, healthy
        self.expiry: float | None = None  # of the shelf, on the steady clock
        self._asset, self._component = asset, component

    def adopt(self, alert: Alert, now: Now) -> None:
        """Carry on from an event of an earlier process."""
        self.latest, self.expiry = alert, None
        if alert.shelf:
            since, until = (
                datetime.fromisoformat(t).timestamp()
                for t in (alert.shelf.since, alert.shelf.until)
            )
            self.expiry = now.steady + until - max(since, now.wall)

    def see(self, sighting: Observation, time: str) -> list[Alert]:
        self.agreement.recent.append(sighting)
        return self._follow_verdicts(time)

    def obey(self, command: Command, now: Now) -> list[Alert]:
        latest, time = self.latest, format_time(now.wall)
        said: dict[str, Any] = {"by": command.by, "reason": command.reason}
        if command.action == "shelve":
            assert command.seconds
            self.expiry = now.steady + command.seconds
            shelf = Shelf(time, format_time(now.wall + command.seconds), **said)
            return [self._next("shelved", time, shelved=True, shelf=shelf, **said)]
        if command.action == "unshelve":
            if self.expiry is None:
                raise Declined("it is not shelved")
            return self._unshelve(time, **said)
        if not latest or not latest.active:
            raise Declined("it has no active alert")
        if command.seq not in (None, latest.seq):
            raise Declined(f"it has changed since event {command.seq}; look again")
        if latest.acknowledged:
            return []
        return [self._next("acknowledged", time, acknowledged=True, **said)]

    def tick(self, now: Now) -> list[Alert]:
        if self.expiry is not None and now.steady >= self.expiry:
            return self._unshelve(format_time(now.wall), reason="the time is up")
        return []

    def withdraw(self, why: str, now: Now) -> list[Alert]:
        """The model has no such component any more, so no verdict could ever clear it."""
        time = format_time(now.wall)
        events = [] if self.expiry is None else self._unshelve(time, reason=why)
        if self.latest and self.latest.active:
            events.append(self._move(Observation(self.healthy, why=why), time))
        return events

    def _unshelve(self, time: str, **said: Any) -> list[Alert]:
        self.expiry = None
        unshelved = self._next("unshelved", time, shelved=False, shelf=None, **said)
        return [unshelved, *self._follow_verdicts(time)]

    def _follow_verdicts(self, time: str) -> list[Alert]:
        latest = self.latest
        if not (agreed := self.agreement.reached(latest)):
            return []
        if not latest or not latest.shelved or agreed.state.severity == "ok":
            return [self._move(agreed, time)]
        if latest.active and agreed.state.severity == "critical" != latest.severity:
            return self._unshelve(time, reason="it has turned critical")
        return []

    def _move(self, sighting: Observation, time: str) -> Alert:
        latest, state = self.latest, sighting.state
        changes = self._telling(sighting)
        if not latest or not latest.active:
            seq = latest.seq + 1 if latest else 1
            identity = make_id(self._asset, self._component, seq, time)
            return self._next(
                "raised", time, id=identity, since=time, acknowledged=False, **changes
            )
        acknowledged = latest.acknowledged and rank(state) < rank(latest)
        event: Event = "changed" if changes["active"] else "cleared"
        return self._next(event, time, acknowledged=acknowledged, **changes)

    def _telling(self, sighting: Observation) -> dict[str, Any]:
        state, active = sighting.state, sighting.state.severity != "ok"
        wording = ("back to " if self.latest and not active else "") + state.name.replace("_", " ")
        return {
            "active": active,
            "state": state.name,
            "severity": state.severity,
            "confidence": sighting.confidence,
            "message": f"{self._asset} {self._component}: {wording}"
            + (sighting.why and f" ({sighting.why})"),
            "advice": state.advice,
            "evidence": sighting.evidence,
        }

    def _next(self, event: Event, time: str, **changes: Any) -> Alert:
        before = self.latest or Alert(
            id=make_id(self._asset, self._component, 0, time),
            seq=0,
            asset=self._asset,
            component=self._component,
            event=event,
            acknowledged=False,
            time=time,
            **self._telling(Observation(self.healthy, 0.0)),
        )
        changes = {"by": None, "reason": None} | changes
        self.latest = structs.replace(before, seq=before.seq + 1, event=event, time=time, **changes)
        return self.latest
