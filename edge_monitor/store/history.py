"""Reads the history of alert events, also while the daemon is writing it."""

import contextlib
import sqlite3
from pathlib import Path

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.protocol.messages import Alert
from edge_monitor.store.database import as_bytes
from edge_monitor.store.rows import read_alert

STATE_FILE = "state.sqlite"
ALL = -1  # SQLite's LIMIT takes this for no limit.


def read_history(folder: Path, asset: str | None = None, last: int = ALL) -> list[Alert]:
    """Give the `last` events, oldest first.

    A row that cannot be decoded is passed over. The daemon names it and sets it aside at its start.
    """
    path = folder / STATE_FILE
    where = "WHERE asset = :asset" if asset else ""
    query = f"SELECT {as_bytes('event')} FROM history {where} ORDER BY rowid DESC LIMIT :last"
    try:
        path.stat()  # This gives the cause, which SQLite would not.
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            rows = db.execute(query, {"asset": asset, "last": last}).fetchall()
    except OSError as error:
        raise UserError(
            f"cannot read {path}: {error.strerror}; run this on the daemon's box, with its rights"
        ) from None
    except sqlite3.Error as error:
        raise Failure(f"cannot read {path}: {error}") from None
    events = []
    for (event,) in reversed(rows):
        with contextlib.suppress(ValueError):
            events.append(read_alert(event))
    return events
