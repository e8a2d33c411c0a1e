"""The schedule of cycles that vary: each lasts from its start until the signals show its end.

How it works. A `Search` reads on from the end of the last span, and the first of these to be
certain becomes the next span:

| Span | When |
|---|---|
| Unclaimed | A usual cycle's time has had no cycle, or a shorter one has had much movement. |
| Whole | The signals have run through a pattern. It starts at its mark, if one came. |
| Doubtful | A mark came, and no pattern followed. It lasts until the next cycle or a silence. |

A badly faulty cycle may well be doubtful, so it is judged like any other.

What always holds:
- A mark inside a cycle that the signals show is wrong, and is dropped.
- Time with no samples and no mark is in no span.
- The next span follows from `_done`, the marks and the samples alone. A restart rests on that.
"""

import bisect
import math
from collections.abc import Callable

from msgspec.structs import replace

from edge_monitor.phases.pattern import Patterns
from edge_monitor.windows.ring import Ring
from edge_monitor.windows.schedule import MAX_MARKS, SLACK, Span, Start
from edge_monitor.windows.search import POOR_FIT, Found, Search
from edge_monitor.windows.state import NEVER, AlignerState

# These are shares of the shortest mode's usual cycle.
NEAR = 0.08  # A mark may be off by this much, and a cycle may overlap the one before by it.
MUCH_MOVEMENT = 0.4

LONGEST_DOUBTFUL = 2  # This multiplies the longest cycle of training.
# A cycle at the very start of the samples has been cut short if it costs this share of its limit.
CUT_SHORT = 0.15


