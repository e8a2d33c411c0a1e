"""The messages that fit no timeline, until it is clear whether the asset's time has jumped.

How it works. Each such message is held, and is its sensor's vote for a jump to its time. The jump
is agreed when most sensors vote for about the same time, or when a few go on and on while nothing
else comes. The held messages around that time are then handed back.

What always holds:
- A held message is either handed back in a jump, or reported as dropped.
- It is dropped once the live clock has moved on by more than `lateness`, or memory runs short.
"""

from collections import deque
from typing import NamedTuple

from edge_monitor.base.arrays import SAMPLE_BYTES
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.timeline import REACH, SPARE_SECONDS

MAX_WEIGHT = 1 << 16  # All held messages together weigh no more.
BYTES_PER_WEIGHT = 256  # A message weighs one, and one more for each so many bytes.
LATE_SECONDS = 3600  # A dropped message that is older than this is not late but a stray.


class Stray(NamedTuple):
    sensor: int
    t: float
    hz: float
    block: bytes
    clock: float  # The live clock showed this when it came.
    repeat: bool  # The same message has come before.

    @property
    def end(self) -> float:
        return self.t + len(self.block) / SAMPLE_BYTES / self.hz

    @property
    def weight(self) -> int:
        return 1 + len(self.block) // BYTES_PER_WEIGHT


class Jump(NamedTuple):
    to: float
    messages: list[Stray]


class Votes(NamedTuple):
    """The times of the first and the latest of some votes that followed one another."""

    first: float
    latest: float


class Strays:
    def __init__(self, layout: Layout) -> None:
        self.held: deque[Stray] = deque()
        self._sensors = len(layout.rates)
        self._window = layout.windowing.seconds
        self._lateness = layout.lateness
        self._changes_only = bool(layout.hold)
        self._count_drop = layout.count_drop
        self._weight = 0
        self._vote_by_sensor: dict[
            int, float
        ] = {}  # This is the time of each sensor's latest vote.
        self._votes: Votes | None = None

    def hold(self, stray: Stray) -> None:
        self.held.append(stray)
        self._weight += stray.weight
        while self._weight > MAX_WEIGHT:
            self._drop_oldest()

    def vote(self, stray: Stray) -> Jump | None:
        """Count a held message as a vote. Returns the jump, if this one decides it."""
        near = REACH + stray.end - stray.t
        self._vote_by_sensor[stray.sensor] = stray.t
        agreeing = sum(abs(vote - stray.t) <= near for vote in self._vote_by_sensor.values())
        if self._votes and abs(stray.t - self._votes.latest) <= near:
            self._votes = Votes(self._votes.first, stray.t)
        else:
            self._votes = Votes(stray.t, stray.t)

        # Where only changes are sent, most sensors may never vote.
        few_suffice = self._changes_only and agreeing > 1
        long_enough = self._lateness if few_suffice else self._window + REACH
        if 2 * agreeing > self._sensors or stray.t - self._votes.first > long_enough:
            return self.take_around(stray.t, stray.end, with_repeats=stray.repeat)
        return None

    def note_progress(self, clock: float) -> None:
        """A message has fitted a timeline, and the live clock is now at `clock`."""
        # A few sensors must not take the time away from the others. Going back does not, since
        # that only opens an earlier timeline beside the live one.
        if self._votes and not (self._changes_only and self._votes.latest < clock):
            self._votes = None
        while self.held and self.held[0].clock < clock - self._lateness - SPARE_SECONDS:
            self._drop_oldest()

    def take_around(self, start: float, end: float, with_repeats: bool = False) -> Jump:
        """Hand back the unbroken stretch of messages around those times, and drop the others."""
        start, end = self._widen(start, end, with_repeats)
        jump = Jump(start, [])
        for stray in self.held:
            if start - self._lateness <= stray.t <= end + self._lateness:
                jump.messages.append(stray)
            else:
                self._report(stray)
        self.held.clear()
        self._weight = 0
        self._vote_by_sensor.clear()
        self._votes = None
        return jump

    def _widen(self, start: float, end: float, with_repeats: bool) -> tuple[float, float]:
        """Extend a stretch either way, for as long as messages follow one another."""
        strays = [stray for stray in self.held if with_repeats or not stray.repeat]
        strays.sort(key=lambda stray: stray.t)
        for stray in reversed(strays):
            if stray.t < start <= stray.end + REACH:
                start = stray.t
        for stray in strays:
            if start <= stray.t <= end + REACH:
                end = max(end, stray.end)
        return start, end

    def _drop_oldest(self) -> None:
        stray = self.held.popleft()
        self._weight -= stray.weight
        if self._vote_by_sensor.get(stray.sensor) == stray.t:
            del self._vote_by_sensor[stray.sensor]
        if not self.held:
            self._votes = None
        self._report(stray)

    def _report(self, stray: Stray) -> None:
        if stray.repeat:
            self._count_drop(stray.sensor, "duplicate")
        elif 0 < stray.clock - stray.t < LATE_SECONDS:
            self._count_drop(stray.sensor, "late")
        else:
            self._count_drop(stray.sensor, "stray")
