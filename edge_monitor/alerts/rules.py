"""The raise and clear delays, counted in windows.

Each component keeps its latest judged verdicts. Once enough in a row agree:

    all the healthy state               → cleared
    all the same other state            → raised or changed
    all worse than now, but differing   → raised or changed, at the mildest of them
"""

from collections import deque
from typing import NamedTuple

from edge_monitor.config.machine import DATA, State
from edge_monitor.protocol.messages import SEVERITIES, Alert, Evidence


class Observation(NamedTuple):
    state: State
    confidence: float = 1.0
    evidence: Evidence | None = None
    why: str = ""


class AlertRule:
    def __init__(self, to_raise: int, to_clear: int) -> None:
        self._needed = (to_raise, to_clear)
        self.recent: deque[Observation] = deque(maxlen=max(self._needed))

    def reached(self, latest: Alert | None) -> Observation | None:
        """The newest sighting of the state that the alert must move to, if any."""
        if not (recent := self.recent):
            return None
        newest = recent[-1].state
        current = latest if latest and latest.active else None
        if not current and newest.severity == "ok":
            return None
        needed = self._needed[newest.severity == "ok"]
        if len(recent) < needed:
            return None
        if current and newest.name == current.state:
            # The same trouble with other sensors is news, since someone must go to those.
            why = recent[-1].why
            moved = current.component == DATA and why and not current.message.endswith(f"({why})")
            return recent[-1] if moved and [*recent][-needed:] == [recent[-1]] * needed else None
        states = [recent[-back].state for back in range(1, needed + 1)]
        mildest = min(states, key=lambda state: (rank(state), -states.count(state)))
        if states.count(newest) == needed or rank(mildest) > (rank(current) if current else 0):
            return recent[-1 - states.index(mildest)]
        return None


def rank(judged: State | Alert) -> int:
    return SEVERITIES.index(judged.severity)
