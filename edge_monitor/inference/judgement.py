"""What a detector says about one window."""

from typing import Literal, NamedTuple

from edge_monitor.protocol.messages import Status, Verdict
from edge_monitor.windows.quality import SensorProblems

# What is the matter with a window as a whole.
Finding = Literal[
    "", "idle", "aborted", "no_cycle", "too_few_sensors", "unlike_training", "error", "recording"
]


class Judgement(NamedTuple):
    finding: Finding
    problems: SensorProblems
    reasons: list[str]
    verdicts: dict[str, Verdict]

    @property
    def status(self) -> Status:
        return "no_verdict" if not self.verdicts else "degraded" if self.reasons else "ok"
