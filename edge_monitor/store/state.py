"""The daemon's state, and how it comes back after a crash or a power cut.

The daemon works in steps. A step changes some rows (see `rows.py`), such as an alert, an asset's
bookmark in the sample log, and the messages that are to go out. Then `commit` writes two files:

    the runtime file   gets every step, unsynced     outlives the process
    the state file     gets only the durable rows    outlives a power cut; likely to be on flash

Each step that reaches the state file also writes a rising `number` to both files. The same
counter numbers outbound messages and requests. At the start, the files' numbers tell what happened:

    the runtime file's is as high or higher   Only the process ended. The runtime file is the truth,
                                              and each asset resumes from its bookmark.
    it is lower, or the file is gone          The runtime file has lost steps, as in a power cut.
                                              The state file is the truth, and bookmarks and the
                                              sample log are given up.

What always holds:

- A message is committed, together with the step that made it, before it is sent. Its row for a
  destination goes only when that destination has taken it. So it may be repeated, but not lost.
- The runtime file is written first, so a crash never leaves it the older of the two.
- A row that cannot be read costs only that row. The other file's copy is used if there is one.
"""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import structs

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.config.settings import Config
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Alert, Diagnosis, Health, Message, Pong, Reply
from edge_monitor.protocol.topics import BROKER, NOT_STORED, MessageKind, OutboundMessage
from edge_monitor.store import rows
from edge_monitor.store.database import Database
from edge_monitor.store.folder import claim
from edge_monitor.store.history import STATE_FILE
from edge_monitor.store.rows import Progress
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.state import AlignerState

RUNTIME_FILE = "progress.sqlite"
NO_NUMBER = -1  # A new file has this.
MAX_REQUESTS = 10_000
MAX_REPLIES = 1000
LONGEST_ORIGIN = 200  # This many characters say where an unreadable row came from.
KINDS: dict[type, MessageKind] = {
    Alert: MessageKind.ALERT,
    Health: MessageKind.HEALTH,
    Diagnosis: MessageKind.DIAGNOSIS,
    Reply: MessageKind.REPLY,
    Pong: MessageKind.PONG,
    bytes: MessageKind.GATEWAY_REQUEST,
}


