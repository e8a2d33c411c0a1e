"""Cuts the samples of one timeline into windows.

How it works. Samples wait in a ring per sensor. The schedule names the next span, from marks, the
cycle lock or the hop. That span closes at the first of these:
- every sensor's samples for it are in;
- the timeline's clock is past its end by `lateness`;
- the timeline jumps, or the caller gives up waiting.

What always holds: spans close in the order of time, and each of them once.
"""

import math
from itertools import pairwise

from edge_monitor.windows.follower import Follower
from edge_monitor.windows.layout import Layout
from edge_monitor.windows.lock import CycleLock
from edge_monitor.windows.ring import Ring, Stream
from edge_monitor.windows.schedule import COMPLETE, SLACK, Schedule, Span, make_schedule
from edge_monitor.windows.state import NEVER, AlignerState
from edge_monitor.windows.timeline import LONGEST_HOLD, REACH, SPARE_SECONDS, Gap, Timeline
from edge_monitor.windows.two_sources import TwoSources
from edge_monitor.windows.window import Window

# These two are shares of a cycle.
MARGIN = 1 / 60  # This much is kept on either side, so that a skewed sensor can be moved.
LOOK_BACK = 1 / 4  # The lock may yet find a cycle that begins this long before the last one ends.

LONGEST_WAIT = 60.0  # A sensor that sends long blocks is waited for this many seconds at most.
NEARLY_THERE = 0.9  # Changes alone may end this many seconds before the time that they cover.
OVERLAPPING = 0.2  # A stream is marked if more than this share of its samples was overwritten.
MIN_BURST = 0.1  # Less than this share of a window may be the sign of life of a gateway at rest.
HALF_A_SAMPLE = 0.5
COMPLETING_SAMPLES = 1.5  # A message that starts within so many of a span's end may complete it.


