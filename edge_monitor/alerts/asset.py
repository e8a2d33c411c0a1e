"""One asset's alerts: one per component, and one on the health of its data."""

import math
from collections.abc import Iterable, Mapping

from edge_monitor.alerts.lifecycle import AlertLifecycle, Declined, Now
from edge_monitor.alerts.rules import AlertRule, Observation
from edge_monitor.base.errors import suggest
from edge_monitor.config.machine import DATA, UNKNOWN, Machine, State
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Alert, Command, Diagnosis, Health

DATA_GOOD = State("good", "ok")
SENSOR_FAULT = State("sensor_fault", "warning", advice="Check these sensors and their settings.")
UNFAMILIAR = State("unfamiliar", "warning", advice="Inspect the machine; if it is sound, retrain.")
DATA_LOST = State("lost", "critical", advice="Check the gateway: the machine is not being watched.")
LASTING = 30  # seconds; a shorter loss of data is no alert


def withdraw(latest: Alert, reason: str, now: Now) -> list[Alert]:
    """The events that end an alert, and its shelf, which no verdict could ever clear."""
    lifecycle = AlertLifecycle(latest.asset, latest.component, DATA_GOOD, AlertRule(1, 1))
    lifecycle.adopt(latest, now)
    return lifecycle.withdraw(reason, now)


class Alerts:
    def __init__(self, asset: str, machine: Machine, settings: Asset) -> None:
        window = settings.windowing(machine)

        def windows(delay: float | None, least: float = 0) -> int:
            # By default the first and the last of the agreeing windows share no sample.
            seconds = max(window.seconds if delay is None else delay, least)
            return 1 + math.ceil(round(seconds / window.period, 6))

        delays = windows(settings.raise_after), windows(settings.clear_after)
        self._asset = asset
        self._states = {
            name: {state.name: state for state in component.states}
            for name, component in machine.components.items()
        }
        self.lives = {
            name: AlertLifecycle(asset, name, component.states[0], AlertRule(*delays))
            for name, component in machine.components.items()
        }
        self.lives[DATA] = AlertLifecycle(
            asset, DATA, DATA_GOOD, AlertRule(windows(None, LASTING), windows(None))
        )

    @property
    def sightings(self) -> dict[str, list[Observation]]:
        return {name: [*life.agreement.recent] for name, life in self.lives.items()}

    @property
    def undecided(self) -> bool:
        """A latest verdict is a faulty state that its alert does not show."""
        return any(
            seen.state.severity != "ok" and seen.state.name != (life.latest and life.latest.state)
            for life in self.lives.values()
            for seen in [*life.agreement.recent][-1:]
        )

    def resume(
        self, latest: Iterable[Alert], sightings: Mapping[str, list[Observation]], now: Now
    ) -> list[Alert]:
        """Carry on from an earlier process or model, and clear what this model cannot judge."""
        for name in sightings.keys() & self.lives.keys():
            known = self._states.get(name)
            if not known or all(each.state.name in known for each in sightings[name]):
                self.lives[name].agreement.recent.extend(sightings[name])
        events = []
        for alert in latest:
            if alert.component in self.lives:
                self.lives[alert.component].adopt(alert, now)
            else:
                events += withdraw(alert, "no longer watched", now)
        return events

    def keep_expiries(self, before: "Alerts") -> None:
        """Within one process they need not be worked out from the host's clock again."""
        for name in self.lives.keys() & before.lives.keys():
            self.lives[name].expiry = before.lives[name].expiry

    def on_diagnosis(self, diagnosis: Diagnosis) -> list[Alert]:
        events = []
        for component, verdict in diagnosis.components.items():
            if verdict.state != UNKNOWN:
                state, evidence = self._states[component][verdict.state], verdict.evidence
                why = f"seen in {evidence}" if evidence else ""
                sighting = Observation(state, verdict.confidence, evidence, why)
                events += self.lives[component].see(sighting, diagnosis.end)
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
        life = self.lives[DATA]
        if health.reason == "idle" and life.latest and life.latest.state == UNFAMILIAR.name:
            return []  # resting proves nothing about how it works
        everything = not faults or len(faults) == len(health.sensors)
        why = health.reason if everything and state is DATA_LOST else ", ".join(faults)
        sighting = Observation(state, why=why.replace("_", " "))
        if health.reason == "silent":  # which has lasted already, and brings no windows to count
            recent = life.agreement.recent
            recent.extend([sighting] * (recent.maxlen or 0))
        return life.see(sighting, health.time)

    def on_command(self, command: Command, now: Now) -> list[Alert]:
        if command.component not in self.lives:
            raise Declined(f"there is no such component; {suggest(command.component, self.lives)}")
        return self.lives[command.component].obey(command, now)

    def tick(self, now: Now) -> list[Alert]:
        return [event for life in self.lives.values() for event in life.tick(now)]
