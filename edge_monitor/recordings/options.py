"""What a recording's files may leave unsaid."""

from pathlib import Path
from typing import Literal, NamedTuple


class Options(NamedTuple):
    labels: Path | None = None
    dates: Literal["dmy", "mdy"] | None = None
    timezone: str | None = None  # of times that have none
    hold: float = 0.0  # seconds for which a value stands, where only changes were stored
