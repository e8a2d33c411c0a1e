"""A timeline behind the live one: a gateway's backlog, a reset clock, or a second gateway.

At first these look alike. So its windows are cut at once but held back, while this gathers what
tells them apart. The aligner then releases the windows as backlog, or follows the timeline.
"""

import math
from collections import deque
from typing import NamedTuple

from edge_monitor.windows.cutter import Cutter
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.timeline import SPARE_SECONDS
from edge_monitor.windows.varying_cutter import make_cutter
from edge_monitor.windows.window import Window

MAX_WAITING_BYTES = 32 << 20
STREAM_BYTES = 250  # A stream takes about this much memory besides its samples.
MAX_CLOCK_OFFSET = 120.0  # Seconds. A second gateway that is further behind passes for backlog.
MAX_OLD_MARKS = 256
TIE = 1e-4  # Seconds. Distances that differ by less are equal but for rounding.


class Earlier:
    def __init__(self, layout: Layout, live: Cutter) -> None:
        self.cutter = make_cutter(layout)
        # The `timeline` of a waiting window counts how often this one had itself gone back.
        self.waiting: deque[Window] = deque()
        self.outlived = False  # The live timeline has gone on since this one began.
        # It fills a gap, or its gateway or the aligner's caller has called it backlog.
        self.taken_for_backlog = False
        self.joins_at: float | None = None  # It has run up to here, where the live one resumed.
        self._layout = layout
        self._live = live
        self._began_at = live.timeline.clock
        self._resets = 0
        self._waiting_bytes = 0
        # Backlog never has other values for times that the live timeline has had.
        self._contradicts = False
        # These say where the live timeline was at the first and the latest contradiction of a
        # series, and where this one was at the first.
        self._conflict_from = -math.inf
        self._conflict_until = -math.inf
        self._own_conflict_from = -math.inf
        self._keeps_step = False

    @property
    def clock(self) -> float:
        return self.cutter.timeline.clock

    @property
    def is_likely_backlog(self) -> bool:
        return self.outlived or self.taken_for_backlog

    @property
    def may_overtake(self) -> bool:
        """A clock that was set back a little soon passes the time at which the old one stopped."""
        return self._contradicts and not self.outlived

    @property
    def is_overfull(self) -> bool:
        return self._waiting_bytes > MAX_WAITING_BYTES

    def is_continued_by(self, sensor: int, t: float, end: float) -> bool:
        """Whether a message belongs to this timeline rather than the live one."""
        own = self.cutter.timeline
        live = self._live.timeline
        if not own.fits(sensor, t, end):
            return False
        if not live.fits(sensor, t, end):
            return t < live.clock and not self._live.lacks(t, end)
        is_new_to_live = t > live.ends[sensor] - (end - t) / 2
        if is_new_to_live and not self.may_overtake:
            return False
        return own.distance(sensor, t) <= live.distance(sensor, t) + TIE

    def add(self, sensor: int, t: float, hz: float, block: bytes, end: float) -> None:
        self.cutter.timeline.admit(sensor, t, end)
        self._compare(sensor, t, block)
        self.cutter.add(sensor, t, hz, block, end)
        self._collect()
        goal = self._live.resumed_at
        if goal is not None and t < goal < end + SPARE_SECONDS and self.cutter.has_delivered(goal):
            self.joins_at = goal

    def claims_mark(self, t: float) -> bool:
        """Take a mark that is nearer to this timeline. One that suits both is left to both."""
        own_distance = self.cutter.timeline.distance_of_mark(t)
        live_distance = self._live.timeline.distance_of_mark(t)
        if own_distance <= live_distance:
            self.cutter.mark(t)
            self._collect()
        return own_distance < live_distance

    def jump(self, t: float, marks: list[float]) -> None:
        """Its samples begin or go on at `t`, and these marks came before them."""
        if t < self.clock:  # The time goes back once more, before the doubt is settled.
            self.cutter.flush()
            self._collect()
            self.cutter = make_cutter(self._layout)
            self._resets += 1
            self._contradicts = False
        for mark in marks:
            self.cutter.mark(mark)
        self.cutter.jump(t)
        self._collect()

    def pause(self) -> None:
        """It is backlog, and its windows that are over need wait for no late samples."""
        self.taken_for_backlog = True
        self.cutter.close_finished()
        self._collect()

    def note_live_progress(self) -> None:
        # Within `lateness`, these could be the last messages from before a reset.
        if self._live.timeline.clock > self._began_at + self._layout.lateness:
            self.outlived = True

    def is_second_source_in(self, span: Span) -> bool:
        """Whether it has kept contradicting the live timeline, at the same pace, up to the span."""
        return self._keeps_step and span.start < self._conflict_until + SPARE_SECONDS

    def take_oldest(self) -> Window:
        window = self.waiting.popleft()
        self._waiting_bytes -= _size(window)
        return window

    def take_by_timeline(self) -> list[list[Window]]:
        """All waiting windows, with a new list for each time that this timeline went back."""
        timelines: list[list[Window]] = [[] for _ in range(self._resets + 1)]
        while self.waiting:
            window = self.take_oldest()
            timelines[window.timeline].append(window)
        return timelines

    def _collect(self) -> None:
        for window in self.cutter.take_closed():
            self.waiting.append(window._replace(timeline=self._resets))
            self._waiting_bytes += _size(window)

    def _compare(self, sensor: int, t: float, block: bytes) -> None:
        """Set one of its messages against what the live timeline has for that time."""
        live = self._live
        if live.timeline.clock - t > MAX_CLOCK_OFFSET:
            return
        live.keep_behind(MAX_CLOCK_OFFSET + self._layout.lateness)
        if live.timeline.is_in_gap(t) or not live.rings[sensor].contradicts(t, block):
            return
        self._contradicts = True
        live_end = live.timeline.end
        if live_end > self._conflict_until + MAX_CLOCK_OFFSET:
            self._conflict_from = live_end
            self._own_conflict_from = t
        self._conflict_until = live_end
        live_progress = live_end - self._conflict_from
        own_progress = t - self._own_conflict_from
        self._keeps_step = live_progress > max(self._layout.lateness, own_progress / 2)


