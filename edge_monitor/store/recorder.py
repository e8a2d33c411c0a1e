"""Keeps raw windows on disk: those around each alert and, when asked, all of them.

Each asset has a folder. A window is a MessagePack file there, named by its start. An alert's
evidence is a list of such names, in a file named by the alert's id.

The latest few windows wait in memory, and are written only if an alert comes of them. A shelf can
delay an alert for weeks, so the windows that show what it hides are written at once, under a list
of their own. That list joins the alert's when the shelf ends.
"""

import contextlib
import re
from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.base.problem import DaemonProblem
from edge_monitor.store.capped_files import CappedFiles

FOLDER = "recordings"
WINDOW = ".window-1"
ALERT = ".alert-1"
# The evidence of an event spans this many window lengths before and after the deciding window.
BEFORE = 3
AFTER = 2
TIME_TOLERANCE = 1e-3  # This is in seconds.


class Recorded(msgspec.Struct, frozen=True):
    start: float
    seconds: float
    timeline: int
    is_cycle: bool
    streams: dict[str, bytes]  # Each sensor has evenly spaced float32 samples.
    # The samples of a cycle that varies do not fill it exactly. So each sensor also has its rate,
    # and the seconds by which its first sample follows the start.
    ticks: dict[str, tuple[float, float]] = {}

    @property
    def name(self) -> str:
        return f"{round(self.start * 1000):015}-{self.timeline}{WINDOW}"


@dataclass
class RecentWindows:
    """One asset's latest windows. Of sliding ones, `spaced` has only enough to leave no gap."""

    latest: Recorded | None = None
    spaced: deque[Recorded] = field(default_factory=lambda: deque(maxlen=BEFORE))
    still_wanted: dict[str, int] = field(default_factory=dict)  # Each alert wants this many more.


class Recorder:
    """For one thread at a time. Nothing is synced, so a power cut may cost the newest files."""

    def __init__(self, state_dir: Path, max_bytes: int) -> None:
        self._folder = state_dir / FOLDER
        self._files = CappedFiles(max_bytes)
        self._recent: dict[str, RecentWindows] = {}
        self.unwritable = DaemonProblem(f"cannot write to {self._folder}")
        with contextlib.suppress(OSError):
            self._count_existing_files()

    def latest(self, asset: str) -> Recorded | None:
        recent = self._recent.get(asset)
        return recent.latest if recent else None

    def add(
        self, asset: str, window: Recorded, hop: float, everything: bool, suspect: bool
    ) -> None:
        """Take a live window. If it is `suspect`, an alert may come, so earlier ones are held."""
        recent = self._recent.setdefault(asset, RecentWindows())
        recent.latest = window
        if hop and recent.spaced and _next_still_joins(recent.spaced[-1], window, hop):
            return
        if not suspect:
            recent.spaced.clear()
        recent.spaced.append(window)
        for alert in [*recent.still_wanted]:
            self._write(asset, window, alert)
            recent.still_wanted[alert] -= 1
            if not recent.still_wanted[alert]:
                del recent.still_wanted[alert]
        if everything:
            self._write(asset, window)

    def add_backlog(self, asset: str, window: Recorded, hop: float) -> None:
        """Write a window that came late. It is never evidence, nor the asset's latest."""
        # Sliding windows start at multiples of the hop, and every so many of them leave no gap.
        if hop:
            hops_apart = max(1, int((window.seconds + TIME_TOLERANCE) / hop))
            if round(window.start / hop) % hops_apart:
                return
        self._write(asset, window)

    def keep_around(self, asset: str, alert: str) -> None:
        """Make the latest windows, and the next few, evidence of this alert."""
        recent = self._recent.get(asset)
        if recent and recent.latest:
            for window in (*recent.spaced, recent.latest):
                self._write(asset, window, alert)
            recent.still_wanted[alert] = AFTER

    def hold_back(self, asset: str, component: str, state: str) -> None:
        """The latest window shows a state that a shelf hides. The first few such are kept."""
        window = self.latest(asset)
        if not window:
            return
        held_back = _held_back_list(component, state)
        kept = self._listed(asset, held_back)
        overlaps = any(
            abs(window.start - start_of(file)) < window.seconds / 2 for file in kept[-1:]
        )
        if len(kept) < BEFORE and not overlaps:
            self._write(asset, window, held_back)

    def keep_held_back(self, asset: str, component: str, state: str, alert: str) -> None:
        """Make the windows that a shelf held back, and the next few, evidence of this alert."""
        try:
            for file in self._listed(asset, _held_back_list(component, state)):
                self._add_to_list(file, alert)
        except OSError as error:
            self.unwritable.begin(error)
        self._recent.setdefault(asset, RecentWindows()).still_wanted[alert] = AFTER

    def forget_held_back(self, asset: str, component: str) -> None:
        for file in (self._folder / asset).glob(_held_back_list(component, "*") + ALERT):
            self._files.delete(file)

    def keep_only(self, assets: Container[str]) -> None:
        self._recent = {asset: each for asset, each in self._recent.items() if asset in assets}

    def make_room(self, wanted: int) -> None:
        """Delete that many bytes, for a disk that is full before the cap is reached."""
        self._files.give_up(wanted)

    def _count_existing_files(self) -> None:
        stats = {file: file.stat() for file in self._folder.glob("*/*-1")}
        lists = [file for file in stats if file.suffix == ALERT]
        evidence = {*lists, *(each.with_name(name) for each in lists for name in _names_in(each))}
        for file in sorted(stats, key=lambda file: stats[file].st_mtime_ns):
            self._files.count(file, stats[file].st_size, file in evidence)

    def _listed(self, asset: str, alert: str) -> list[Path]:
        """The windows on a list that have not been deleted since."""
        folder = self._folder / asset
        try:
            files = [folder / name for name in _names_in(folder / (alert + ALERT))]
        except OSError:
            return []
        return [file for file in files if self._files.size_of(file)]

    def _write(self, asset: str, window: Recorded, alert: str | None = None) -> None:
        file = self._folder / asset / window.name
        size = self._files.size_of(file)
        try:
            if not size:
                encoded = msgspec.msgpack.encode(window)
                size = len(encoded)
                self._create(file, encoded)
            if alert:
                self._add_to_list(file, alert)
        except OSError as error:
            self.unwritable.begin(error)
            self.make_room(2 * (size or 0))
        else:
            self.unwritable.end()

    def _create(self, file: Path, contents: bytes) -> None:
        self._files.fit_in(len(contents))
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            file.write_bytes(contents)
        except OSError:
            file.unlink(missing_ok=True)
            raise
        self._files.count(file, len(contents), is_evidence=False)

    def _add_to_list(self, file: Path, alert: str) -> None:
        listing = file.with_name(alert + ALERT)
        with listing.open("a") as names:
            print(file.name, file=names)
            self._files.count(file, self._files.size_of(file) or 0, is_evidence=True)
            self._files.count(listing, names.tell(), is_evidence=True)


