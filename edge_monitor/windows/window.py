"""A finished window, and the queue in which an aligner's windows wait to be taken."""

import bisect
import math
from typing import NamedTuple

from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import COMPLETE, Span
from edge_monitor.windows.state import AlignerState

BACKLOG_TIMELINE = 1_000_000  # It is added to the live timeline's number, so no two ids collide.
MAX_STRETCHES = 16


class Window(NamedTuple):
    span: Span
    timeline: int  # It rises with each reset of the clock, after which the same times come again.
    streams: list[Stream]  # Each input of the model has one, unless the cycle was aborted.
    backlog: bool = False  # A gateway forwarded it late, so it says nothing of the machine now.
    two_sources: bool = False  # Its samples came from more than one publisher.
    was_paused: bool = False  # It is a common shape, from which an operator's pause was taken out.


class Finished:
    """Numbers the windows, and remembers their times so that backlog gives none a second time."""

    def __init__(self, period: float) -> None:
        self.windows: list[Window] = []
        self.timeline = 0
        self.reported: list[tuple[float, float]] = []  # The latest stretches that had windows.
        self.history_until = -math.inf  # The gateway calls all that ends before this history.
        self._period = period

    def add_live(self, window: Window) -> None:
        span = window.span
        if span.end < self.history_until:
            self.add_backlog(window)
            return
        if span.kind != "unclaimed":
            self._remember(span)
        self.windows.append(window._replace(timeline=self.timeline))

    def add_backlog(self, window: Window, even_if_reported: bool = False) -> None:
        """The scraps at the edges of backlog are left out, since nobody waits for word of them."""
        span = window.span
        if span.kind in COMPLETE and (even_if_reported or not self._is_reported(span)):
            self._remember(span)
            timeline = BACKLOG_TIMELINE + self.timeline
            self.windows.append(window._replace(timeline=timeline, backlog=True))

    def expect_history(self, until: float) -> None:
        self.history_until = until

    def restore(self, state: AlignerState) -> None:
        self.windows.clear()  # The aligner that saved the state has finished these already.
        self.timeline = state.timeline
        self.reported = state.reported.copy()

    def begin_timeline(self) -> None:
        self.timeline += 1
        self.reported = []
        self.history_until = -math.inf

    def _is_reported(self, span: Span) -> bool:
        middle = span.start + self._period / 2
        return any(start <= middle < end for start, end in self.reported)

    def _remember(self, span: Span) -> None:
        """Stretches between which no window would fit become one."""
        start = span.start
        end = min(span.end, start + self._period)
        near = self._period / 2
        if self.reported:
            last_start, last_end = self.reported[-1]
            if last_start <= start <= last_end + near and end > last_end:  # This is the usual case.
                self.reported[-1] = (last_start, end)
                return
        apart = []
        for other_start, other_end in self.reported:
            if other_end < start - near or other_start > end + near:
                apart.append((other_start, other_end))
            else:
                start = min(start, other_start)
                end = max(end, other_end)
        apart = apart[-(MAX_STRETCHES - 1) :]
        bisect.insort(apart, (start, end))
        self.reported = apart
