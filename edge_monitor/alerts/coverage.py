"""A running machine is judged, or the `data` alert says that it is not.

Every live window is one of three things:

    rest         says nothing, except about troubles that show at rest too
    judged       is good, unless a sensor is left out, the data is unlike training, or some
                 component has been unknown for long
    not judged   is a trouble, whatever the reason

Running time for which no window came at all is not judged either. `Coverage` only turns all this
into observations. Their recent share then moves the alert, by the `AlertRule` of any component.

What always holds: the reason for a missing verdict chooses the alert's state and advice, and
never whether there is an alert. A reason that this module has not heard of counts as `lost`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from edge_monitor.alerts.rules import Observation
from edge_monitor.config.machine import UNKNOWN, State, Windowing
from edge_monitor.protocol.messages import Diagnosis, Health

SHORTEST_TROUBLE = 30  # Seconds. One shorter loss of data raises no alert.
MAX_LOST_CYCLES = 5  # A longer silence is a pause, even if it lasts a whole number of cycles.
LOST_CYCLE_TOLERANCE = 1 / 60  # This is a share of a cycle.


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

    start: float
    end: float
    finding: str
    diagnosis: Diagnosis
    health: Health | None  # An aborted cycle has none, since its samples were not looked at.


class Coverage:
    def __init__(self, windowing: Windowing, data_timeout: float) -> None:
        self.running_until: float | None = None  # The latest window's end, unless it was rest.
        self._windowing = windowing
        self._data_timeout = data_timeout

    def observe(
        self,
        window: LiveWindow,
        long_unknown: Sequence[str],
        alerted: Observation | None,
        newest: Observation | None,
    ) -> list[Observation]:
        """What the window, and any gap before it, say about the data.

        `long_unknown` names components. `alerted` is what the data alert shows if it is active,
        and `newest` is the observation before these.
        """
        if window.finding == "recording":
            self.running_until = None
            return [_sensor_fault(window.health) or Observation(GOOD)]
        if window.finding == "idle":
            self.running_until = None
            return _observe_rest(window.health, alerted, newest)
        gaps = self._gap_before(window)
        self.running_until = window.end
        share = min(1.0, round((window.end - window.start) / self._windowing.seconds, 3))
        return [*gaps, _observe_running(window, long_unknown)._replace(windows=share)]

    def observe_silence(self) -> Observation:
        self.running_until = None
        return _trouble("silent", "silent")

    def _gap_before(self, window: LiveWindow) -> list[Observation]:
        """One gap may be a pause, so it weighs too little to raise an alert by itself."""
        if self.running_until is None:
            return []
        length, hop = self._windowing.seconds, self._windowing.hop
        silent_seconds = window.start - self.running_until
        if hop:
            missed = round((window.end - self.running_until) / hop) - 1
            if missed > 0 and silent_seconds < self._data_timeout:
                windows = min(missed, max(1, SHORTEST_TROUBLE / hop))
                return [_trouble("gaps", "some stretches have no samples", windows=windows)]
            return []
        cycles = silent_seconds / length
        is_whole = abs(cycles - round(cycles)) <= LOST_CYCLE_TOLERANCE
        if is_whole and 1 <= round(cycles) <= MAX_LOST_CYCLES:
            detail = f"whole cycles are missing: no samples came for {silent_seconds:.0f} s"
            return [_trouble("gaps", detail)]
        return []


def _observe_running(window: LiveWindow, long_unknown: Sequence[str]) -> Observation:
    verdicts = window.diagnosis.components
    reasons = "; ".join(window.diagnosis.reasons) or window.finding.replace("_", " ")
    if window.finding == "too_few_sensors":
        sensors = tuple(_left_out(window.health))
        return _trouble(window.finding, f"too few sensors; {reasons}")._replace(sensors=sensors)
    if not verdicts:
        return _trouble(window.finding or "error", reasons)

    if window.finding == "unlike_training":
        observation = _trouble(window.finding, reasons)
    elif sensor_fault := _sensor_fault(window.health):
        observation = sensor_fault
    elif long_unknown or all(verdict.state == UNKNOWN for verdict in verdicts.values()):
        observation = _trouble("unknown", reasons)
    else:
        return Observation(GOOD)

    unknown = [name for name, verdict in verdicts.items() if verdict.state == UNKNOWN]
    # Where all are unknown, the alert has said so from the start, and naming them is no news.
    if not long_unknown or len(unknown) == len(verdicts):
        return observation
    unwatched = f"{', '.join(long_unknown)} cannot be judged"
    detail = "; ".join(filter(None, [unwatched, observation.detail]))
    return observation._replace(detail=detail, components=tuple(long_unknown))


def _observe_rest(
    health: Health | None, alerted: Observation | None, newest: Observation | None
) -> list[Observation]:
    """Rest shows which sensors are absent, and proves nothing about how the machine works."""
    if alerted and not _is_ended_by_rest(alerted):
        return []
    if sensor_fault := _sensor_fault(health):
        # The health also remembers the other faults of the last run, which are no new evidence.
        return [sensor_fault] if "missing" in _left_out(health).values() else []
    # Rest counts only as the end of a trouble, or it would dilute the share of running time.
    if alerted or (newest and newest.cause in ("sensor", "silent")):
        return [Observation(GOOD)]
    return []


def _is_ended_by_rest(trouble: Observation) -> bool:
    """Whether whole data from a resting machine is proof that the trouble is over."""
    if trouble.state.name == UNFAMILIAR.name or trouble.components:
        return False
    return trouble.cause not in ("no_cycle", "two_sources", "error", "gaps")


def _sensor_fault(health: Health | None) -> Observation | None:
    if not (left_out := _left_out(health)):
        return None
    faults = [f"{name} {reason.replace('_', ' ')}" for name, reason in left_out.items()]
    return _trouble("sensor", ", ".join(faults))._replace(sensors=tuple(left_out))


def _left_out(health: Health | None) -> dict[str, str]:
    """The reason for each sensor that cannot be used."""
    sensors = health.sensors if health else {}
    return {
        name: sensor.reason
        for name, sensor in sensors.items()
        if sensor.status in ("failure", "out_of_specification")
    }


def _trouble(cause: str, detail: str, windows: float = 1.0) -> Observation:
    return Observation(STATE_BY_CAUSE.get(cause, LOST), detail=detail, windows=windows, cause=cause)
