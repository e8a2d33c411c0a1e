"""One asset's alerts: one for each component, and one named `data` on whether it is watched.

Each alert has an `AlertLifecycle`, which asks its `AlertRule` what to show. `Alerts` hands every
component its verdicts, hands the data alert what `Coverage` observes, and routes commands.
"""

import math
from collections.abc import Iterable, Mapping

from edge_monitor.alerts.coverage import GOOD, SHORTEST_TROUBLE, Coverage, LiveWindow
from edge_monitor.alerts.lifecycle import AlertLifecycle, Declined, Now
from edge_monitor.alerts.rules import AlertRule, Observation
from edge_monitor.base.errors import suggest
from edge_monitor.config.machine import DATA, UNKNOWN, Machine, Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Alert, Command, Diagnosis, Verdict

# A component is unknown for long once its unknown verdicts lead the others by this many cycles,
# or window lengths. It counts as judged again when that lead has halved.
LONG_UNKNOWN = 8


def withdraw(latest: Alert, reason: str, now: Now) -> list[Alert]:
    """The events that end an alert, and its shelf, which no verdict could ever clear."""
    lifecycle = AlertLifecycle(latest.asset, latest.component, GOOD, AlertRule(1, 1))
    lifecycle.adopt(latest, now)
    return lifecycle.withdraw(reason, now)


