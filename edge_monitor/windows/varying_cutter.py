"""The cutter of cycles that vary. A `Follower` names its spans, and each has its own length."""

import math

from edge_monitor.phases.pattern import Patterns
from edge_monitor.windows.cutter import Cutter
from edge_monitor.windows.follower import Follower
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.ring import Ring, Stream
from edge_monitor.windows.schedule import Span


def make_cutter(layout: Layout) -> Cutter:
    return VaryingCutter(layout, layout.patterns) if layout.patterns else Cutter(layout)


class VaryingCutter(Cutter):
    def __init__(self, layout: Layout, patterns: Patterns) -> None:
        super().__init__(layout)
        self._follower = Follower(patterns, self._seconds, self.rings)
        self._schedule = self._follower
        self._finder = self._follower
        self._margin = self._follower.near

    def close_empty_cycles(self, marked_until: float) -> None:
        if self.newest < marked_until and self._span.start < math.inf:
            self._follower.give_up_marks(marked_until)
            self._open_next()
            while self._span.end < math.inf:
                self._close()

    def _close_burst(self) -> None:
        """The follower reports a burst by itself, if the machine moved in it."""

    def _cut(self, ring: Ring, span: Span) -> tuple[Stream, bool]:
        return ring.cut_on_ticks(span.start, span.end, self._margin)

    def _is_overdue(self) -> bool:
        """The follower has already waited for the samples of a span that no cycle claims."""
        if self._span.kind == "unclaimed":
            return self._span.end < math.inf
        return super()._is_overdue()
