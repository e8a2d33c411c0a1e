"""One asset's alerts: one for each component, and one named `data` on whether it is watched.

Each alert has an `AlertLifecycle`, which asks its `AlertRule` what to show. `Alerts` hands every
component its verdicts, hands the data alert what `Coverage` observes, and routes commands.
"""

import math
from collections.abc import Collection, Iterable, Mapping

from edge_monitor.alerts.coverage import (
    GOOD,
    OFTEN_UNJUDGED,
    SHORT_RUNS,
    SHORTEST_TROUBLE,
    Coverage,
    LiveWindow,
)
from edge_monitor.alerts.lifecycle import AlertLifecycle, Declined
from edge_monitor.alerts.observation import Observation
from edge_monitor.alerts.rules import AlertRule
from edge_monitor.alerts.starts import Starts
from edge_monitor.alerts.unknowns import UnknownCounts
from edge_monitor.base.errors import suggest
from edge_monitor.base.now import Now
from edge_monitor.config.machine import DATA, UNKNOWN, Machine, Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Alert, Command, Diagnosis, Verdict

BEYOND_TRAINING = "worse than anything in training"


def withdraw(latest: Alert, reason: str, now: Now) -> list[Alert]:
    """The events that end an alert, and its shelf, which no verdict could ever clear."""
    lifecycle = AlertLifecycle(latest.asset, latest.component, GOOD, AlertRule(1, 1))
    lifecycle.adopt(latest, now)
    return lifecycle.withdraw(reason, now)


