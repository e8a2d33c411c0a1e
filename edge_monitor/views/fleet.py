"""The state of the fleet, as told by the published messages. The dashboard and `watch` show it."""

import contextlib
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from edge_monitor.config.machine import DATA, UNKNOWN
from edge_monitor.protocol.messages import (
    SEVERITIES,
    Alert,
    DaemonStatus,
    Diagnosis,
    Health,
    Severity,
)

MAX_RUNS = 200  # This many runs of verdicts are kept for each component.
SHORTEST_GAP = 2  # A pause of this many window lengths parts two runs of verdicts.
SENSORS_NAMED = 2  # The summary of an asset's data names this many, and counts the others.


class VerdictRun(NamedTuple):
    """Verdicts in a row that were the same."""

    state: str
    severity: Severity | None
    start: str
    end: str


class ComponentStatus(NamedTuple):
    """A component's active alert or, without one, its latest verdict."""

    name: str
    state: str
    alert: Alert | None
    suspect: bool = False  # The verdict is a fault, which has not raised an alert yet.
    shelved: bool = False

    @property
    def words(self) -> str:
        state = self.state.replace("_", " ")
        return f"{state}?" if self.suspect else state

    @property
    def severity(self) -> Severity:
        return self.alert.severity if self.alert else "ok"

    @property
    def urgency(self) -> int:
        """It is 0 if all is well. Of two alerts of one severity, a new one is the more urgent."""
        if not self.alert:
            return 1 if self.suspect else 0
        if self.shelved:
            return 1
        urgency = 2 * SEVERITIES.index(self.severity)
        return urgency if self.alert.acknowledged else urgency + 1


@dataclass
class AssetState:
    name: str
    version: int = 0  # This is the fleet's version when the asset last changed.
    diagnosis: Diagnosis | None = None
    judged_at: float | None = None  # The last verdict came then, on the viewer's steady clock.
    health: Health | None = None
    alerts: dict[str, Alert] = field(default_factory=dict)
    verdict_runs: dict[str, deque[VerdictRun]] = field(default_factory=dict)
    daemon: str = ""
    # `summarize` works these two out from the others.
    components: list[ComponentStatus] = field(default_factory=list)  # The worst is first.
    sort_key: tuple[int, ...] = (0,)

    @property
    def worst(self) -> ComponentStatus | None:
        """The component with the worst alert that is not shelved."""
        return next((each for each in self.components if each.alert and not each.shelved), None)

    @property
    def judged(self) -> bool:
        return any(each.state != UNKNOWN for each in self.components)

    @property
    def all_well(self) -> bool:
        has_trouble = any(each.urgency for each in self.components)
        has_unknown = any(each.state == UNKNOWN and each.name != DATA for each in self.components)
        return self.judged and not has_trouble and not has_unknown

    @property
    def is_only_recorded(self) -> bool:
        return bool(self.health and self.health.reason == "recording")

    @property
    def has_data_trouble(self) -> bool:
        return bool(self.health and self.health.status != "good")

    @property
    def data(self) -> str:
        """The health of the data, in a few words."""
        health = self.health
        if not health:
            return "none yet"
        faults = [
            f"{name} {sensor.reason}"
            for name, sensor in health.sensors.items()
            if sensor.status != "good"
        ]
        if health.status == "failure" or not faults:
            return health.reason.replace("_", " ") or "good"
        named = ", ".join(faults[:SENSORS_NAMED]).replace("_", " ")
        others = len(faults) - SENSORS_NAMED
        return f"{named} and {others} more" if others > 0 else named

    def note(self, diagnosis: Diagnosis, now: float) -> None:
        earlier = self.diagnosis
        self.diagnosis = diagnosis
        if diagnosis.components:
            self.judged_at = now
        if earlier and diagnosis.start < earlier.start:  # The asset's clock has been set back.
            self.verdict_runs.clear()
            earlier = None

        start = diagnosis.start
        goes_on = False
        if earlier and earlier.components and _gap(earlier, diagnosis) < SHORTEST_GAP:
            goes_on = True
            start = earlier.end  # Sliding windows overlap, and cycles have short pauses between.
        for name, verdict in diagnosis.components.items():
            runs = self.verdict_runs.setdefault(name, deque(maxlen=MAX_RUNS))
            if goes_on and runs and runs[-1].state == verdict.state:
                runs[-1] = runs[-1]._replace(end=diagnosis.end)
            else:
                runs.append(VerdictRun(verdict.state, verdict.severity, start, diagnosis.end))

    def forget_verdicts(self) -> None:
        self.diagnosis = None
        self.judged_at = None
        self.verdict_runs = {}
        self.summarize()

    def summarize(self) -> None:
        names = self.verdict_runs | self.alerts
        statuses = filter(None, map(self._status_of, names))
        self.components = sorted(statuses, key=lambda each: -each.urgency)
        # The final zero puts an asset with a further trouble before one without.
        self.sort_key = (*(-each.urgency for each in self.components if each.urgency), 0)

    def _status_of(self, name: str) -> ComponentStatus | None:
        verdicts = self.diagnosis.components if self.diagnosis else {}
        alert = self.alerts.get(name)
        shelved = bool(alert and alert.shelved)
        if alert and alert.active:
            return ComponentStatus(name, alert.state, alert, shelved=shelved)
        if verdict := verdicts.get(name):
            suspect = verdict.severity not in (None, "ok")
            return ComponentStatus(name, verdict.state, None, suspect, shelved)
        if shelved or (name != DATA and not verdicts):
            return ComponentStatus(name, UNKNOWN, None, shelved=shelved)
        return None