class Cutter:
    def __init__(self, layout: Layout) -> None:
        self.closed: list[Window] = []  # The aligner takes these, and gives them their timeline.
        self._keep_seconds = 0.0
        self._layout = layout
        self._seconds = seconds = layout.windowing.seconds
        self._period = layout.windowing.period
        self._lateness = layout.lateness
        self._is_sliding = bool(layout.windowing.hop)
        self._margin = 0.0 if self._is_sliding else MARGIN * seconds
        self.timeline = Timeline(len(layout.rates), seconds, layout.lateness, layout.hold)
        self.rings = [
            Ring(hz, least_hz, self._keep_from, layout.hold, self._data_end, slow_hold)
            for (hz, least_hz), slow_hold in zip(layout.rates, layout.slow_holds, strict=True)
        ]
        self._longest_hold = max(ring.hold for ring in self.rings)
        self._schedule: Schedule | Follower = make_schedule(layout.windowing)
        self._lock = None
        self._finder: CycleLock | Follower | None = None  # It looks for cycles in the signals.
        if layout.template:
            self._lock = CycleLock(layout.template, seconds, self.rings, self._schedule)
            self._finder = self._lock
        self._two_sources = TwoSources(self.rings, seconds)
        self._block_seconds = [0.0] * len(self.rings)  # Each sensor's latest lasted so long.
        self._span = Span(math.inf, math.inf)  # It closes next. There is none until samples come.
        self._streams: dict[int, Stream] = {}  # These sensors are complete for that span.
        self._missed: dict[int, float] = {}  # The last window closed without these sensors.
        self._interrupted_at = -math.inf
        self.resumed_at: float | None = None  # The time of the last jump, until a window closes.

    @property
    def longest_block(self) -> float:
        return max(self._block_seconds)

    @property
    def newest(self) -> float:
        """The time up to which any sensor has delivered."""
        return max(ring.end for ring in self.rings)

    @property
    def oldest_needed(self) -> float:
        """The time of the oldest sample that a later window or search could use."""
        return self._needed_from() - min(self._longest_hold, LONGEST_HOLD)

    def add(self, sensor: int, t: float, hz: float, block: bytes, end: float) -> None:
        """Take a message that the timeline has admitted, and close the windows that are due."""
        ring = self.rings[sensor]
        if self._missed and t < self._missed.get(sensor, t) and t >= ring.end - HALF_A_SAMPLE / hz:
            self._layout.count_drop(sensor, "late")
        ring.place(t, hz, block, end)
        seconds = end - t
        self._block_seconds[sensor] = seconds if seconds < LONGEST_WAIT else LONGEST_WAIT
        if self.timeline.sudden_gap is not None:
            self._skip(self.timeline.take_sudden_gap())
        if self._finder and end >= self._finder.due:
            self._finder.search(self._frontier())
            self._replan()
        span_end = self._span.end
        if ring.end >= span_end - 1.0 / hz:
            if t < span_end + COMPLETING_SAMPLES / ring.least_hz:
                self._check(sensor)
            if len(self._streams) == len(self.rings):
                self._close_due()
                return
        if self.timeline.clock >= span_end:
            self._close_due()

    def take_closed(self) -> list[Window]:
        closed = self.closed
        self.closed = []
        return closed

    def keep_behind(self, seconds: float) -> None:
        """Keep the samples that lie this far behind the clock, needed or not."""
        self._keep_seconds = seconds

    def lacks(self, t: float, end: float) -> bool:
        """Whether an open window has a gap at that time, which late samples could fill."""
        return self._span.start < end and t < self.timeline.clock and self.timeline.is_in_gap(t)

    def mark(self, t: float, behind: bool = False) -> None:
        """`behind` says that the samples had long passed the mark when it came."""
        if self._lock:
            self._lock.mark(t)
        else:
            self._schedule.mark(t, behind)
        self._replan()

    def is_in_marked_cycle(self, t: float) -> bool:
        slack = SLACK * self._seconds
        return any(start + slack < t < start + self._seconds - slack for start in self._marks())

    def jump(self, t: float) -> None:
        """Samples begin at `t`, or go on there after a pause."""
        span = self._span
        is_same_cycle = (
            not self._is_sliding
            and t < span.end - self._margin
            and self._schedule.is_owed(span._replace(kind="whole"), self._data_end())
            and (span.kind != "unclaimed" or self.is_in_marked_cycle(t))
        )
        if is_same_cycle:  # It stays open, since the gateway may yet fill the gap.
            self.timeline.jump(t)
            return
        self.flush()
        self._close_burst()
        self.timeline.jump(t)
        self._resume(t)
        self.resumed_at = t

    def flush(self) -> None:
        """No more samples will come: close the windows that have begun."""
        end = self._data_end()
        if end > -math.inf:
            self._close_begun_by(end)

    def give_up(self) -> None:
        """The samples have been waited for in vain, though they may go on."""
        self.flush()

    def close_finished(self) -> None:
        """Close the windows whose end the samples have reached, and leave the others open."""
        end = self._data_end()
        while self._span.kind != "unclaimed" and self._schedule.is_over(self._span, end):
            self._close()

    def close_empty_cycles(self, marked_until: float) -> None:
        """Close each cycle without samples that a mark up to that time has followed."""
        if self._span.start == math.inf:
            return
        for start, following in pairwise(self._marks()):
            is_empty = self.newest < start + self._margin
            if not is_empty or following > min(marked_until, start + 2 * self._seconds):
                return
            if self._lock:
                self._lock.release(following)
            if following < start + (1 - SLACK) * self._seconds:
                self._schedule.mark(following, doubtful=bool(self._lock))
            self._resume(start)
            self._close()

    def interrupt(self) -> None:
        """Messages have been lost, so no value may be held beyond this moment."""
        if self._layout.hold:
            self._interrupted_at = self.timeline.clock
            for ring in self.rings:
                ring.interrupt(self.timeline.clock)

    def has_delivered(self, t: float) -> bool:
        """Whether the samples have come up to `t`, as nearly as can be expected."""
        if self._layout.hold:
            return self.timeline.end > t - NEARLY_THERE
        heard = [ring for ring in self.rings if ring.end > -math.inf]
        return all(ring.end > t - HALF_A_SAMPLE / ring.least_hz for ring in heard)

    def join(self, earlier: "Cutter", t: float) -> None:
        """Go on with the windows of a cutter whose samples lead up to those here, at `t`."""
        for ring, other in zip(self.rings, earlier.rings, strict=True):
            ring.replace_before(t, other)
        marks = self._marks()
        self.timeline.add_gap(min(t, earlier.timeline.clock), t)
        self._restore_plan(earlier.save())
        for mark in marks:
            self.mark(mark)
        self.resumed_at = None
        if self._finder:
            self._finder.search(self._frontier())
            self._replan()
        self._close_due()

    def save(self) -> AlignerState:
        state = AlignerState(0, max(self.timeline.clock, NEVER), self.timeline.origins)
        return self._schedule.save(self._lock.save(state) if self._lock else state)

    def restore(self, state: AlignerState) -> None:
        self.timeline.origins = state.origins
        if state.clock > NEVER:
            self._restore_plan(state)
            is_fresh = state.origins and state.done < state.origins[-1] + self._period
            self.resumed_at = state.origins[-1] if is_fresh else None

    def _close_begun_by(self, end: float) -> None:
        if self._finder:
            self._finder.finish(end)
            if self._schedule.next() != self._span:
                self._open_next()
        while self._schedule.is_owed(self._span, end):
            self._close()

    def _close_burst(self) -> None:
        """Samples that come only in bursts shorter than a window must not pass in silence."""
        is_between_gaps = self.resumed_at is not None and len(self.timeline.origins) > 1
        if is_between_gaps and self._data_end() > self._span.start + MIN_BURST * self._seconds:
            self._close()

    def _skip(self, gap: Gap) -> None:
        """Cut no windows out of held values in a gap, where backlog may yet bring the true ones."""
        # A machine without cycles may well run with no change in any value.
        if self._is_known_loss(gap.start) or not self._is_sliding:
            self._close_begun_by(gap.start)
            # A cycle may begin some time before the first value changes.
            self._resume(gap.end, look_back=LOOK_BACK * self._seconds)
            self.resumed_at = gap.end

    def _is_known_loss(self, silent_from: float) -> bool:
        return self._interrupted_at > silent_from - REACH

    def _restore_plan(self, state: AlignerState) -> None:
        self._schedule.restore(state)
        if self._lock:
            self._lock.restore(state)
        self._open_next()

    def _resume(self, t: float, look_back: float = 0.0) -> None:
        self._schedule.resume(t)
        if self._lock:
            self._lock.resume(t - look_back)
        self._open_next()

    def _marks(self) -> list[float]:
        """The starts of the cycles that are still to be cut, in order."""
        hints = self._lock.hints if self._lock else []
        return sorted([*(start.t for start in self._schedule.starts), *hints])

    def _keep_from(self) -> float:
        behind_clock = max(self._seconds + REACH, self._keep_seconds)
        return min(self._needed_from(), self.timeline.clock - behind_clock)

    def _needed_from(self) -> float:
        look_back = 0.0 if self._is_sliding else LOOK_BACK * self._seconds
        return self._span.start - self._lateness - look_back - SPARE_SECONDS

    def _data_end(self) -> float:
        """The end of most sensors' samples. The newest end of all could be a stray's."""
        ends = [self.rings[sensor].end for sensor in self.timeline.sending]
        heard = [end for end in ends if end > -math.inf]
        return self.timeline.reached_by_quorum(heard) if heard else -math.inf

    def _frontier(self) -> float:
        """The time up to which every sensor has delivered, or been waited for."""
        given_up = self.timeline.clock - self._lateness
        pairs = zip(self.rings, self._block_seconds, strict=True)
        return min(max(ring.end, given_up - seconds) for ring, seconds in pairs)

    def _replan(self) -> None:
        if self._span.start < math.inf and self._schedule.next() != self._span:
            self._open_next()
            self._close_due()

    def _open_next(self) -> None:
        self._span = self._schedule.next()
        self._streams = {}
        for sensor, ring in enumerate(self.rings):
            if ring.end >= self._span.end - 1 / ring.hz:
                self._check(sensor)

    def _check(self, sensor: int) -> None:
        """Keep the sensor's stream if it is complete."""
        span = self._span
        if span.kind in COMPLETE:
            stream, complete = self._cut(self.rings[sensor], span)
            if complete:
                self._streams[sensor] = stream

    def _cut(self, ring: Ring, span: Span) -> tuple[Stream, bool]:
        return ring.cut(span.start, self._seconds, self._margin)

    def _close_due(self) -> None:
        while len(self._streams) == len(self.rings) or self._is_overdue():
            self._close()

    def _is_overdue(self) -> bool:
        if self._lock and self._span.kind == "unclaimed":
            return self._lock.searched >= self._span.end  # Until then, a cycle may yet claim it.
        overdue = self.timeline.clock - self._span.end - self._lateness
        return overdue > 0 and all(
            overdue > seconds or sensor in self._streams
            for sensor, seconds in enumerate(self._block_seconds)
        )

    def _close(self) -> None:
        span = self._lock.cut_short(self._span) if self._lock else self._span
        two_sources = self._two_sources.are_in(span)
        streams = []
        for sensor, ring in enumerate(self.rings):
            overwritten = ring.overlaps.take_overwritten()
            if span.kind != "aborted":
                stream = self._streams.get(sensor)
                if stream is None:
                    stream, _ = self._cut(ring, span)
                if overwritten and overwritten > OVERLAPPING * ring.hz * self._period + 1:
                    stream = stream._replace(overlapping=True)
                streams.append(stream)
        if span.kind in COMPLETE:
            self._note_missed_sensors(span)
        if self.resumed_at is not None and span.end > self.resumed_at + self._margin:
            self.resumed_at = None
        self.closed.append(Window(span, 0, streams, two_sources=two_sources))
        self._schedule.close(span)
        self._open_next()

    def _note_missed_sensors(self, span: Span) -> None:
        self._missed = {}
        if len(self._streams) == len(self.rings):
            return
        for sensor in set(range(len(self.rings))) - self._streams.keys():
            self._missed[sensor] = span.end
            if self.rings[sensor].end <= span.start:  # It is gone, so it is no longer waited for.
                self._block_seconds[sensor] = 0.0