def find_windows(state_dir: Path, asset: str, alert: str | None = None) -> list[Path]:
    """The files are in the order of time. Where the same time came twice, the later is taken."""
    folder = state_dir / FOLDER / asset
    try:
        names = {file.name for file in folder.iterdir() if file.suffix == WINDOW}
        if alert:
            names.intersection_update(_names_in(folder / (alert + ALERT)))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(
            f"cannot read {folder}: {error.strerror}; use the daemon's rights"
        ) from None
    by_start = {}
    for name in sorted(names, key=_start_and_timeline):
        start, _ = _start_and_timeline(name)
        by_start[start] = folder / name
    return [*by_start.values()]


def start_of(file: Path) -> float:
    return int(file.name.partition("-")[0]) / 1000


def read_windows(files: list[Path]) -> Iterator[Recorded]:
    """A file that has just been deleted, or that a power cut left unfinished, is skipped."""
    for file in files:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            yield msgspec.msgpack.decode(file.read_bytes(), type=Recorded)


def _next_still_joins(kept: Recorded, window: Recorded, hop: float) -> bool:
    """Whether the sliding window after this one would still leave no gap behind the kept one."""
    if kept.timeline != window.timeline:
        return False
    return window.start + hop < kept.start + kept.seconds + TIME_TOLERANCE


def _held_back_list(component: str, state: str) -> str:
    """No name contains a plus sign, and so this is no alert's id and no other pair's list."""
    return f"shelved+{component}+{state}"


def _start_and_timeline(name: str) -> tuple[int, int]:
    milliseconds, timeline = name.removesuffix(WINDOW).split("-")
    return int(milliseconds), int(timeline)


def _names_in(listing: Path) -> list[str]:
    return re.findall(rf"\d+-\d+{WINDOW}", listing.read_text(errors="replace"))
