"""When verdicts become alerts. No I/O and no clock: time is counted in windows.

Each component keeps its latest judged verdicts. Once enough in a row agree:

    all the healthy state               → cleared
    all the same other state            → raised or changed
    all worse than now, but differing   → raised or changed, at the mildest of them

The data's health goes through the same rules, as a component of its own.
"""

import math
from collections import deque
from collections.abc import Iterable
from typing import Literal, NamedTuple

from edge_monitor.config import Asset
from edge_monitor.machine import DATA, SEVERITIES, UNKNOWN, Machine, State
from edge_monitor.messages import Alert, Diagnosis, Evidence, Health, make_id

DATA_GOOD = State("good", "ok")
SENSOR_FAULT = State("sensor_fault", "warning", advice="Check these sensors and their settings.")
UNFAMILIAR = State("unfamiliar", "warning", advice="Inspect the machine; if it is sound, retrain.")
DATA_LOST = State("lost", "critical", advice="Check the gateway: the machine is not being watched.")
LASTING = 30  # seconds; a shorter loss of data is no alert


class Sighting(NamedTuple):
    state: State
    confidence: float = 1.0
    evidence: Evidence | None = None
    why: str = ""


class Alerts:
    """One asset's alerts. `latest` holds each component's last event, from before a restart."""

    def __init__(
        self, asset: str, machine: Machine, settings: Asset, latest: Iterable[Alert] = ()
    ) -> None:
        window = settings.windowing(machine)

        def windows(delay: float | None, least: float = 0) -> int:
            # By default the first and the last of the agreeing windows share no sample.
            seconds = max(window.seconds if delay is None else delay, least)
            return 1 + math.ceil(round(seconds / window.period, 6))

        to_raise, to_clear = windows(settings.raise_after), windows(settings.clear_after)
        self._needed = dict.fromkeys(machine.components, (to_raise, to_clear))
        self._needed[DATA] = (windows(None, LASTING), windows(None))
        self._asset = asset
        self._states = {
            name: {state.name: state for state in component.states}
            for name, component in machine.components.items()
        }
        self._latest = {alert.component: alert for alert in latest}
        self._recent: dict[str, deque[Sighting]] = {
            name: deque(maxlen=max(needed)) for name, needed in self._needed.items()
        }

    def on_diagnosis(self, diagnosis: Diagnosis) -> list[Alert]:
        events = []
        for component, verdict in diagnosis.components.items():
            if verdict.state != UNKNOWN:
                state, evidence = self._states[component][verdict.state], verdict.evidence
                why = f"seen in {evidence}" if evidence else ""
                sighting = Sighting(state, verdict.confidence, evidence, why)
                events += self._see(component, sighting, diagnosis.end)
        return events

    def on_health(self, health: Health) -> list[Alert]:
        faults = [
            f"{name} {sensor.reason}"
            for name, sensor in health.sensors.items()
            if sensor.status in ("failure", "out_of_specification")
        ]
        if health.status == "failure":
            state = DATA_LOST
        elif health.reason == "unlike_training":
            state = UNFAMILIAR  # a fault worse than any in training must not pass in silence
        else:
            state = SENSOR_FAULT if faults else DATA_GOOD
        latest = self._latest.get(DATA)
        if health.reason == "idle" and latest and latest.state == UNFAMILIAR.name:
            return []  # resting proves nothing about how it works
        everything = not faults or len(faults) == len(health.sensors)
        why = health.reason if everything and state is DATA_LOST else ", ".join(faults)
        sighting = Sighting(state, why=why.replace("_", " "))
        if health.reason == "silent":  # which has lasted already, and brings no windows to count
            self._recent[DATA].extend([sighting] * max(self._needed[DATA]))
        return self._see(DATA, sighting, health.time)

    def _see(self, component: str, sighting: Sighting, time: str) -> list[Alert]:
        self._recent[component].append(sighting)
        if not (agreed := self._agreed(component)):
            return []
        self._latest[component] = self._event(component, agreed, time)
        return [self._latest[component]]

    def _agreed(self, component: str) -> Sighting | None:
        """The newest sighting of the state that the alert must move to, if any."""
        recent, latest = self._recent[component], self._latest.get(component)
        newest = recent[-1].state
        current = latest if latest and latest.active else None
        if not current and newest.severity == "ok":
            return None
        needed = self._needed[component][newest.severity == "ok"]
        if len(recent) < needed:
            return None
        if current and newest.name == current.state:
            # The same trouble with other sensors is news, since someone must go to those.
            why = recent[-1].why
            moved = component == DATA and why and not current.message.endswith(f"({why})")
            return recent[-1] if moved and [*recent][-needed:] == [recent[-1]] * needed else None
        states = [recent[-back].state for back in range(1, needed + 1)]
        mildest = min(states, key=lambda state: (_rank(state), -states.count(state)))
        if states.count(newest) == needed or _rank(mildest) > (_rank(current) if current else 0):
            return recent[-1 - states.index(mildest)]
        return None

    def _event(self, component: str, sighting: Sighting, time: str) -> Alert:
        latest, state = self._latest.get(component), sighting.state
        seq = latest.seq + 1 if latest else 1
        active = state.severity != "ok"
        event: Literal["raised", "changed", "cleared"]
        if latest and latest.active:
            event, alert_id = "changed" if active else "cleared", latest.id
        else:
            event, alert_id = "raised", make_id(self._asset, component, seq, time)
        wording = ("" if active else "back to ") + state.name.replace("_", " ")
        return Alert(
            id=alert_id,
            seq=seq,
            asset=self._asset,
            component=component,
            event=event,
            active=active,
            acknowledged=False,
            state=state.name,
            severity=state.severity,
            confidence=sighting.confidence,
            time=time,
            message=f"{self._asset} {component}: {wording}"
            + (sighting.why and f" ({sighting.why})"),
            advice=state.advice,
            evidence=sighting.evidence,
        )


def _rank(judged: State | Alert) -> int:
    return SEVERITIES.index(judged.severity)
