"""What a window says about one component, or about the data. Alerts follow these."""

from typing import NamedTuple

import msgspec

from edge_monitor.config.machine import State
from edge_monitor.protocol.messages import SEVERITIES, Alert, Evidence


class Rank(NamedTuple):
    """Orders observations from healthy to worst."""

    severity: int
    is_aggravated: bool


class Observation(msgspec.Struct, frozen=True, array_like=True):
    """It stands for one window, or for a run of like windows.

    It is stored as an array in the runtime state, so a new field goes last and has a default.
    """

    state: State
    confidence: float = 1.0
    evidence: Evidence | None = None
    detail: str = ""
    windows: float = 1.0  # An aborted cycle counts as a part of one.
    beyond_training: bool = False
    # These three describe a trouble with the data, as the fields of `Alert` do.
    cause: str = ""
    sensors: tuple[str, ...] = ()
    components: tuple[str, ...] = ()

    @classmethod
    def shown_by(cls, alert: Alert) -> "Observation":
        return cls(
            State(alert.state, alert.severity),
            beyond_training=alert.beyond_training,
            cause=alert.cause,
            sensors=alert.sensors,
            components=alert.components,
        )

    @property
    def is_healthy(self) -> bool:
        return self.state.severity == "ok"

    @property
    def is_aggravated(self) -> bool:
        """Whether it is worse than its state says: beyond training, or with components unjudged."""
        return self.beyond_training or bool(self.components)

    @property
    def rank(self) -> Rank:
        return Rank(SEVERITIES.index(self.state.severity), self.is_aggravated)

    @property
    def trouble(self) -> tuple[object, ...]:
        """This is equal for observations that differ only in their wording and their figures."""
        return self.state.name, self.beyond_training, self.cause, self.sensors, self.components

    def shows(self, other: "Observation") -> bool:
        """Whether this is the other's trouble, or a worse one."""
        return self.trouble == other.trouble or self.rank > other.rank


def trouble_of(alert: Alert) -> tuple[object, ...]:
    """The `trouble` of `Observation.shown_by(alert)`. This spares each window that object."""
    return alert.state, alert.beyond_training, alert.cause, alert.sensors, alert.components