class OldMark(NamedTuple):
    t: float
    clock: float  # The live clock showed this when the mark came.


class OldMarks:
    """Marks from before the live clock. Each is late, or the first sign of an earlier timeline."""

    def __init__(self, lateness: float) -> None:
        self.deferred: deque[OldMark] = deque(maxlen=MAX_OLD_MARKS)  # No timeline has these yet.
        self._all: deque[OldMark] = deque(maxlen=MAX_OLD_MARKS)
        self._lateness = lateness

    def remember(self, t: float, clock: float) -> None:
        self._all.append(OldMark(t, clock))

    def defer(self, t: float, clock: float) -> None:
        self.remember(t, clock)
        self.deferred.append(OldMark(t, clock))

    def claim(self, start: float, clock: float) -> list[float]:
        """The marks that have just come for a timeline whose samples begin at `start`."""
        claimed = [
            mark
            for mark in self._all
            if mark.t >= start - self._lateness
            and clock - mark.clock <= self._lateness + SPARE_SECONDS
        ]
        self._all.clear()
        for mark in claimed:
            if mark in self.deferred:
                self.deferred.remove(mark)
        return [mark.t for mark in claimed]

    def take_unclaimed(self, clock: float) -> list[float]:
        """The deferred marks that were merely late, as the live clock has gone on since."""
        late = []
        while self.deferred and self.deferred[0].clock + SPARE_SECONDS < clock:
            late.append(self.deferred.popleft().t)
        return late


def _size(window: Window) -> int:
    return STREAM_BYTES + sum(STREAM_BYTES + stream.padded.nbytes for stream in window.streams)