class Alerts:
    def __init__(
        self,
        asset: str,
        machine: Machine,
        settings: Asset,
        switches: Collection[str] = (),
        cycles_vary: bool = False,
    ) -> None:
        """`switches` are those of the machine's components that stand for a switch."""
        windowing = settings.windowing(machine)
        # By default, the first and the last of the agreeing windows share no sample.
        by_default = _agreeing_windows(windowing, None)
        overlap = by_default - 1  # One instant lies in this many windows.
        to_raise = _agreeing_windows(windowing, settings.raise_after)
        to_clear = _agreeing_windows(windowing, settings.clear_after)
        to_raise_data = max(by_default, _agreeing_windows(windowing, SHORTEST_TROUBLE))

        self.lifecycles: dict[str, AlertLifecycle] = {}
        for name, component in machine.components.items():
            rule = AlertRule(to_raise, to_clear, overlap)
            self.lifecycles[name] = AlertLifecycle(asset, name, component.states[0], rule)
        data_rule = AlertRule(to_raise_data, by_default, overlap, OFTEN_UNJUDGED)
        self.lifecycles[DATA] = AlertLifecycle(asset, DATA, GOOD, data_rule)

        self._states = {
            name: {state.name: state for state in component.states}
            for name, component in machine.components.items()
        }
        self._unknowns = UnknownCounts(machine.components, switches, overlap)
        self._starts = Starts(windowing, overlap)
        self.coverage = Coverage(
            windowing, settings.data_timeout, self._unknowns, self._starts, cycles_vary
        )
        # This has the faulty state of the latest window, for each alert that does not show it.
        self.pending: dict[str, str] = {}

    @property
    def observations(self) -> dict[str, list[Observation]]:
        """The recent observations of each alert, for `resume`."""
        return {name: [*each.rule.recent.observations] for name, each in self.lifecycles.items()}

    @property
    def undecided(self) -> bool:
        """Whether a latest observation is a faulty state that its alert does not show."""
        return any(
            _is_news(newest, lifecycle)
            for lifecycle in self.lifecycles.values()
            if (newest := lifecycle.rule.recent.newest)
        )

    def resume(
        self, latest: Iterable[Alert], observations: Mapping[str, list[Observation]], now: Now
    ) -> list[Alert]:
        """Carry on from an earlier process or model, and clear what this model cannot judge."""
        for name in observations.keys() & self.lifecycles.keys():
            self._restore(name, observations[name])
        events = []
        for alert in latest:
            if alert.component in self.lifecycles:
                self.lifecycles[alert.component].adopt(alert, now)
            else:
                events += withdraw(alert, "no longer watched", now)
        return events

    def keep_expiries(self, before: "Alerts") -> None:
        for name in self.lifecycles.keys() & before.lifecycles.keys():
            self.lifecycles[name].keep_expiry(before.lifecycles[name])

    def on_window(self, window: LiveWindow) -> list[Alert]:
        if window.finding == "idle" and self._starts.stopping_windows:
            # A component that the latest window did not fault has no verdict from the stop.
            for name in {*self.pending, DATA}:
                self._forget_stop(self.lifecycles[name])
            self.pending = {}
        events = [] if self._starts.is_starting else self.on_diagnosis(window.diagnosis)
        data = self.lifecycles[DATA]
        for observation in self.coverage.observe(window, data.active, data.rule.recent.newest):
            events += self._observe(DATA, observation, window.diagnosis.end)
        return events

    def on_diagnosis(self, diagnosis: Diagnosis) -> list[Alert]:
        """Move the components' alerts. `on_window` does this, and moves the data alert too."""
        self.pending = {}
        # A verdict that cannot be read must fail before any alert has moved unannounced.
        observations = {
            name: self._observation_of(name, verdict)
            for name, verdict in diagnosis.components.items()
        }
        events = []
        for name, observation in observations.items():
            if observation:
                events += self._observe(name, observation, diagnosis.end)
            self._unknowns.count(name, is_unknown=observation is None)
            if self.lifecycles[name].active:
                events += self._update_doubt(name, diagnosis.end)
        return events

    def on_silence(self, time: str) -> list[Alert]:
        data = self.lifecycles[DATA]
        data.rule.recent.fill_with(self.coverage.observe_silence())
        return data.follow_rule(time)

    def on_command(self, command: Command, now: Now) -> list[Alert]:
        if command.component not in self.lifecycles:
            hint = suggest(command.component, self.lifecycles)
            raise Declined(f"there is no such component; {hint}")
        return self.lifecycles[command.component].obey(command, now)

    def tick(self, now: Now) -> list[Alert]:
        return [event for each in self.lifecycles.values() for event in each.tick(now)]

    def _observation_of(self, component: str, verdict: Verdict) -> Observation | None:
        states = self._states[component]
        if verdict.state == UNKNOWN:
            return None
        detail = f"seen in {verdict.evidence}" if verdict.evidence else ""
        if verdict.beyond_training:
            detail = f"{BEYOND_TRAINING}; {detail}" if detail else BEYOND_TRAINING
        return Observation(
            states[verdict.state],
            verdict.confidence,
            verdict.evidence,
            detail,
            beyond_training=verdict.beyond_training,
        )

    def _observe(self, name: str, observation: Observation, time: str) -> list[Alert]:
        lifecycle = self.lifecycles[name]
        events = lifecycle.observe(observation, time)
        if _is_news(observation, lifecycle):
            self.pending[name] = observation.state.name
        return events

    def _forget_stop(self, lifecycle: AlertLifecycle) -> None:
        """What seemed wrong only in the windows just before a rest was the machine stopping."""
        lifecycle.rule.recent.forget_brief_spell(
            lambda each: _is_news(each, lifecycle) and each.cause != SHORT_RUNS,
            self._starts.stopping_windows,
        )

    def _update_doubt(self, name: str, time: str) -> list[Alert]:
        if self._unknowns.is_long_unknown(name):
            return self.lifecycles[name].set_unconfirmed(True, time)
        if self._unknowns.is_judged_again(name):
            return self.lifecycles[name].set_unconfirmed(False, time)
        return []

    def _restore(self, name: str, stored: list[Observation]) -> None:
        if name != DATA and any(each.state.name not in self._states[name] for each in stored):
            return  # They are the verdicts of a model with other states.
        for observation in stored:
            self.lifecycles[name].rule.recent.add(observation)


def _agreeing_windows(windowing: Windowing, delay: float | None) -> int:
    """How many windows in a row span a delay, in seconds after the first of them."""
    seconds = windowing.seconds if delay is None else delay
    return 1 + math.ceil(round(seconds / windowing.period, 6))


def _is_news(observation: Observation, lifecycle: AlertLifecycle) -> bool:
    return not observation.is_healthy and not lifecycle.shows(observation)