class Follower:
    def __init__(
        self,
        patterns: Patterns,
        seconds: float,
        rings: list[Ring],
        waited_until: Callable[[], float],
    ) -> None:
        """No sample before `waited_until()` is still expected."""
        self.starts: list[Start] = []  # No span has answered these marks yet. They are in order.
        self.due = math.inf  # `search` has more to do once samples reach this time.
        self._seconds = seconds
        self._waited_until = waited_until
        self._habits = patterns.habits
        self._frame = patterns.guides.frame
        self._shortest = min(pattern.seconds for pattern in patterns.known)
        self.near = NEAR * self._shortest
        self._search = Search(patterns, rings)
        self._done = NEVER  # Spans have been closed up to here.
        self._is_fresh = True  # None has closed since the samples began or resumed.
        self._span: Span | None = None
        self._frontier = NEVER
        self._data_end = math.inf  # It is finite while no more samples are expected.
        self._is_stale = False  # The search may have taken samples for missing that have come.

    def mark(self, t: float, behind: bool = False, doubtful: bool = False) -> None:
        slack = SLACK * self._seconds
        at = bisect.bisect(self.starts, Start(t - slack))
        is_new = at == len(self.starts) or self.starts[at].t > t + slack
        if is_new and t >= self._done - self.near:
            self.starts.insert(at, Start(t))
            del self.starts[MAX_MARKS:]

    def resume(self, t: float) -> None:
        """Samples begin, or begin again, at `t`."""
        if self._done == NEVER:
            self.starts = [start for start in self.starts if start.t + self._seconds > t]
        self._is_fresh = True
        self._frontier = NEVER
        self._data_end = math.inf
        self._begin(t)

    def search(self, frontier: float) -> None:
        """Every sensor has delivered up to `frontier`, or has been waited for."""
        if self._is_stale and not self._span:
            self._search.begin(self._done - self.near)
        elif frontier < self.due < math.inf:
            return
        # Messages may overtake each other, and a frame is read only once.
        self._frontier = min(frontier, self._search.unbroken_until(self._waited_until()))
        self._is_stale = False
        self._data_end = math.inf
        self._decide()
        if self._frontier < frontier:  # Otherwise every message would bring another try.
            self.due = max(self.due, frontier + self.near / 2)

    def read_again(self) -> None:
        """Samples have come that the search took for missing."""
        self._is_stale = True

    def finish(self, data_end: float) -> None:
        """No more samples will come. The last of a cycle's tail need not have."""
        self._frontier = data_end + self.near
        self._data_end = data_end
        self._is_stale = True
        self._decide()

    def give_up_marks(self, until: float) -> None:
        """Marks have gone on without samples. The cycle of the last one may still get its own."""
        waiting = [start.t for start in self.starts if start.t <= until]
        if len(waiting) > 1:
            self._begin(max(self._done, waiting[0]))
            self.finish(waiting[-1])

    def next(self) -> Span:
        """Until it is certain, the span has no end."""
        return self._span or Span(self._done, math.inf, "unclaimed")

    def close(self, span: Span) -> None:
        if span.kind != "unclaimed":
            answered = max(span.start, span.end - self.near) if span.kind == "whole" else span.start
            self.starts = [start for start in self.starts if start.t > answered]
        self._is_fresh = False
        self._begin(max(self._done, span.end))

    def is_owed(self, span: Span, data_end: float) -> bool:
        return span.end < math.inf

    def is_over(self, span: Span, data_end: float) -> bool:
        return span.end - self.near < data_end

    def save(self, state: AlignerState) -> AlignerState:
        last_start = NEVER if self._is_fresh else self._done
        return replace(state, done=self._done, last_start=last_start, starts=[*self.starts])

    def restore(self, state: AlignerState) -> None:
        # The state may be that of another model, whose cycle lock had yet to reach some marks.
        self.starts = sorted(Start(t) for t in {*state.hints, *(t for t, _ in state.starts)})
        self._is_fresh = state.last_start == NEVER
        self._begin(state.done)

    def _begin(self, t: float) -> None:
        self._done = t
        self._span = None
        self._search.begin(t - self.near)
        self._decide()

    def _decide(self) -> None:
        while not self._span and self._done > NEVER:
            has_read = self._search.read(self._frontier)
            self._span = self._conclude(is_last=not has_read and self._data_end < math.inf)
            if not has_read:
                break
        self.due = math.inf if self._span else self._search.due

    def _conclude(self, is_last: bool) -> Span | None:
        """`is_last` says that all the samples that will come have been read."""
        search = self._search
        found = search.found
        settled = self._data_end if is_last and not found else search.settled
        mark = self._next_mark()
        is_marked = mark <= settled + self.near if found else mark < settled

        end = min(settled, mark)
        start = self._first_unclaimed(end)
        if start + self._seconds <= end:
            return Span(start, start + self._seconds, "unclaimed")
        # The samples may well begin in the middle of a cycle, which is no trouble.
        is_over = (is_marked or found) and not self._is_fresh
        if (is_over or is_last) and self._has_much_movement(start, end):
            return Span(start, end, "unclaimed")
        if is_marked:
            return self._answer(mark, settled, is_last and not found)
        if not found:
            return None
        if self._is_cut_short(found, start):
            self._begin(found.end)
            return self._span
        return Span(max(found.start, start) if self._is_fresh else found.start, self._end(found))

    def _next_mark(self) -> float:
        """A source that sends only during its cycles marks each by breaking its silence."""
        mark = self.starts[0].t if self.starts else math.inf
        if not self._habits.falls_silent:
            return mark
        first = self._search.after_silence(self._done, self._is_fresh)
        return first if first < mark - self.near else mark

    def _first_unclaimed(self, end: float) -> float:
        """A few quiet samples before a silence, such as the last of a cycle, are passed over."""
        start = self._search.first_sample(self._done)
        while (silence := self._search.silence_after(start)) < min(end, start + self._seconds):
            # Where samples are always sent, a silence after any movement may hide a cycle.
            quiet = MUCH_MOVEMENT if self._habits.falls_silent else NEAR
            if self._search.seconds_away(start, silence) > quiet * self._shortest:
                break
            start = self._search.first_sample(silence)
        return start

    def _answer(self, mark: float, settled: float, is_last: bool) -> Span | None:
        found = self._search.found
        ends = [math.inf]
        ends += [start.t for start in self.starts[:2] if mark < start.t <= settled + self.near]
        if (longest := mark + LONGEST_DOUBTFUL * self._habits.longest) <= settled:
            ends.append(longest)
        if found and self._has_much_movement(mark, found.start):
            ends.append(found.start)
        if found and found.cost > POOR_FIT:  # It may have run on into the next marked cycle.
            inside = [start.t for start in self.starts[:2] if start.t > mark + self._shortest / 2]
            ends += [t for t in inside if t < found.end - self.near]
        if self._habits.falls_silent:
            if (silence := self._search.silence_after(mark)) <= settled:
                ends.append(silence)
            if is_last:
                ends.append(settled)
        elif is_last:  # The rest of the cycle is missing, and must be seen to be.
            ends.append(max(settled, mark + self._seconds))
        if min(ends) < math.inf:
            return Span(mark, max(min(ends), mark + self._frame), "doubtful")
        return Span(mark, self._end(found)) if found else None

    def _end(self, found: Found) -> float:
        """A silence may stand in for the last of a cycle's tail."""
        return self._search.last_sample(found.end) if self._habits.falls_silent else found.end

    def _is_cut_short(self, found: Found, first_sample: float) -> bool:
        is_at_start = self._is_fresh and found.start <= first_sample + self._frame
        if not is_at_start or self._habits.falls_silent or not self._is_away(first_sample):
            return False
        # A fault that shifts the levels would show at the cycle's end too.
        ends_at_home = self._habits.waits_between and not self._is_away(found.end - self._frame)
        return ends_at_home or found.cost > CUT_SHORT

    def _is_away(self, t: float) -> bool:
        return self._search.seconds_away(t, t + self._frame) > 0

    def _has_much_movement(self, start: float, end: float) -> bool:
        return self._search.seconds_away(start, end) > MUCH_MOVEMENT * self._shortest
