"""Rows held in memory and mirrored in an SQLite file, whose failures never reach the caller."""

import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.base.problem import DaemonProblem
from edge_monitor.protocol.messages import Alert

Rows = defaultdict[str, dict[str, bytes]]  # by kind and key

# Each takes the file from one format to the next.
MIGRATIONS = [
    """
    CREATE TABLE alerts (asset TEXT, component TEXT, event BLOB, PRIMARY KEY (asset, component));
    CREATE TABLE outbox (asset TEXT, component TEXT, seq INTEGER, event BLOB);
    """,
    """
    CREATE TABLE state (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID;
    CREATE TABLE history (
        asset TEXT, component TEXT, id TEXT, seq INTEGER, event BLOB,
        UNIQUE (asset, component, id, seq)
    );
    INSERT INTO state SELECT 'alert', asset || '/' || component, event FROM alerts;
    INSERT INTO state SELECT
        'unsent', printf('%016d edge-monitor/%s/alerts/%s', rowid, asset, component), event
        FROM outbox;
    DROP TABLE alerts;
    DROP TABLE outbox;
    """,
]
DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
RETRY_SECONDS = 5
MAX_UNWRITTEN = 10_000  # events of history


class Database:
    """For one thread at a time."""

    def __init__(
        self, path: Path, validate: Callable[[Rows], object], history_bytes: int = 0
    ) -> None:
        """`validate` raises ValueError on rows that are damaged.

        A ledger that keeps history syncs each commit. One that keeps none need only outlive the
        process, and is deleted rather than left to go stale.
        """
        self.rows = Rows(dict)
        self.history: deque[Alert] = deque(maxlen=MAX_UNWRITTEN)  # not yet written
        self.unwritable, self.damaged = (
            DaemonProblem(f"cannot write {path}"),
            DaemonProblem(f"{path} is damaged"),
        )
        self._path, self._history_bytes = path, history_bytes
        self._db: sqlite3.Connection | None = None
        self._changed: set[tuple[str, str]] | None = set()  # None: all of them
        self._retry_at = 0.0
        try:
            db = self._open()
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise ValueError(verdict.splitlines()[-1])
            for kind, key, value in db.execute("SELECT * FROM state"):
                self.rows[kind][key] = value
            validate(self.rows)
        except (sqlite3.Error, ValueError) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise Failure(f"{path} is locked by another program") from None
            self.rows.clear()
            # What could not be read must not be written over.
            self._fail(error, unread=path.exists() and path.stat().st_size > 0)
            self._retry_at = 0.0

    def put(self, kind: str, key: str, value: bytes | None) -> None:
        """None deletes."""
        if self.rows[kind].get(key) != value:
            if value is None:
                del self.rows[kind][key]
            else:
                self.rows[kind][key] = value
            if self._changed is not None:
                self._changed.add((kind, key))

    def commit(self, insist: bool = False) -> None:
        if self._changed == set() and not self.history:
            return
        if time.monotonic() < self._retry_at and not insist:
            return
        try:
            with self._db or self._open() as db:
                self._write(db)
        except sqlite3.Error as error:
            self._fail(error)
        else:
            self._changed = set()
            self.history.clear()
            self.unwritable.end()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        self._db = db = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
        if not self._history_bytes:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;")
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250;")
        # The other keeps SQLite's rollback journal, with which reading works on a full disk.
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise UserError(f"{self._path} was written by a later release; upgrade Edge Monitor")
        if steps := "".join(MIGRATIONS[version:]):
            db.executescript(
                "PRAGMA auto_vacuum = FULL; "
                f"BEGIN; {steps} PRAGMA user_version = {len(MIGRATIONS)}; COMMIT;"
            )
        return db

    def _write(self, db: sqlite3.Connection) -> None:
        keys = self._changed
        if keys is None:
            db.execute("DELETE FROM state")
            keys = {(kind, key) for kind, rows in self.rows.items() for key in rows}
        for kind, key in keys:
            if (value := self.rows[kind].get(key)) is None:
                db.execute("DELETE FROM state WHERE kind = ? AND key = ?", (kind, key))
            else:
                db.execute("REPLACE INTO state VALUES (?, ?, ?)", (kind, key, value))
        if self.history:
            events = [(a.asset, a.component, a.id, a.seq, a.encode()) for a in self.history]
            db.executemany("INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)", events)
            while _bytes_used(db) > self._history_bytes and _forget_oldest(db):
                pass

    def _fail(self, error: Exception, unread: bool = False) -> None:
        self.close()
        self._changed, self._retry_at = None, time.monotonic() + RETRY_SECONDS
        files = [self._path.with_name(self._path.name + end) for end in ("", "-wal", "-journal")]
        try:
            if unread or _code(error) in DAMAGE:
                ending = time.strftime(".damaged-%Y%m%dT%H%M%SZ", time.gmtime())
                for file in filter(Path.exists, files):
                    file.rename(f"{file}{ending}")
                self.damaged.begin(f"{error}; it is kept as {self._path.name}{ending}")
                return
            if not self._history_bytes:
                for file in files:
                    file.unlink(missing_ok=True)
        except OSError:
            pass  # the fault below is the one to report
        self.unwritable.begin(error)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _bytes_used(db: sqlite3.Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(query).fetchone()[0])


def _forget_oldest(db: sqlite3.Connection) -> int:
    oldest = "SELECT rowid FROM history ORDER BY rowid LIMIT 100"
    return db.execute(f"DELETE FROM history WHERE rowid IN ({oldest})").rowcount
