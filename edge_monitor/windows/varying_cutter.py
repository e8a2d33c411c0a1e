"""The cutter of cycles that vary. A `Follower` names its spans, and each has its own length."""

import math

from edge_monitor.phases.pattern import Patterns
from edge_monitor.windows.cutter import Cutter
from edge_monitor.windows.follower import Follower
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.ring import Ring, Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.timeline import Gap


def make_cutter(layout: Layout) -> Cutter:
    return VaryingCutter(layout, layout.patterns) if layout.patterns else Cutter(layout)


class VaryingCutter(Cutter):
    def __init__(self, layout: Layout, patterns: Patterns) -> None:
        super().__init__(layout)
        self._follower = Follower(patterns, self._seconds, self.rings, self._waited_until)
        self._schedule = self._follower
        self._finder = self._follower
        self._margin = self._follower.near
        tails = [pattern.knots[-1] - pattern.knots[-2] for pattern in patterns.known]
        self._longest_tail = max(tails) + self._margin
        self._unchanged_until = -math.inf

    def lacks(self, t: float, end: float) -> bool:
        is_lacking = super().lacks(t, end)
        if is_lacking:
            self._follower.read_again()
        return is_lacking

    def give_up(self) -> None:
        """Where only changes are sent, a silence is a wait, and the cycle may well go on."""
        if not self._layout.hold or self._is_known_loss(self.timeline.clock):
            super().give_up()
            return
        self._unchanged_until = self.newest + self._longest_tail
        self._follower.search(self._unchanged_until)
        self._replan()
        while self._span.end < math.inf:
            self._close()

    def close_empty_cycles(self, marked_until: float) -> None:
        if self.newest < marked_until and self._span.start < math.inf:
            self._follower.give_up_marks(marked_until)
            self._open_next()
            while self._span.end < math.inf:
                self._close()

    def _skip(self, gap: Gap) -> None:
        if self._is_known_loss(gap.start):
            super()._skip(gap)

    def _data_end(self) -> float:
        return max(super()._data_end(), self._unchanged_until)

    def _waited_until(self) -> float:
        return self.timeline.clock - self._lateness - self.longest_block

    def _close_burst(self) -> None:
        """The follower reports a burst by itself, if the machine moved in it."""

    def _cut(self, ring: Ring, span: Span) -> tuple[Stream, bool]:
        return ring.cut_on_ticks(span.start, span.end, self._margin)

    def _is_overdue(self) -> bool:
        """The follower has already waited for the samples of a span that no cycle claims."""
        if self._span.kind == "unclaimed":
            return self._span.end < math.inf
        return super()._is_overdue()
