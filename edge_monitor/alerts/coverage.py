"""A running machine is judged, or the `data` alert says that it is not.

How it works. Every live window is one of three things:

    rest         says nothing, except about troubles that show at rest too
    judged       is good, unless a sensor is left out, the data is unlike training, or some
                 component has been unknown for long
    not judged   is a trouble, whatever the reason

Running time for which no window came at all is not judged either. A sliding window that holds both
rest and work says nothing, unless the whole run has no other (see `Starts`). `Coverage` only turns
all this into observations. Their recent share then moves the alert, by the `AlertRule` of any
component.

What always holds: the reason for a missing verdict chooses the alert's state and advice, and
never whether there is an alert. A reason that this module has not heard of counts as `lost`.
"""

from typing import NamedTuple

import msgspec
from msgspec import structs

from edge_monitor.alerts.observation import Observation
from edge_monitor.alerts.starts import Starts
from edge_monitor.alerts.unknowns import UnknownCounts
from edge_monitor.config.machine import State, Windowing
from edge_monitor.protocol.messages import Alert, Diagnosis, Health
from edge_monitor.windows.schedule import Span

SHORTEST_TROUBLE = 30  # A single loss of data that lasts fewer seconds raises no alert.
# This replaces the rule's `OFTEN`, which has to allow for bursts of wrong verdicts.
OFTEN_UNJUDGED = 4
MAX_LOST_CYCLES = 5  # A longer silence is a pause, even if it lasts a whole number of cycles.
LOST_CYCLE_TOLERANCE = 1 / 60  # This is a share of a cycle.
# A machine moves without a cycle as it stops, and again as it starts up. So that the two do not
# raise an alert across a rest, the window of the start-up counts for only this much of a window.
START_UP = 0.25
SHORT_RUNS = "short_runs"


def _lost(advice: str) -> State:
    return State("lost", "critical", advice=advice)


def _unfamiliar(advice: str) -> State:
    return State("unfamiliar", "warning", advice=advice)


GOOD = State("good", "ok")
LOST = _lost("Check the gateway: the machine is not being watched.")
UNFAMILIAR = _unfamiliar("Inspect the machine; if it is sound, retrain.")
OTHER_PACE = _unfamiliar("Find out why the cycle's length has changed; if that is meant, retrain.")

STATE_BY_CAUSE = {
    "sensor": State("sensor_fault", "warning", advice="Check these sensors and their settings."),
    "unlike_training": UNFAMILIAR,
    "unknown": UNFAMILIAR,
    "aborted": OTHER_PACE,
    "changed_timing": OTHER_PACE,
    "unknown_mode": _unfamiliar("Record the machine in this mode, and retrain."),
    SHORT_RUNS: _unfamiliar("If the machine is meant to run so briefly, train a shorter window."),
    "no_cycle": _lost(
        "Inspect the machine for a jam or a dead drive. If it runs as usual, check the gateway "
        "and its cycle marks."
    ),
    "too_few_sensors": _lost(
        "Check these sensors and their gateway: the machine is not being watched."
    ),
    "two_sources": _lost("Find the second publisher of this asset's samples, and stop it."),
    "error": _lost("Read the daemon's log: the machine is not being watched."),
    "gaps": _lost("Check the gateway and the network: some of the samples do not arrive."),
    "silent": LOST,
}


class LiveWindow(NamedTuple):
    """All that the alerts need to know of a window."""

    span: Span
    finding: str
    diagnosis: Diagnosis
    health: Health | None  # An aborted cycle has none, since its samples were not looked at.


