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

MAX_SPELLS = 200  # of each component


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
    suspect: bool = False  # the verdict is a fault, which is not yet confirmed
    shelved: bool = False

    @property
    def words(self) -> str:
        return self.state.replace("_", " ") + "?" * self.suspect

    @property
    def severity(self) -> Severity:
        return self.alert.severity if self.alert else "ok"

    @property
    def urgency(self) -> int:
        if not self.alert:
            return int(self.suspect)
        return (
            1
            if self.shelved
            else 2 * SEVERITIES.index(self.severity) + (not self.alert.acknowledged)
        )


@dataclass
class AssetState:
    name: str
    version: int = 0
    diagnosis: Diagnosis | None = None
    judged_at: float | None = None  # when the last verdict came, on the viewer's steady clock
    health: Health | None = None
    alerts: dict[str, Alert] = field(default_factory=dict)
    spells: dict[str, deque[VerdictRun]] = field(default_factory=dict)
    daemon: str = ""
    standings: list[ComponentStatus] = field(default_factory=list)  # worst first
    order: tuple[int, ...] = (0,)

    @property
    def worst(self) -> ComponentStatus | None:
        return next((s for s in self.standings if s.alert and not s.shelved), None)

    @property
    def judged(self) -> bool:
        return any(standing.state != UNKNOWN for standing in self.standings)

    @property
    def all_well(self) -> bool:
        doubts = (
            s.urgency or s.state == UNKNOWN for s in self.standings if s.name != DATA or s.alert
        )
        return self.judged and not any(doubts)

    @property
    def data(self) -> str:
        """The health of the data, in a few words."""
        if not (health := self.health):
            return "none yet"
        bad = [f"{name} {s.reason}" for name, s in health.sensors.items() if s.status != "good"]
        if health.status == "failure" or not bad:
            return health.reason.replace("_", " ") or "good"
        return ", ".join(bad[:2]).replace("_", " ") + f" and {len(bad) - 2} more" * (len(bad) > 2)

    def note(self, diagnosis: Diagnosis, now: float) -> None:
        earlier, self.diagnosis = self.diagnosis, diagnosis
        if earlier and diagnosis.start < earlier.start:
            self.spells.clear()  # its clock has been set back
        if diagnosis.components:
            self.judged_at = now
        start = diagnosis.start
        if (
            goes_on := earlier
            and earlier.components
            and self.spells
            and _gap(earlier, diagnosis) < 2
        ):
            start = earlier.end  # sliding windows overlap, and cycles have short pauses between
        for name, verdict in diagnosis.components.items():
            spells = self.spells.setdefault(name, deque(maxlen=MAX_SPELLS))
            spell = VerdictRun(verdict.state, verdict.severity, start, diagnosis.end)
            if goes_on and spells and spells[-1].state == spell.state:
                spell = spell._replace(start=spells.pop().start)
            spells.append(spell)

    def take_stock(self) -> None:
        verdicts = self.diagnosis.components if self.diagnosis else {}
        standings = []
        for name in {**self.spells, **self.alerts}:
            alert, verdict = self.alerts.get(name), verdicts.get(name)
            shelved = bool(alert and alert.shelved)
            if alert and alert.active:
                standings.append(ComponentStatus(name, alert.state, alert, shelved=shelved))
            elif verdict:
                suspect = verdict.severity not in (None, "ok")
                standings.append(ComponentStatus(name, verdict.state, None, suspect, shelved))
            elif shelved or (name != DATA and not verdicts):
                standings.append(ComponentStatus(name, UNKNOWN, None, shelved=shelved))
        self.standings = sorted(standings, key=lambda standing: -standing.urgency)
        self.order = (*(-each.urgency for each in self.standings if each.urgency), 0)


class FleetState:
    def __init__(self) -> None:
        self.assets: dict[str, AssetState] = {}
        self.daemons: dict[str, DaemonStatus] = {}
        self.version = self.alerts_version = 0  # of the last change

    def worst_first(self) -> list[AssetState]:
        return sorted(self.assets.values(), key=lambda asset: (asset.order, asset.name))

    def hear(self, topic: str, payload: bytes, now: float) -> None:
        """Whatever is not one of the daemon's messages is passed over."""
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            match topic.split("/")[1:]:
                case ["_daemon", _]:
                    status = msgspec.json.decode(payload, type=DaemonStatus)
                    if status.status == "offline" and (before := self.daemons.get(status.name)):
                        # A last will may be cut short, or older than a reload.
                        status = msgspec.structs.replace(status, models=before.models)
                    self.note_daemon(status)
                    return
                case [name, "diagnosis"]:
                    diagnosis = msgspec.json.decode(payload, type=Diagnosis)
                    self.touch(name).note(diagnosis, now)
                case [name, "health"]:
                    self.touch(name).health = msgspec.json.decode(payload, type=Health)
                case [name, "alerts", component] if not payload:  # deleted from the broker
                    self.touch(name).alerts.pop(component, None)
                case [name, "alerts", component]:
                    self.touch(name).alerts[component] = msgspec.json.decode(payload, type=Alert)
                    self.alerts_version = self.version
                case _:
                    return
            self.assets[name].take_stock()

    def note_daemon(self, status: DaemonStatus) -> None:
        before, self.daemons[status.name] = self.daemons.get(status.name), status
        self.version += 1
        if before and before.models == status.models and status.status == before.status:
            return
        for name in before.models.keys() - status.models.keys() if before else ():
            if name in self.assets and self.assets[name].daemon == status.name:
                del self.assets[name]
        for name in status.models:
            asset = self.touch(name)
            if asset.diagnosis and asset.diagnosis.model != status.models[name]:
                asset.diagnosis, asset.judged_at, asset.spells = None, None, {}
                asset.take_stock()
            if status.status == "online" or not asset.daemon:  # it may have moved to another
                asset.daemon = status.name
        self.alerts_version = self.version

    def touch(self, name: str) -> AssetState:
        asset = self.assets.get(name) or self.assets.setdefault(name, AssetState(name))
        asset.version = self.version = self.version + 1
        return asset


def _gap(earlier: Diagnosis, later: Diagnosis) -> float:
    """In lengths of a window."""
    ended, start, end = map(datetime.fromisoformat, (earlier.end, later.start, later.end))
    return (start - ended) / max(end - start, timedelta(milliseconds=1))
