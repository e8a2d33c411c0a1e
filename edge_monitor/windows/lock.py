"""The cycle lock: finds each cycle's start in the signals, and treats marks as hints.

How it works. A search moves forward through the samples. At each step it compares the sensors'
outlines with the template, takes the best start of the first stretch that matches, and fixes that
start to one sample by the edges of a single sensor. It tells the schedule, and goes on from near
the end of that cycle, so that it also finds a next cycle that begins early.

What always holds:
- Every start before `searched` has been found or ruled out.
- A start is tried only once the first `USED` points of its cycle have come, or never will.
- A mark that the search has passed was at or inside a found cycle, or has been passed on to the
  schedule as doubtful.
"""

import bisect
import math
from collections import deque

import numpy as np
from msgspec.structs import replace

from edge_monitor.base.arrays import Doubles
from edge_monitor.windows.ring import Ring
from edge_monitor.windows.schedule import COMPLETE, MAX_MARKS, SLACK, Schedule, Span
from edge_monitor.windows.state import NEVER, AlignerState
from edge_monitor.windows.template import (
    POINTS,
    USED,
    Template,
    consensus,
    outline_mismatch,
    running_sums,
)

# These are in points of the outline, which are seconds of a 60 s cycle.
STEP = 0.25  # The starts that are tried are this far apart,
EVERY = 3  # and the searches this far.

MAX_EXACT_MARKS = 16
SETTLE = 2.5  # The best start is at most this far after the first that matches.
NEAR = 3  # A mark this close to a found start meant that cycle.

AGREEING = 0.4  # A mark within this share of a sample from a found start is kept as it is.


class CycleLock:
    def __init__(
        self, template: Template, seconds: float, rings: list[Ring], schedule: Schedule
    ) -> None:
        self.searched = NEVER
        self.due = math.inf  # The next search is due when samples reach this time.
        self.hints: list[float] = []  # The search has not reached these marks. They are in order.
        self._template = template
        self._seconds = seconds
        self._point = seconds / POINTS
        self._rings = [rings[sensor] for sensor in template.sensors]
        self._schedule = schedule
        # The signals bore these marks out.
        self._exact_marks: deque[float] = deque(maxlen=MAX_EXACT_MARKS)

    def mark(self, t: float) -> None:
        # An older mark is for a cycle that has been found, or for samples that are gone.
        if t >= self.searched - NEAR * self._point and t not in self.hints:
            bisect.insort(self.hints, t)
            del self.hints[MAX_MARKS:]

    def resume(self, t: float) -> None:
        """Samples begin, or begin again, at `t`."""
        if self.searched == NEVER:
            self.hints = [hint for hint in self.hints if hint + self._seconds > t]
        self._advance(t - self._point)

    def search(self, frontier: float) -> None:
        """Try every start for which enough samples have come, those up to `frontier`."""
        while frontier >= self.due:
            last = min(frontier - USED * self._point, self.searched + self._seconds)
            starts = np.arange(self.searched, last, STEP * self._point)
            mismatch = self._mismatch(starts)
            matching = np.flatnonzero(mismatch.min(1) <= self._template.limit)
            if not len(matching):
                self._advance(last)
                continue
            first = matching[0]
            stop = first + round(SETTLE / STEP)
            if stop > len(starts):  # The match may still be improving.
                self._advance(float(starts[first]))
                continue
            best, variant = divmod(int(mismatch[first:stop].argmin()), mismatch.shape[1])
            if exact := self._refine(float(starts[first + best]), variant):
                self._found(*exact)
            else:
                self._advance(float(starts[stop - 1]))

    def finish(self, data_end: float) -> None:
        """No more samples will come: a cycle that was marked but cut short is still reported."""
        self._advance(self.searched)
        self.search(data_end + EVERY * self._point)
        self.release(data_end)

    def release(self, before: float) -> None:
        """Pass on the marks near which no cycle was found."""
        while self.hints and self.hints[0] < before:
            self._schedule.mark(self.hints.pop(0), doubtful=True)

    def cut_short(self, span: Span) -> Span:
        """The span as aborted, if the next mark comes too soon and there is nothing against it.

        The search would confirm that mark only long after the span has closed.
        """
        is_marked = span.kind == "doubtful" or span.start in self._exact_marks
        slack = SLACK * self._seconds
        following = bisect.bisect(self.hints, span.start + slack)
        if is_marked and span.kind in COMPLETE and following < len(self.hints):
            next_mark = self.hints[following]
            if next_mark < span.end - slack:
                return Span(span.start, next_mark, "aborted")
        return span

    def save(self, state: AlignerState) -> AlignerState:
        return replace(state, searched=self.searched, hints=self.hints.copy())

    def restore(self, state: AlignerState) -> None:
        self.hints = state.hints.copy()
        if state.searched > NEVER:
            self._advance(state.searched)
        else:  # The state is that of a model without a lock.
            self._advance(state.done - self._point)

    def _mismatch(self, starts: Doubles) -> Doubles:
        """How badly the outlines fit: a row for each start, and a column for each variant."""
        seconds = math.ceil((starts[-1] - starts[0]) / self._point + USED + 1) * self._point
        found = []
        for ring, variants in zip(self._rings, self._template.outlines, strict=True):
            origin = ring.nearest_tick(starts[0], seconds)
            stream = ring.cut(origin, seconds)[0].padded
            hz = len(stream) / seconds
            offsets = (starts - origin) * hz
            found.append(
                outline_mismatch(running_sums(stream), offsets, hz * self._seconds, variants)
            )
        return consensus(np.array(found))

    def _refine(self, rough: float, variant: int) -> tuple[float, float] | None:
        """The start by the best sensor whose edges match, and how precisely that one tells it."""
        seconds = (USED + 2) * self._point
        for i, ring in enumerate(self._rings):
            origin = ring.nearest_tick(rough - self._point, seconds)
            stream = ring.cut(origin, seconds)[0].padded
            step = seconds / len(stream)
            count = round(2 * self._point / step) + 1
            per_cycle = self._seconds / step
            sample = self._template.match_edges(i, variant, running_sums(stream), count, per_cycle)
            if sample is not None:
                return origin + sample * step, max(step, self._seconds / self._template.points[0])
        return None

    def _found(self, start: float, precision: float) -> None:
        self.release(start - NEAR * self._point)
        mark_error = abs(self.hints[0] - start) if self.hints else math.inf
        # A mark that the signals agree with may well be the more exact of the two.
        if mark_error <= AGREEING * precision:
            start = self.hints[0]
            self._exact_marks.append(start)
        self._schedule.mark(start)
        # Marks inside the matching part are wrong. But where marks are about right, one near the
        # end of that part is more likely the start of a next cycle that has come early.
        ruled_out = USED - NEAR if mark_error <= NEAR * self._point else USED
        del self.hints[: bisect.bisect(self.hints, start + ruled_out * self._point)]
        self._advance(start + USED * self._point)
        # The next most likely follows at once, and then one search will do for all starts up to it.
        self.due += (POINTS - USED) * self._point

    def _advance(self, searched: float) -> None:
        self.searched = searched
        self.due = searched + (USED + EVERY) * self._point
        self.release(searched - NEAR * self._point)
