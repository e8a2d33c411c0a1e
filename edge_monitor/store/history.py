"""Reads the history of alert events, also while the daemon is writing it."""

import contextlib
import sqlite3
from pathlib import Path

import msgspec

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.protocol.messages import Alert

STATE_FILE = "state.sqlite"


def read_history(folder: Path, asset: str | None = None, last: int = -1) -> list[Alert]:
    """The `last` events, oldest first."""
    path = folder / STATE_FILE
    where, values = ("WHERE asset = ?", [asset]) if asset else ("", [])
    query = f"SELECT event FROM history {where} ORDER BY rowid DESC LIMIT ?"
    try:
        path.stat()  # for the cause, which SQLite would not give
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            rows = db.execute(query, [*values, last]).fetchall()
        return [msgspec.json.decode(event, type=Alert) for (event,) in reversed(rows)]
    except OSError as error:
        raise UserError(
            f"cannot read {path}: {error.strerror}; run this on the daemon's box, with its rights"
        ) from None
    except (sqlite3.Error, ValueError) as error:
        raise Failure(f"cannot read {path}: {error}") from None
