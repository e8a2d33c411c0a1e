"""What a detector says about one window."""

from typing import Literal, NamedTuple

from edge_monitor.protocol.messages import Status, Verdict
from edge_monitor.windows.quality import SensorProblems

# What is the matter with a window as a whole.
Finding = Literal[
    "",  # Nothing is the matter.
    "unlike_training",  # It has verdicts, which may be `unknown`.
    "changed_timing",  # It ran shorter or longer than in training. A fixed cycle gets no verdict.
    # A window with one of the others has no verdicts.
    "idle",  # The machine is at rest.
    "recording",  # The asset has no model, and is only recorded.
    "aborted",  # The next cycle began too soon.
    "no_cycle",  # The machine is not at rest, and yet it does not do its work.
    "unknown_mode",  # A tag shows a mode that training never had, or two modes in one window.
    "two_sources",
    "too_few_sensors",
    "error",
]


class Judgement(NamedTuple):
    finding: Finding
    problems: SensorProblems
    reasons: list[str]  # The words are for people, and no code may depend on them.
    verdicts: dict[str, Verdict]  # The keys are components.
    mode: str = ""

    @property
    def status(self) -> Status:
        if not self.verdicts:
            return "no_verdict"
        return "degraded" if self.reasons else "ok"
