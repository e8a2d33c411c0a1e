"""Where a model cuts the cycles of tables with no marks."""

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.errors import UserError
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.recordings.diagnose import cut_windows
from edge_monitor.recordings.recording import Recording


def model_starts(bundle: Bundle, tables: list[Recording]) -> list[Doubles]:
    """Each table's starts in its own time, as the daemon's aligner finds them."""
    found = [table.starts if table.marked else _starts(bundle, table) for table in tables]
    starts = [each for each in found if each is not None]
    if not any(map(len, starts)):
        raise UserError(
            f"the recording has no marks, and {bundle.name} finds none of its cycles in the "
            "signals; give the table a `cycle` column, or check that it is of this machine"
        )
    return starts


def _starts(bundle: Bundle, table: Recording) -> Doubles:
    assert table.starts is not None
    windows = cut_windows(table, bundle, Asset(model=bundle.name), table.starts, False)
    spans = [window.span for window in windows if window.span.kind != "unclaimed"]
    return np.unique([span.start for span in spans])
