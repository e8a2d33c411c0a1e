"""The daemon's state, committed a step at a time before any message of that step is published.

Every step goes to the runtime folder, which outlives the process. Only a step with an alert event
goes to the state folder too, which outlives a power cut and is likely to be flash.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from edge_monitor.alerts.rules import Observation
from edge_monitor.config.settings import Config
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Alert, Health, Message
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.database import Database, Rows
from edge_monitor.store.folder import claim
from edge_monitor.store.history import STATE_FILE
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.state import AlignerState

LASTING = ("alert", "unsent", "request", "timeline", "daemon")  # the kinds of row that go to flash
MAX_REQUESTS = 10_000


class Progress(msgspec.Struct, frozen=True):
    """How far one asset has been dealt with."""

    bookmark: Bookmark
    sightings: dict[str, list[Observation]]
    health: Health | None


SHAPES = {"alert": Alert, "progress": Progress, "timeline": int, "request": int, "daemon": object}


class Store:
    """For one thread at a time."""

    def __init__(self, config: Config) -> None:
        lasting, runtime = Path(config.state_dir), Path(config.runtime_dir)
        with contextlib.ExitStack() as stack:
            stack.enter_context(claim(lasting, "state_dir"))
            stack.enter_context(claim(runtime, "runtime_dir"))
            self._disk = Database(lasting / STATE_FILE, _validate, config.share_of_disk("history"))
            stack.callback(self._disk.close)
            self._run = Database(runtime / "progress.sqlite", _validate)
            stack.callback(self._run.close)
            self._opened = stack.pop_all()
        self._disk_due = False
        # Whether the runtime folder carries on from where the last process ended.
        self.resumes = _number(self._run.rows) >= max(_number(self._disk.rows), 0)
        newer, older = (self._run, self._disk) if self.resumes else (self._disk, self._run)
        for kind in LASTING if self.resumes else {*LASTING, *older.rows}:
            for key in {*older.rows[kind], *newer.rows[kind]}:
                older.put(kind, key, newer.rows[kind].get(key))
        rows = self._run.rows
        rows["request"] = dict(sorted(rows["request"].items(), key=lambda row: int(row[1])))
        unsent = self.unsent()
        self._number = max([0, _number(rows), *(letter.number for letter in unsent)])
        self._disk.history += [_alert(each.payload) for each in unsent if each.is_alert]
        self._put("daemon", "number", self._number)
        self.commit()

    @property
    def faults(self) -> list[str]:
        both = (self._disk, self._run)
        return [f.text for each in both for f in (each.unwritable, each.damaged) if f.text]

    @property
    def lacks_room(self) -> bool:
        return "disk is full" in self._disk.unwritable.text

    @property
    def filters(self) -> list[str]:
        """All that the daemon's session on the broker may be subscribed to."""
        return msgspec.json.decode(self._run.rows["daemon"].get("filters", b"[]"), type=list[str])

    def note_filters(self, filters: Iterable[str]) -> None:
        self._put("daemon", "filters", sorted(filters))
        self.commit()

    def alerts(self) -> list[Alert]:
        """The latest event of each."""
        return [_alert(event) for event in self._run.rows["alert"].values()]

    def unsent(self) -> list[OutboundMessage]:
        rows = sorted((self._run.rows["unsent"] | self._run.rows["waiting"]).items())
        return [OutboundMessage(int(key[:16]), key[17:], payload) for key, payload in rows]

    def progress(self, asset: str) -> Progress | None:
        row = self._run.rows["progress"].get(asset)
        return msgspec.json.decode(row, type=Progress) if row else None

    def bookmarks(self, assets: Iterable[str], afresh: int | None = None) -> dict[str, Bookmark]:
        """Where each asset goes on: from its progress, or `afresh` from a position."""
        bookmarks = {}
        for asset in assets:
            if afresh is None and (progress := self.progress(asset)):
                bookmarks[asset] = progress.bookmark
            else:  # times may then repeat, so a new timeline keeps the ids apart
                unused = int(self._run.rows["timeline"].get(asset, -1)) + 1
                bookmarks[asset] = Bookmark(afresh or 0, AlignerState(unused))
        return bookmarks

    def advance(self, asset: str, progress: Progress) -> None:
        self._put("progress", asset, progress)
        self._put("timeline", asset, progress.bookmark.place.timeline)

    def is_new_request(self, asset: str, request: str) -> bool:
        """Also notes it."""
        seen = self._run.rows["request"]
        if (key := f"{asset}/{request}") in seen:
            return False
        self._number += 1
        self._put("request", key, self._number)
        if len(seen) > MAX_REQUESTS:
            self._put("request", next(iter(seen)), None)
        return True

    def adopt(self, alert: Alert) -> None:
        self._put("alert", f"{alert.asset}/{alert.component}", alert)

    def post(self, topic: str, message: Message | bytes) -> OutboundMessage:
        """Take on the duty to publish it."""
        self._number += 1
        letter = OutboundMessage(
            self._number, topic, message if isinstance(message, bytes) else message.encode()
        )
        self._put(*_row_of(letter), msgspec.Raw(letter.payload))
        if isinstance(message, Alert):
            self.adopt(message)
            self._disk.history.append(message)
        return letter

    def mark_sent(self, outbound: Iterable[OutboundMessage]) -> None:
        for letter in outbound:
            self._put(*_row_of(letter), None)

    def retained(self) -> list[OutboundMessage]:
        """What the broker should be holding."""
        alerts = [(topics.alert(a.asset, a.component), a) for a in self.alerts()]
        known = [(topics.health(a), self.progress(a)) for a in self._run.rows["progress"]]
        healths = [(topic, p.health) for topic, p in known if p and p.health]
        return [
            OutboundMessage(0, topic, message.encode()) for topic, message in [*alerts, *healths]
        ]

    def commit(self) -> None:
        if self._disk_due:
            self._put("daemon", "number", self._number)
        self._run.commit()  # first, so that it is never the older of the two after a crash
        self._disk.commit()
        self._disk_due = False

    def close(self) -> None:
        self._run.commit(insist=True)
        self._disk.commit(insist=True)
        self._opened.close()

    def _put(self, kind: str, key: str, value: object) -> None:
        row = None if value is None else msgspec.json.encode(value)
        if kind in LASTING and self._disk.rows[kind].get(key) != row:
            self._disk.put(kind, key, row)
            self._disk_due = True
        self._run.put(kind, key, row)


def _row_of(letter: OutboundMessage) -> tuple[str, str]:
    return "unsent" if letter.is_alert else "waiting", f"{letter.number:016} {letter.topic}"


def _number(rows: Rows) -> int:
    """Rises with each step that goes to flash. -1 for a new ledger."""
    return int(rows["daemon"].get("number", -1))


def _alert(event: bytes) -> Alert:
    return msgspec.json.decode(event, type=Alert)


def _validate(rows: Rows) -> None:
    for kind, shape in (SHAPES | {"unsent": Alert}).items():
        for row in rows[kind].values():
            msgspec.json.decode(row, type=shape)
