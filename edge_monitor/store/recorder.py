"""Keeps raw windows on disk: those around each alert and, when asked, all of them.

A window is a MessagePack file named by its start. An alert is a list of such names.
"""

import contextlib
import math
import re
from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.base.problem import DaemonProblem

FOLDER = "recordings"
WINDOW, ALERT = ".window-1", ".alert-1"
BEFORE, AFTER = 3, 2  # windows' lengths around the one that decides an event
BLOCK = 4096  # what a file takes on disk at least


class Recorded(msgspec.Struct, frozen=True):
    start: float
    seconds: float
    timeline: int
    is_cycle: bool
    streams: dict[str, bytes]  # evenly spaced float32 samples, by sensor

    @property
    def name(self) -> str:
        return f"{round(self.start * 1000):015}-{self.timeline}{WINDOW}"


@dataclass
class RecentWindows:
    """One asset's latest windows. Of sliding ones, only enough to leave no gap."""

    recent: deque[Recorded] = field(default_factory=lambda: deque(maxlen=BEFORE))
    latest: Recorded | None = None
    after: dict[str, int] = field(default_factory=dict)  # windows still to keep, by alert


class Recorder:
    """For one thread at a time. Nothing is synced, so a power cut may cost the newest files."""

    def __init__(self, state_dir: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = state_dir / FOLDER, most_bytes
        self.unwritable = DaemonProblem(f"cannot write to {self._folder}")
        self._tapes: dict[str, RecentWindows] = {}
        # Each file's size, oldest first. Evidence has a queue of its own, so that it lasts longer.
        self._plain, self._evidence = dict[Path, int](), dict[Path, int]()
        self._bytes = {id(self._plain): 0, id(self._evidence): 0}
        with contextlib.suppress(OSError):
            files = {file: file.stat() for file in self._folder.glob("*/*-1")}
            listed = {f.with_name(n) for f in files if f.suffix == ALERT for n in _names_in(f)}
            for file in sorted(files, key=lambda file: files[file].st_mtime_ns):
                self._note(file, files[file].st_size, file.suffix == ALERT or file in listed)

    def latest(self, asset: str) -> Recorded | None:
        return tape.latest if (tape := self._tapes.get(asset)) else None

    def add(
        self, asset: str, window: Recorded, hop: float, everything: bool, suspect: bool
    ) -> None:
        """`suspect` says that an alert may come of it, so the earlier windows stay at hand."""
        tape = self._tapes.setdefault(asset, RecentWindows())
        tape.latest, last = window, tape.recent[-1] if tape.recent else None
        covered = (
            last.start + last.seconds if last and last.timeline == window.timeline else -math.inf
        )
        if hop and window.start + hop < covered + 1e-3:
            return
        if not suspect:
            tape.recent.clear()
        tape.recent.append(window)
        for alert in [*tape.after]:
            self._write(asset, window, alert)
            tape.after[alert] -= 1
            if not tape.after[alert]:
                del tape.after[alert]
        if everything:
            self._write(asset, window)

    def keep_around(self, asset: str, alert: str) -> None:
        if (tape := self._tapes.get(asset)) and tape.latest:
            for window in (*tape.recent, tape.latest):
                self._write(asset, window, alert)
            tape.after[alert] = AFTER

    def keep_only(self, assets: Container[str]) -> None:
        self._tapes = {asset: tape for asset, tape in self._tapes.items() if asset in assets}

    def make_room(self, wanted: int) -> None:
        """For a disk that is full before the cap is reached."""
        self._trim(sum(self._bytes.values()) - wanted)

    def _write(self, asset: str, window: Recorded, alert: str = "") -> None:
        file = self._folder / asset / window.name
        try:
            if not (size := self._plain.get(file) or self._evidence.get(file)):
                size = len(data := msgspec.msgpack.encode(window))
                self._trim(self._most_bytes - size - 2 * BLOCK)
                file.parent.mkdir(parents=True, exist_ok=True)
                try:
                    file.write_bytes(data)
                except OSError:
                    file.unlink(missing_ok=True)
                    raise
                self._note(file, size, bool(alert))
            if alert:
                with (index := file.with_name(alert + ALERT)).open("a") as names:
                    print(file.name, file=names)
                    self._note(file, size, True)
                    self._note(index, names.tell(), True)
            self.unwritable.end()
        except OSError as error:
            self.unwritable.begin(error)
            self.make_room(2 * (size or 0))

    def _note(self, file: Path, size: int, evidence: bool) -> None:
        for queue in (self._plain, self._evidence):
            self._bytes[id(queue)] -= queue.pop(file, 0)
        queue = self._evidence if evidence else self._plain
        queue[file] = -(-size // BLOCK) * BLOCK
        self._bytes[id(queue)] += queue[file]

    def _trim(self, limit: int) -> None:
        while sum(self._bytes.values()) > max(limit, 0):
            crowding = self._bytes[id(self._evidence)] > self._most_bytes / 2
            queue = self._evidence if crowding or not self._plain else self._plain
            self._bytes[id(queue)] -= queue.pop(oldest := next(iter(queue)))
            with contextlib.suppress(OSError):
                oldest.unlink()


def find_windows(state_dir: Path, asset: str, alert: str | None = None) -> list[Path]:
    """In the order of time. Where the same time came twice, the later of them."""
    folder = state_dir / FOLDER / asset
    try:
        names = {file.name for file in folder.iterdir() if file.suffix == WINDOW}
        names &= set(_names_in(folder / (alert + ALERT))) if alert else names
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(
            f"cannot read {folder}: {error.strerror}; use the daemon's rights"
        ) from None
    order = sorted(names, key=lambda name: [*map(int, Path(name).stem.split("-"))])
    return [*{name.partition("-")[0]: folder / name for name in order}.values()]


def start_of(file: Path) -> float:
    return int(file.name.partition("-")[0]) / 1000


def read_windows(files: list[Path]) -> Iterator[Recorded]:
    """Without any that has just been deleted, or that a power cut left unfinished."""
    for file in files:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            yield msgspec.msgpack.decode(file.read_bytes(), type=Recorded)


def _names_in(index: Path) -> list[str]:
    return re.findall(rf"\d+-\d+{WINDOW}", index.read_text(errors="replace"))
