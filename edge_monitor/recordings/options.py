"""How to read a recording, where its files leave that open."""

from pathlib import Path
from typing import Literal, NamedTuple


class Options(NamedTuple):
    labels: Path | None = None
    dates: Literal["dmy", "mdy"] | None = None
    timezone: str | None = None  # The zone of times that name none.
    hold: float = 0.0  # Seconds for which a value stands, where only changes were stored.
    # The samples outside the cycles are read too. Otherwise only their place in time is noted,
    # since they may be most of a table, and training has no use for them.
    every_sample: bool = False