class FleetState:
    """Its versions rise with each change, so that a view draws only what is newer than it has."""

    def __init__(self) -> None:
        self.assets: dict[str, AssetState] = {}
        self.daemons: dict[str, DaemonStatus] = {}
        self.version = 0
        self.alerts_version = 0  # This is `version` when any alert or model last changed.

    def worst_first(self) -> list[AssetState]:
        return sorted(self.assets.values(), key=lambda asset: (asset.sort_key, asset.name))

    def hear(self, topic: str, payload: bytes, now: float) -> None:
        """Whatever is not one of the daemon's messages is passed over."""
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            match topic.split("/")[1:]:
                case ["_daemon", _]:
                    self._hear_daemon(msgspec.json.decode(payload, type=DaemonStatus))
                case [name, "diagnosis"]:
                    self._hear_diagnosis(name, msgspec.json.decode(payload, type=Diagnosis), now)
                case [name, "health"] if payload:
                    health = msgspec.json.decode(payload, type=Health)
                    self.touch(name).health = health
                case [name, "alerts", component] if payload:
                    self._hear_alert(name, component, msgspec.json.decode(payload, type=Alert))
                # An empty payload deletes what the broker retains.
                case [name, "health"] if name in self.assets:
                    self.touch(name).health = None
                    self._forget_if_gone(name)
                case [name, "alerts", component] if name in self.assets:
                    self._hear_alert(name, component, None)
                    self._forget_if_gone(name)

    def note_daemon(self, status: DaemonStatus) -> None:
        before = self.daemons.get(status.name)
        self.daemons[status.name] = status
        self.version += 1
        if before and before.models == status.models and before.status == status.status:
            return
        removed = before.models.keys() - status.models.keys() if before else set()
        for name in removed & self.assets.keys():
            if self.assets[name].daemon == status.name:
                del self.assets[name]
        for name, model in status.models.items():
            asset = self.touch(name)
            if asset.diagnosis and asset.diagnosis.model != model:
                asset.forget_verdicts()
            # The asset may have moved to another daemon, which then keeps it.
            if status.status == "online" or not asset.daemon:
                asset.daemon = status.name
        self.alerts_version = self.version

    def touch(self, name: str) -> AssetState:
        """Give the asset, which is added if it is new, and count it as changed."""
        if name not in self.assets:
            self.assets[name] = AssetState(name)
        self.version += 1
        self.assets[name].version = self.version
        return self.assets[name]

    def _hear_daemon(self, status: DaemonStatus) -> None:
        before = self.daemons.get(status.name)
        if before and status.status == "offline":
            # A last will may be cut short, or older than a reload.
            status = msgspec.structs.replace(status, models=before.models)
        self.note_daemon(status)

    def _hear_diagnosis(self, name: str, diagnosis: Diagnosis, now: float) -> None:
        if diagnosis.backlog:  # It is history, and says nothing of the machine now.
            return
        asset = self.touch(name)
        asset.note(diagnosis, now)
        asset.summarize()

    def _hear_alert(self, name: str, component: str, alert: Alert | None) -> None:
        asset = self.touch(name)
        if alert:
            asset.alerts[component] = alert
        else:
            asset.alerts.pop(component, None)
        asset.summarize()
        self.alerts_version = self.version

    def _forget_if_gone(self, name: str) -> None:
        asset = self.assets[name]
        if not (asset.daemon or asset.alerts or asset.health):
            del self.assets[name]


def _gap(earlier: Diagnosis, later: Diagnosis) -> float:
    """The pause between two windows, in lengths of a window."""
    ended = datetime.fromisoformat(earlier.end)
    start = datetime.fromisoformat(later.start)
    length = datetime.fromisoformat(later.end) - start
    return (start - ended) / max(length, timedelta(milliseconds=1))
