"""What must outlive the process, in SQLite: each alert's latest event, and the unsent ones."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from edge_monitor.errors import Failure, UserError
from edge_monitor.messages import Alert

FORMAT = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE alerts (asset TEXT, component TEXT, event BLOB, PRIMARY KEY (asset, component));
CREATE TABLE outbox (asset TEXT, component TEXT, seq INTEGER, event BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    """For one thread at a time."""

    def __init__(self, folder: Path) -> None:
        path = folder / "state.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
            # The lock is then held until the process ends, which keeps a second daemon out.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript(SCHEMA)
        except OSError as error:
            raise UserError(f"cannot create {folder}: {error.strerror}; set state_dir") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UserError(f"another daemon uses {folder}; set another state_dir") from None
            raise Failure(f"cannot open {path}: {error}") from None
        if version > FORMAT:
            raise UserError(f"{path} was written by a later release; upgrade Edge Monitor")

    def latest(self, asset: str) -> list[Alert]:
        return self._alerts("SELECT event FROM alerts WHERE asset = ?", asset)

    def unsent(self) -> list[Alert]:
        return self._alerts("SELECT event FROM outbox ORDER BY rowid")

    def add(self, alerts: Iterable[Alert]) -> None:
        """Commit the new state together with the duty to publish it."""
        with self._db:
            for alert in alerts:
                key, event = (alert.asset, alert.component), alert.encode()
                self._db.execute("REPLACE INTO alerts VALUES (?, ?, ?)", (*key, event))
                self._db.execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", (*key, alert.seq, event))

    def mark_sent(self, alerts: Iterable[Alert]) -> None:
        with self._db:
            self._db.executemany(
                "DELETE FROM outbox WHERE asset = ? AND component = ? AND seq = ?",
                [(alert.asset, alert.component, alert.seq) for alert in alerts],
            )

    def close(self) -> None:
        self._db.close()

    def _alerts(self, query: str, *values: str) -> list[Alert]:
        return [msgspec.json.decode(row[0], type=Alert) for row in self._db.execute(query, values)]