class Store:
    """For one thread at a time."""

    def __init__(
        self,
        config: Config,
        destinations: Mapping[str, Collection[MessageKind]] = {BROKER: tuple(MessageKind)},
    ) -> None:
        """`destinations` has the kinds of message that each destination gets."""
        self._destinations_of = {
            kind: tuple(name for name, kinds in destinations.items() if kind in kinds)
            for kind in MessageKind
        }
        self._has_durable_changes = False
        self._unreadable = DaemonProblem(f"what cannot be read is set aside in {STATE_FILE}")
        self._open_files(config)

        # Whether only the process has ended, so that the sample log and the bookmarks still hold.
        self.resumes = _number_in(self._runtime_file) >= max(_number_in(self._state_file), 0)
        if self.resumes:
            _reconcile(newer=self._runtime_file, older=self._state_file)
        else:
            _reconcile(newer=self._state_file, older=self._runtime_file)
        self._rows = self._runtime_file.rows  # From here on they include all the durable rows.

        unsent = [message for name in destinations for message in self.unsent(name)]
        self._number = max([0, _number_in(self._runtime_file), *(each.number for each in unsent)])
        self._put("daemon", "number", self._number)
        self._complete_history(unsent)
        self._order_requests_by_age()
        self._set_aside_unreadable_rows()
        self.commit()

    @property
    def problems(self) -> list[str]:
        texts = [*self._state_file.problems, *self._runtime_file.problems, self._unreadable.text]
        return [text for text in texts if text]

    @property
    def lacks_room(self) -> bool:
        return self._state_file.lacks_room

    @property
    def lost_bookmarks(self) -> list[str]:
        """The assets whose progress could not be read."""
        return [row.key for row in self._runtime_file.unreadable if row.section == "progress"]

    def commit(self) -> None:
        if self._has_durable_changes:
            self._put("daemon", "number", self._number)
        self._runtime_file.commit()
        self._state_file.commit()
        self._has_durable_changes = False

    def close(self) -> None:
        self._runtime_file.commit(insist=True)
        self._state_file.commit(insist=True)
        self._opened.close()

    @property
    def filters(self) -> list[str]:
        """All that the daemon's session on the broker may be subscribed to."""
        return msgspec.json.decode(self._rows["daemon"].get("filters", b"[]"), type=list[str])

    def note_filters(self, filters: Iterable[str]) -> None:
        self._put("daemon", "filters", sorted(filters))
        self.commit()

    # Alerts and messages

    def alerts(self) -> list[Alert]:
        """Give the latest event of each alert."""
        return [rows.read_alert(event) for event in self._rows["alert"].values()]

    def put_alert(self, alert: Alert) -> None:
        """Take this as the latest event of its alert."""
        self._put("alert", rows.alert_key(alert), alert)

    def forget_alert(self, alert: Alert) -> None:
        """Its history stays."""
        self._put("alert", rows.alert_key(alert), None)

    def enqueue(self, topic: str, message: Message | bytes) -> OutboundMessage:
        """Take on the duty to deliver a message to each destination of its kind."""
        self._number += 1
        payload = message if isinstance(message, bytes) else message.encode()
        kind = KINDS[type(message)]
        outbound = OutboundMessage(self._number, topic, payload, kind, self._destinations_of[kind])
        self._put_message(outbound, payload)
        if isinstance(message, Alert):
            self.put_alert(message)
            self._state_file.add_to_history(message)
        elif isinstance(message, Reply):
            self._put("reply", f"{topics.asset_of(topic)}/{message.request}", message)
            self._forget_oldest("reply", keep=MAX_REPLIES)
        return outbound

    def mark_sent(self, messages: Iterable[OutboundMessage]) -> None:
        """End the duty towards the destinations that each message names."""
        for message in messages:
            self._put_message(message, None)

    def unsent(self, destination: str = BROKER) -> list[OutboundMessage]:
        messages = [
            rows.read_message(key, payload, destination, kind)
            for kind in MessageKind
            for key, payload in self._rows[rows.outbox_section(destination, kind)].items()
        ]
        return sorted(messages)

    def retained(self) -> list[OutboundMessage]:
        """Give what the broker should be holding."""
        held = []
        for alert in self.alerts():
            topic = topics.alert(alert.asset, alert.component)
            held.append(OutboundMessage(NOT_STORED, topic, alert.encode(), MessageKind.ALERT))
        for asset in self._rows["progress"]:
            progress = self.progress(asset)
            if progress and progress.health:
                payload = progress.health.encode()
                held.append(
                    OutboundMessage(NOT_STORED, topics.health(asset), payload, MessageKind.HEALTH)
                )
        return held

    # Commands

    def is_new_request(self, asset: str, request: str) -> bool:
        """It is new only the first time that this is asked."""
        key = f"{asset}/{request}"
        if key in self._rows["request"]:
            return False
        self._number += 1
        self._put("request", key, self._number)
        self._forget_oldest("request", keep=MAX_REQUESTS)
        return True

    def reply_to(self, asset: str, request: str) -> Reply | None:
        reply = self._rows["reply"].get(f"{asset}/{request}")
        return msgspec.json.decode(reply, type=Reply) if reply else None

    # Assets

    def progress(self, asset: str) -> Progress | None:
        row = self._rows["progress"].get(asset)
        return msgspec.json.decode(row, type=Progress) if row else None

    def advance(self, asset: str, progress: Progress) -> None:
        self._put("progress", asset, progress)
        self._put("timeline", asset, progress.bookmark.aligner.timeline)

    def bookmark(self, asset: str, start_at: int | None = None) -> Bookmark:
        """Say where an asset goes on: from its progress, or anew from a position in the log."""
        progress = self.progress(asset)
        if progress and start_at is None:
            return progress.bookmark
        # Times may now repeat, so a new timeline keeps the ids of diagnoses apart.
        unused_timeline = int(self._rows["timeline"].get(asset, -1)) + 1
        return Bookmark(start_at or 0, AlignerState(unused_timeline))

    def forget_verdicts(self, asset: str) -> None:
        """Should the asset return, its old verdicts must not count towards an alert."""
        if progress := self.progress(asset):
            self._put("progress", asset, structs.replace(progress, observations={}, health=None))

    def _open_files(self, config: Config) -> None:
        state_dir = Path(config.state_dir)
        runtime_dir = Path(config.runtime_dir)
        history_bytes = config.share_of_disk("history")
        with contextlib.ExitStack() as stack:
            stack.enter_context(claim(state_dir, "state_dir"))
            stack.enter_context(claim(runtime_dir, "runtime_dir"))
            self._state_file = Database(
                state_dir / STATE_FILE, durable=True, history_bytes=history_bytes
            )
            stack.callback(self._state_file.close)
            self._runtime_file = Database(runtime_dir / RUNTIME_FILE, durable=False)
            stack.callback(self._runtime_file.close)
            self._opened = stack.pop_all()

    def _complete_history(self, unsent: list[OutboundMessage]) -> None:
        """A crash between the commits of the two files leaves an event out of the history."""
        for message in unsent:
            if message.is_alert:
                self._state_file.add_to_history(rows.read_alert(message.payload))

    def _set_aside_unreadable_rows(self) -> None:
        """Keep them for a person to look at, and name them until the next start."""
        origins = []
        for file in (self._state_file, self._runtime_file):
            for section, key, value in file.unreadable:
                origins.append(f"{section} {key} of {file.path.name}"[:LONGEST_ORIGIN])
                self._put_bytes("set_aside", origins[-1], value)
        if origins:
            first, *others = origins
            self._unreadable.begin(f"{first}, and {len(others)} more" if others else first)

    def _order_requests_by_age(self) -> None:
        """The files give rows in the order of their keys, but the oldest is forgotten first."""
        numbers = {key: int(number) for key, number in self._rows["request"].items()}
        for section in ("request", "reply"):
            by_age = sorted(self._rows[section], key=lambda key: numbers.get(key, 0))
            self._rows[section] = {key: self._rows[section][key] for key in by_age}

    def _forget_oldest(self, section: str, keep: int) -> None:
        if len(self._rows[section]) > keep:
            self._put(section, next(iter(self._rows[section])), None)

    def _put_message(self, message: OutboundMessage, payload: bytes | None) -> None:
        key = rows.message_key(message)
        for destination in message.destinations:
            self._put_bytes(rows.outbox_section(destination, message.kind), key, payload)

    def _put(self, section: str, key: str, value: object) -> None:
        self._put_bytes(section, key, None if value is None else msgspec.json.encode(value))

    def _put_bytes(self, section: str, key: str, value: bytes | None) -> None:
        """None deletes the row."""
        self._runtime_file.put(section, key, value)
        if rows.is_durable(section) and self._state_file.put(section, key, value):
            self._has_durable_changes = True


def _reconcile(newer: Database, older: Database) -> None:
    """Make the older file agree with the newer. A stale runtime file loses its other rows."""
    wanted_from_older = [(row.section, row.key) for row in newer.unreadable]
    # What was set aside is never in conflict, so it is kept from both files.
    wanted_from_older += [("set_aside", origin) for origin in older.rows["set_aside"]]
    for section, key in wanted_from_older:
        if key in older.rows[section]:
            newer.put(section, key, older.rows[section][key])
    for section in {*older.rows, *filter(rows.is_durable, newer.rows)}:
        for key in {*older.rows[section], *newer.rows[section]}:
            older.put(section, key, newer.rows[section].get(key))


def _number_in(file: Database) -> int:
    return int(file.rows["daemon"].get("number", NO_NUMBER))