class CoverageState(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a restart needs, besides the observations, to go on as if there had been none."""

    running_until: float | None = None
    since_rest: int | None = None
    unknown_counts: dict[str, int] = {}


class Coverage:
    def __init__(
        self,
        windowing: Windowing,
        data_timeout: float,
        unknowns: UnknownCounts,
        starts: Starts,
        cycles_vary: bool,
    ) -> None:
        self._cycles_vary = cycles_vary
        self._windowing = windowing
        self._data_timeout = data_timeout
        self._unknowns = unknowns
        self._running_until: float | None = None  # The latest window ended here, if it was no rest.
        self._starts = starts

    def save(self) -> CoverageState:
        return CoverageState(self._running_until, self._starts.since_rest, self._unknowns.save())

    def restore(self, state: CoverageState) -> None:
        self._running_until = state.running_until
        self._starts.since_rest = state.since_rest
        self._unknowns.restore(state.unknown_counts)

    def observe(
        self, window: LiveWindow, alert: Alert | None, newest: Observation | None
    ) -> list[Observation]:
        """What the window, and any gap before it, say about the data.

        `alert` is the data alert if it is active, and `newest` is the observation before these.
        """
        if window.finding == "recording":
            self._running_until = None
            return [_sensor_fault(window.health) or Observation(GOOD)]
        if window.finding == "idle":
            self._running_until = None
            observations = self._too_short_run() or _observe_rest(window.health, alert, newest)
            self._starts.count(is_rest=True)
            return observations

        observations = self._gap_before(window.span)
        if not self._starts.is_starting:
            observation = _observe_running(window, self._unknowns)
            observations.append(structs.replace(observation, windows=self._weight_of(window.span)))
        self._running_until = window.span.end
        self._starts.count(is_rest=False)
        return observations

    def observe_silence(self) -> Observation:
        self._running_until = None
        return _trouble("silent", "silent")

    def _too_short_run(self) -> list[Observation]:
        if not (windows := self._starts.too_short_run):
            return []
        detail = f"the machine runs too briefly for its window of {self._windowing.seconds:g} s"
        return [_trouble(SHORT_RUNS, detail, windows=windows)]

    def _weight_of(self, span: Span) -> float:
        """How much running time the span stands for, in windows."""
        if self._starts.is_at_rest and span.kind == "unclaimed":
            return START_UP
        return min(1.0, round((span.end - span.start) / self._windowing.seconds, 3))

    def _gap_before(self, span: Span) -> list[Observation]:
        """One gap may be a pause, so it weighs too little to raise an alert by itself."""
        if self._running_until is None:
            return []
        silent_seconds = span.start - self._running_until
        if hop := self._windowing.hop:
            missed = round((span.end - self._running_until) / hop) - 1
            if missed > 0 and silent_seconds < self._data_timeout:
                windows = min(missed, max(1, SHORTEST_TROUBLE / hop))
                return [_trouble("gaps", "some stretches have no samples", windows=windows)]
            return []
        if self._cycles_vary:  # Any time may pass between them.
            return []
        cycles = silent_seconds / self._windowing.seconds
        is_whole = abs(cycles - round(cycles)) <= LOST_CYCLE_TOLERANCE
        if is_whole and 1 <= round(cycles) <= MAX_LOST_CYCLES:
            detail = f"whole cycles are missing: no samples came for {silent_seconds:.0f} s"
            return [_trouble("gaps", detail)]
        return []


def _observe_running(window: LiveWindow, unknowns: UnknownCounts) -> Observation:
    verdicts = window.diagnosis.components
    reasons = "; ".join(window.diagnosis.reasons)
    if window.finding == "too_few_sensors":
        sensors = tuple(_left_out(window.health))
        return _trouble(window.finding, f"too few sensors; {reasons}", sensors=sensors)
    if not verdicts:
        cause = window.finding or "error"
        return _trouble(cause, reasons or cause.replace("_", " "))

    all_unknown = unknowns.are_all_unknown(verdicts)
    long_unknown = unknowns.long_unknown
    if window.finding:
        observation = _trouble(window.finding, reasons)
    elif sensor_fault := _sensor_fault(window.health):
        observation = sensor_fault
    elif long_unknown or all_unknown:
        observation = _trouble("unknown", reasons)
    else:
        return Observation(GOOD)

    # A sensor's fault does not say by itself that nothing can be judged, as the other causes do.
    is_said_already = all_unknown and observation.cause != "sensor"
    if not long_unknown or is_said_already:
        return observation
    detail = f"{', '.join(long_unknown)} cannot be judged"
    if observation.detail:
        detail += f"; {observation.detail}"
    return structs.replace(observation, detail=detail, components=tuple(long_unknown))


def _observe_rest(
    health: Health | None, alert: Alert | None, newest: Observation | None
) -> list[Observation]:
    """Rest shows which sensors are absent, and proves nothing about how the machine works."""
    if alert and not _is_ended_by_rest(alert):
        return []
    if sensor_fault := _sensor_fault(health):
        # The health also remembers the other faults of the last run, which are no new evidence.
        return [sensor_fault] if "missing" in _left_out(health).values() else []
    # Rest counts only as the end of a trouble, or it would dilute the share of running time.
    if alert or (newest and newest.cause in ("sensor", "silent")):
        return [Observation(GOOD)]
    return []


def _is_ended_by_rest(alert: Alert) -> bool:
    """Whether whole data from a resting machine is proof that the trouble is over."""
    if alert.state == UNFAMILIAR.name or alert.components:
        return False
    return alert.cause not in ("no_cycle", "two_sources", "error", "gaps")


def _sensor_fault(health: Health | None) -> Observation | None:
    if not (left_out := _left_out(health)):
        return None
    faults = [f"{name} {reason.replace('_', ' ')}" for name, reason in left_out.items()]
    return _trouble("sensor", ", ".join(faults), sensors=tuple(left_out))


def _left_out(health: Health | None) -> dict[str, str]:
    """The reason for each sensor that cannot be used."""
    sensors = health.sensors if health else {}
    return {
        name: sensor.reason
        for name, sensor in sensors.items()
        if sensor.status in ("failure", "out_of_specification")
    }


def _trouble(
    cause: str, detail: str, windows: float = 1.0, sensors: tuple[str, ...] = ()
) -> Observation:
    state = STATE_BY_CAUSE.get(cause, LOST)
    return Observation(state, detail=detail, windows=windows, cause=cause, sensors=sensors)
