"""When verdicts become alerts. No I/O and no clock: time is counted in windows.

Each component keeps its latest judged verdicts. Once enough in a row agree:

    all the healthy state               → cleared
    all the same other state            → raised or changed
    all worse than now, but differing   → raised or changed, at the mildest of them
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import Literal

from edge_monitor.config import Asset
from edge_monitor.machine import SEVERITIES, UNKNOWN, Machine, State
from edge_monitor.messages import Alert, Diagnosis, make_id


class Alerts:
    """One asset's alerts. `latest` holds each component's last event, from before a restart."""

    def __init__(self, machine: Machine, settings: Asset, latest: Iterable[Alert] = ()) -> None:
        window = settings.windowing(machine)
        # By default the first and the last of the agreeing windows share no sample.
        self._to_raise, self._to_clear = (
            1 + math.ceil(round((window.seconds if delay is None else delay) / window.period, 6))
            for delay in (settings.raise_after, settings.clear_after)
        )
        self._states = {
            name: {state.name: state for state in component.states}
            for name, component in machine.components.items()
        }
        self._latest = {alert.component: alert for alert in latest}
        self._recent: dict[str, deque[tuple[State, float]]] = {
            name: deque(maxlen=max(self._to_raise, self._to_clear)) for name in self._states
        }

    def update(self, diagnosis: Diagnosis) -> list[Alert]:
        events = []
        for component, verdict in diagnosis.components.items():
            if verdict.state == UNKNOWN:
                continue
            recent = self._recent[component]
            recent.append((self._states[component][verdict.state], verdict.confidence))
            if state := self._agreed(component):
                confidence = next(sure for seen, sure in reversed(recent) if seen is state)
                self._latest[component] = self._event(diagnosis, component, state, confidence)
                events.append(self._latest[component])
        return events

    def _agreed(self, component: str) -> State | None:
        """The state that the alert must move to, if any."""
        recent, latest = self._recent[component], self._latest.get(component)
        newest = recent[-1][0]
        current = latest if latest and latest.active else None
        if newest.name == current.state if current else newest.severity == "ok":
            return None
        needed = self._to_clear if newest.severity == "ok" else self._to_raise
        if len(recent) < needed:
            return None
        states = [recent[-back][0] for back in range(1, needed + 1)]
        if all(state is newest for state in states):
            return newest
        mildest = min(states, key=lambda state: (_rank(state), -states.count(state)))
        return mildest if _rank(mildest) > (_rank(current) if current else 0) else None

    def _event(
        self, diagnosis: Diagnosis, component: str, state: State, confidence: float
    ) -> Alert:
        latest, asset = self._latest.get(component), diagnosis.asset
        seq = latest.seq + 1 if latest else 1
        active = state.severity != "ok"
        event: Literal["raised", "changed", "cleared"]
        if latest and latest.active:
            event, alert_id = "changed" if active else "cleared", latest.id
        else:
            event, alert_id = "raised", make_id(diagnosis.id, component, seq)
        wording = state.name.replace("_", " ")
        return Alert(
            id=alert_id,
            seq=seq,
            asset=asset,
            component=component,
            event=event,
            active=active,
            acknowledged=False,
            state=state.name,
            severity=state.severity,
            confidence=confidence,
            time=diagnosis.end,
            message=f"{asset} {component}: {wording if active else f'back to {wording}'}",
            advice=state.advice,
        )


def _rank(judged: State | Alert) -> int:
    return SEVERITIES.index(judged.severity)
