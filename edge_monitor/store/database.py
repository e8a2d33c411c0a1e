"""Rows held in memory and mirrored in an SQLite file, whose failures never reach the caller.

The rows in memory are the truth. A commit writes those that have changed. When that fails, the
daemon goes on from memory, and a later commit writes all of them. What cannot be read is never
written over: a damaged file is renamed, and a single bad row is handed to the caller to keep.
"""

import contextlib
import os
import sqlite3
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.base.problem import DaemonProblem
from edge_monitor.protocol.messages import Alert
from edge_monitor.store.rows import check_row, read_alert, upgraded_section

Rows = defaultdict[str, dict[str, bytes]]  # The keys are a section, and then a row's key.

FORMAT = 3  # Format 2 has the same tables; see `upgraded_section`.
CREATE = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE state (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID;
    CREATE TABLE history (
        asset TEXT, component TEXT, id TEXT, seq INTEGER, event BLOB,
        UNIQUE (asset, component, id, seq)
    );
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# The rollback journal can be read on a full disk, which a write-ahead log cannot. Deleting that
# journal is what commits, and only EXTRA syncs the deletion, so that no power cut can undo it.
DURABLE_MODE = "PRAGMA synchronous = EXTRA;"
FAST_MODE = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250;
"""
DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# SQLite gives these codes when a disk has no room for a new file, or finds that out at a sync.
PERHAPS_FULL = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)
LOCK_WAIT_SECONDS = 0.5
RETRY_SECONDS = 5
MAX_UNWRITTEN_EVENTS = 10_000
EVENTS_FORGOTTEN_AT_ONCE = 100


class UnreadableRow(NamedTuple):
    section: str
    key: str
    value: bytes


class Database:
    """For one thread at a time."""

    def __init__(self, path: Path, durable: bool, history_bytes: int = 0) -> None:
        """A `durable` file outlives a power cut. Any other need only outlive the process."""
        self.rows = Rows(dict)
        self.unreadable: list[UnreadableRow] = []  # The next commit takes them out of the file.
        self.lacks_room = False
        self.path = path
        self._durable = durable
        self._history_bytes = history_bytes
        self._unwritable = DaemonProblem(f"cannot write {path}")
        self._damaged = DaemonProblem(f"{path} is damaged")
        self._db: sqlite3.Connection | None = None
        self._changed: set[tuple[str, str]] = set()
        self._rewrite_all = False
        self._unwritten_events: deque[Alert] = deque(maxlen=MAX_UNWRITTEN_EVENTS)
        self._unreadable_events: list[int] = []  # These are rowids.
        self._retry_at = 0.0
        try:
            self._load()
        except sqlite3.Error as error:
            self._start_empty(error)

    @property
    def problems(self) -> list[str]:
        return [problem.text for problem in (self._unwritable, self._damaged) if problem.text]

    def put(self, section: str, key: str, value: bytes | None) -> bool:
        """None deletes the row. Return whether anything has changed."""
        rows = self.rows[section]
        if rows.get(key) == value:
            return False
        if value is None:
            del rows[key]
        else:
            rows[key] = value
        if not self._rewrite_all:
            self._changed.add((section, key))
        return True

    def add_to_history(self, event: Alert) -> None:
        """An event that is there already is not added twice."""
        self._unwritten_events.append(event)

    def commit(self, insist: bool = False) -> None:
        """After a failure it tries only now and then, unless told to `insist`."""
        if not (self._changed or self._rewrite_all or self._unwritten_events):
            return
        if time.monotonic() < self._retry_at and not insist:
            return
        try:
            with self._db or self._open() as db:
                self._write_rows(db)
                self._write_history(db)
        except sqlite3.Error as error:
            self._fail(error, damaged=_code(error) in DAMAGE)
            self._retry_at = time.monotonic() + RETRY_SECONDS
        else:
            self._changed.clear()
            self._rewrite_all = False
            self._unwritten_events.clear()
            self._unreadable_events.clear()
            self.lacks_room = False
            self._unwritable.end()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
        self._db = db
        db.executescript(DURABLE_MODE if self._durable else FAST_MODE)
        version = _format_of(db)
        if version > FORMAT:
            raise UserError(f"{self.path} was written by a later release; upgrade Edge Monitor")
        if version == 0:
            db.executescript(CREATE)
        return db

    def _load(self) -> None:
        db = self._open()
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        # SQLite lets any column hold any type, so all are read as bytes.
        columns = ", ".join(map(as_bytes, ("kind", "key", "value")))
        for section, key, value in db.execute(f"SELECT {columns} FROM state"):
            self._load_row(section, key, value)
        for rowid, event in db.execute(f"SELECT rowid, {as_bytes('event')} FROM history"):
            try:
                read_alert(event)
            except ValueError:
                self.unreadable.append(UnreadableRow("history", str(rowid), event))
                self._unreadable_events.append(rowid)
        if self.unreadable or _format_of(db) < FORMAT:
            self._rewrite_all = True

    def _load_row(self, stored_section: bytes, stored_key: bytes, value: bytes) -> None:
        key = stored_key.decode(errors="replace")
        stored_as = stored_section.decode(errors="replace")
        section = upgraded_section(stored_as, key)
        try:
            check_row(section, stored_key.decode(), value)
        except (ValueError, RecursionError):
            self.unreadable.append(UnreadableRow(section, key, value))
            return
        self.rows[section][key] = value
        if section != stored_as:
            self._rewrite_all = True

    def _start_empty(self, error: sqlite3.Error) -> None:
        if _code(error) == sqlite3.SQLITE_BUSY:
            self.close()
            raise Failure(f"{self.path} is locked by another program") from None
        self.rows.clear()
        self.unreadable.clear()
        has_content = self.path.exists() and self.path.stat().st_size > 0
        self._fail(error, damaged=has_content)

    def _write_rows(self, db: sqlite3.Connection) -> None:
        changed = self._changed
        if self._rewrite_all:
            db.execute("DELETE FROM state")
            db.execute(f"PRAGMA user_version = {FORMAT}")  # It commits together with the rows.
            changed = {(section, key) for section, rows in self.rows.items() for key in rows}
        for section, key in changed:
            value = self.rows[section].get(key)
            if value is None:
                db.execute("DELETE FROM state WHERE kind = ? AND key = ?", (section, key))
            else:
                db.execute("REPLACE INTO state VALUES (?, ?, ?)", (section, key, value))

    def _write_history(self, db: sqlite3.Connection) -> None:
        for rowid in self._unreadable_events:
            db.execute("DELETE FROM history WHERE rowid = ?", (rowid,))
        if not self._unwritten_events:
            return
        db.executemany(
            "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)",
            [(e.asset, e.component, e.id, e.seq, e.encode()) for e in self._unwritten_events],
        )
        while _bytes_used(db) > self._history_bytes and _forget_oldest_events(db):
            pass

    def _fail(self, error: sqlite3.Error, damaged: bool) -> None:
        self.close()
        self._rewrite_all = True
        self.lacks_room = _is_for_lack_of_room(error, self.path.parent)
        files = [Path(f"{self.path}{ending}") for ending in ("", "-wal", "-journal")]
        with contextlib.suppress(OSError):  # Then `error` is the one to report.
            if damaged:
                ending = time.strftime(".damaged-%Y%m%dT%H%M%SZ", time.gmtime())
                for file in filter(Path.exists, files):
                    file.rename(f"{file}{ending}")
                self._unreadable_events.clear()
                self._damaged.begin(f"{error}; it is kept as {self.path.name}{ending}")
                return
            if not self._durable:  # After a crash, a stale file would pass for the latest.
                for file in files:
                    file.unlink(missing_ok=True)
        self._unwritable.begin(error)


def as_bytes(column: str) -> str:
    """Give the SQL that reads a column as bytes, whatever it holds."""
    return f"CAST(IFNULL({column}, '') AS BLOB)"


def _format_of(db: sqlite3.Connection) -> int:
    """It is 0 for a new file."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _code(error: sqlite3.Error) -> int:
    """The lowest byte of an extended code is the primary code."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _is_for_lack_of_room(error: sqlite3.Error, folder: Path) -> bool:
    if _code(error) in PERHAPS_FULL:
        with contextlib.suppress(OSError):
            disk = os.statvfs(folder)
            return disk.f_bavail == 0 or (disk.f_files > 0 and disk.f_favail == 0)
    return _code(error) == sqlite3.SQLITE_FULL


def _bytes_used(db: sqlite3.Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(query).fetchone()[0])


def _forget_oldest_events(db: sqlite3.Connection) -> int:
    oldest = f"SELECT rowid FROM history ORDER BY rowid LIMIT {EVENTS_FORGOTTEN_AT_ONCE}"
    return db.execute(f"DELETE FROM history WHERE rowid IN ({oldest})").rowcount