class Alerts:
    def __init__(self, asset: str, machine: Machine, settings: Asset) -> None:
        windowing = settings.windowing(machine)
        # By default, the first and the last of the agreeing windows share no sample.
        by_default = _agreeing_windows(windowing, None)
        overlap = by_default - 1
        to_raise = _agreeing_windows(windowing, settings.raise_after)
        to_clear = _agreeing_windows(windowing, settings.clear_after)
        to_raise_data = max(by_default, _agreeing_windows(windowing, SHORTEST_TROUBLE))

        self.lifecycles: dict[str, AlertLifecycle] = {}
        for name, component in machine.components.items():
            rule = AlertRule(to_raise, to_clear, overlap)
            self.lifecycles[name] = AlertLifecycle(asset, name, component.states[0], rule)
        data_rule = AlertRule(to_raise_data, by_default, overlap)
        self.lifecycles[DATA] = AlertLifecycle(asset, DATA, GOOD, data_rule)

        self._states = {
            name: {state.name: state for state in component.states}
            for name, component in machine.components.items()
        }
        self._coverage = Coverage(windowing, settings.data_timeout)
        self._unknown_lead = dict.fromkeys(machine.components, 0.0)  # This counts windows.
        self._long_unknown = LONG_UNKNOWN * overlap
        # The faulty state that the latest window showed, for each alert that does not show it.
        self.pending: dict[str, str] = {}

    @property
    def sightings(self) -> dict[str, list[Observation]]:
        """All that `resume` needs besides the latest events.

        Each rule's history ends with an observation of no windows, if there is more to carry.
        """
        stored = {name: [*each.rule.history] for name, each in self.lifecycles.items()}
        for name, lead in self._unknown_lead.items():
            if lead:
                healthy = self.lifecycles[name].healthy
                stored[name].append(Observation(healthy, windows=0, unknown_windows=lead))
        if (end := self._coverage.running_until) is not None:
            stored[DATA].append(Observation(GOOD, windows=0, running_until=end))
        return stored

    @property
    def undecided(self) -> bool:
        """Whether a latest observation is a faulty state that its alert does not show."""
        return any(
            _is_news(lifecycle.rule.history[-1], lifecycle)
            for lifecycle in self.lifecycles.values()
            if lifecycle.rule.history
        )

    def resume(
        self, latest: Iterable[Alert], sightings: Mapping[str, list[Observation]], now: Now
    ) -> list[Alert]:
        """Carry on from an earlier process or model, and clear what this model cannot judge."""
        for name in sightings.keys() & self.lifecycles.keys():
            self._restore(name, sightings[name])
        events = []
        for alert in latest:
            if alert.component in self.lifecycles:
                self.lifecycles[alert.component].adopt(alert, now)
            else:
                events += withdraw(alert, "no longer watched", now)
        return events

    def keep_expiries(self, before: "Alerts") -> None:
        """Within one process, the shelves' ends need not be worked out from the host's clock."""
        for name in self.lifecycles.keys() & before.lifecycles.keys():
            if before.lifecycles[name].shelf == self.lifecycles[name].shelf:
                self.lifecycles[name].shelf_expiry = before.lifecycles[name].shelf_expiry

    def on_window(self, window: LiveWindow) -> list[Alert]:
        events = self.on_diagnosis(window.diagnosis)
        data = self.lifecycles[DATA]
        long_unknown = [
            name for name, lead in self._unknown_lead.items() if lead >= self._long_unknown
        ]
        alerted = Observation.shown_by(data.active) if data.active else None
        newest = data.rule.history[-1] if data.rule.history else None
        observations = self._coverage.observe(window, long_unknown, alerted, newest)
        return events + self._observe(DATA, observations, window.diagnosis.end)

    def on_diagnosis(self, diagnosis: Diagnosis) -> list[Alert]:
        """Move the components' alerts. `on_window` does this, and moves the data alert too."""
        self.pending = {}
        # A verdict that cannot be read must fail before any alert has moved unannounced.
        observations = {
            name: self._observations_of(name, verdict)
            for name, verdict in diagnosis.components.items()
        }
        events = []
        for name, observed in observations.items():
            events += self._observe(name, observed, diagnosis.end)
            events += self._count_unknown(name, not observed, diagnosis.end)
        return events

    def on_silence(self, time: str) -> list[Alert]:
        data = self.lifecycles[DATA]
        data.rule.establish(self._coverage.observe_silence())
        return data.follow_rule(time)

    def on_command(self, command: Command, now: Now) -> list[Alert]:
        if command.component not in self.lifecycles:
            hint = suggest(command.component, self.lifecycles)
            raise Declined(f"there is no such component; {hint}")
        return self.lifecycles[command.component].obey(command, now)

    def tick(self, now: Now) -> list[Alert]:
        return [event for each in self.lifecycles.values() for event in each.tick(now)]

    def _observations_of(self, component: str, verdict: Verdict) -> list[Observation]:
        if verdict.state == UNKNOWN:
            return []
        details = []
        if verdict.beyond_training:
            details.append("worse than anything in training")
        if verdict.evidence:
            details.append(f"seen in {verdict.evidence}")
        observation = Observation(
            self._states[component][verdict.state],
            verdict.confidence,
            verdict.evidence,
            "; ".join(details),
            beyond_training=verdict.beyond_training,
        )
        return [observation]

    def _observe(self, name: str, observations: list[Observation], time: str) -> list[Alert]:
        if not observations:
            return []
        lifecycle = self.lifecycles[name]
        events = lifecycle.observe(observations, time)
        if _is_news(observations[-1], lifecycle):
            self.pending[name] = observations[-1].state.name
        return events

    def _count_unknown(self, name: str, is_unknown: bool, time: str) -> list[Alert]:
        lead = self._unknown_lead[name] + (1 if is_unknown else -1)
        self._unknown_lead[name] = min(max(lead, 0), self._long_unknown)
        if lead >= self._long_unknown:
            return self.lifecycles[name].set_unconfirmed(True, time)
        if lead <= self._long_unknown / 2 and not is_unknown:
            return self.lifecycles[name].set_unconfirmed(False, time)
        return []

    def _restore(self, name: str, stored: list[Observation]) -> None:
        if name != DATA and any(each.state.name not in self._states[name] for each in stored):
            return  # They are the verdicts of a model with other states.
        for observation in stored:
            if observation.running_until is not None:
                self._coverage.running_until = observation.running_until
            elif observation.unknown_windows:
                self._unknown_lead[name] = observation.unknown_windows
            else:
                self.lifecycles[name].rule.observe(observation)


def _agreeing_windows(windowing: Windowing, delay: float | None) -> int:
    """How many windows in a row span a delay, in seconds after the first of them."""
    seconds = windowing.seconds if delay is None else delay
    return 1 + math.ceil(round(seconds / windowing.period, 6))


def _is_news(observation: Observation, lifecycle: AlertLifecycle) -> bool:
    if observation.is_healthy:
        return False
    alert = lifecycle.active
    return not alert or observation.trouble != Observation.shown_by(alert).trouble
