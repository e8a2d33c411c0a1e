"""Cuts one asset's sensor messages into windows.

A window closes at the first of these:
- every sensor's samples for it are in;
- the asset's clock is past its end by the lateness allowance;
- the asset's time jumps, or the caller gives up waiting.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.windows.lock import CycleLock
from edge_monitor.windows.ring import Ring, Stream
from edge_monitor.windows.schedule import Span, make_schedule
from edge_monitor.windows.state import NEVER, AlignerState
from edge_monitor.windows.template import load_template
from edge_monitor.windows.timeline import REACH, REMEMBERED, Jump, Timeline

MARGIN = 1 / 60  # of a cycle, kept on either side so that a skewed sensor can be moved
LONGEST_WAIT = 60.0  # seconds, for a sensor that sends long blocks


class Window(NamedTuple):
    span: Span
    timeline: int  # rises with each jump backwards, after which the same times can come again
    streams: list[Stream]  # one per input of the model; none for an aborted cycle
    backlog: bool = False  # a gateway forwarded it late, so it says nothing of the machine now
    two_sources: bool = False  # its samples came from more than one publisher


class Aligner:
    """Sensors are numbered as the model's inputs are. `drop` hears of each message left out."""

    def __init__(
        self,
        bundle: Bundle,
        settings: Asset,
        emit: Callable[[Window], None],
        drop: Callable[[str, str], None],
        memory: int = REMEMBERED,
    ) -> None:
        manifest = bundle.manifest
        self.windowing = settings.windowing(manifest.machine)
        self.sensors = [each.sensor for each in manifest.inputs]
        self._lateness = settings.lateness
        self._emit = emit
        self._drop: Callable[[int, str], None] = lambda i, why: drop(self.sensors[i], why)
        seconds = self.windowing.seconds
        self._hold = hold = settings.hold_seconds
        rates = [
            (manifest.machine.sensors[i.sensor].hz, i.points / seconds) for i in manifest.inputs
        ]
        self._rings = [Ring(*both, self._keep_from, hold, self._data_end) for both in rates]
        self._block_seconds = [0.0] * len(self._rings)  # of each sensor's latest message
        self._timeline = Timeline(
            len(self._rings), seconds, self._lateness, hold, self._drop, memory
        )
        self._timelines = 0
        self._margin = 0.0 if self.windowing.hop else MARGIN * seconds
        self._template = load_template(bundle)
        self._begin_timeline()
        self._marks_behind: deque[tuple[float, float]] = deque(maxlen=16)  # (time, clock then)

        self._span = Span(math.inf, math.inf)  # the next to close; none until samples come
        self._streams: dict[int, Stream] = {}  # of the sensors that are complete for it
        self._missed: dict[int, float] = {}  # the end of the last window closed without a sensor

    @property
    def longest_block(self) -> float:
        """Seconds that a healthy source may stay silent while it fills a message."""
        return max(self._block_seconds)

    @property
    def clock(self) -> float:
        return self._timeline.clock

    @property
    def reach(self) -> tuple[int, float]:
        """The timeline, and the time up to which samples have come."""
        return self._timelines, max(ring.end for ring in self._rings)

    @property
    def needs(self) -> tuple[int, float]:
        """The same for the oldest sample that a later window or search could use."""
        return self._timelines, self._needed_from() - min(self._hold, 600)

    @property
    def place(self) -> AlignerState:
        place = AlignerState(self._timelines, max(self.clock, NEVER), self._timeline.origins)
        return self._schedule.noted(self._lock.noted(place) if self._lock else place)

    def restore(self, place: AlignerState) -> None:
        """Carry on from an earlier aligner, whose latest samples have been added again."""
        if place.clock > NEVER and (jump := self._timeline.settle(place.clock)):
            self._follow(jump)
        self._timelines, self._timeline.origins = place.timeline, place.origins
        if place.clock > NEVER:
            self._schedule.restore(place)
            if self._lock:
                self._lock.restore(place)
            self._open_next()

    def knows(self, sensor: int, t: float, block: bytes) -> bool:
        return self._timeline.knows(sensor, t, block)

    def add(self, sensor: int, t: float, hz: float, block: bytes) -> None:
        ring, span = self._rings[sensor], self._span
        seconds = len(block) / 4 / hz
        if not self._timeline.admit(sensor, t, t + seconds, block):
            if jump := self._timeline.hold(sensor, t, hz, block):
                self._follow(jump)
            return
        if self._missed and t < self._missed.get(sensor, t) and t >= ring.end - 0.5 / hz:
            self._drop(sensor, "late")
        ring.place(t, hz, block, t + seconds)
        self._block_seconds[sensor] = seconds if seconds < LONGEST_WAIT else LONGEST_WAIT
        if self._lock and t + seconds >= self._lock.due:
            self._lock.search(self._frontier())
            self._replan()
            span = self._span
        if ring.end >= span.end - 1 / hz and t < span.end + 1.5 / ring.least_hz:
            self._check(sensor)
        elif self._timeline.clock < span.end:
            return
        self._close_due()

    def mark(self, t: float) -> None:
        clock = self._timeline.clock
        behind = t < clock - self._lateness
        if behind:  # perhaps the first sign of a jump backwards
            self._marks_behind.append((t, clock))
        self._take_mark(t, behind)
        self._replan()

    def give_up(self) -> None:
        """The clock has stood still for too long: most sensors have stopped, or all."""
        self.flush()
        self._timeline.follow_survivors()

    def flush(self) -> None:
        """No more samples will come: close the windows that have begun."""
        if (end := self._data_end()) == -math.inf:
            return
        if self._lock:
            self._lock.finish(end)
            self._replan()
        while self._schedule.is_owed(self._span, end):
            self._close()

    def interrupt(self) -> None:
        """Messages have been lost, so no value may be held beyond this moment."""
        for ring in self._rings if self._hold else ():
            ring.interrupt(self.clock)

    def _begin_timeline(self) -> None:
        self._schedule = make_schedule(self.windowing)
        self._lock = self._template and CycleLock(
            self._template, self.windowing.seconds, self._rings, self._schedule
        )

    def _keep_from(self) -> float:
        return min(self._needed_from(), self.clock - self.windowing.seconds - REACH)

    def _needed_from(self) -> float:
        # The lock may yet find a cycle that begins well before the last one ends.
        return self._span.start - self._lateness - 15 * self._margin - 1

    def _data_end(self) -> float:
        """Not the newest end of all, which could be a stray's."""
        ends = [end for i in self._timeline.awake if (end := self._rings[i].end) > -math.inf]
        return self._timeline.most(ends) if ends else -math.inf

    def _take_mark(self, t: float, behind: bool) -> None:
        if self._lock:
            self._lock.mark(t)
        else:
            self._schedule.mark(t, behind)

    def _frontier(self) -> float:
        """The time up to which every sensor has delivered, or been waited for."""
        given_up = self._timeline.clock - self._lateness
        pairs = zip(self._rings, self._block_seconds, strict=True)
        return min(max(ring.end, given_up - seconds) for ring, seconds in pairs)

    def _replan(self) -> None:
        if self._span.start < math.inf and self._schedule.next() != self._span:
            self._open_next()
            self._close_due()

    def _follow(self, jump: Jump) -> None:
        self.flush()
        if jump.to < jump.left:
            self._timelines += 1
            self._missed.clear()
            self._begin_timeline()
            for ring in self._rings:
                ring.clear()
            for t, then in self._marks_behind:
                if t >= jump.to - self._lateness and then >= jump.left - self._lateness:
                    self._take_mark(t, behind=False)
        self._marks_behind.clear()
        self._schedule.resume(jump.to)
        if self._lock:
            self._lock.resume(jump.to)
        self._open_next()
        for message in jump.messages:
            self.add(message.sensor, message.t, message.hz, message.block)

    def _open_next(self) -> None:
        self._span, self._streams = self._schedule.next(), {}
        for sensor, ring in enumerate(self._rings):
            if ring.end >= self._span.end - 1 / ring.hz:
                self._check(sensor)

    def _cut(self, sensor: int) -> tuple[Stream, bool]:
        return self._rings[sensor].cut(self._span.start, self.windowing.seconds, self._margin)

    def _check(self, sensor: int) -> None:
        if self._span.kind in ("whole", "doubtful"):
            stream, complete = self._cut(sensor)
            if complete:
                self._streams[sensor] = stream

    def _close_due(self) -> None:
        while len(self._streams) == len(self._rings) or self._is_overdue():
            self._close()

    def _is_overdue(self) -> bool:
        if self._lock and self._span.kind == "unclaimed":
            return self._lock.searched >= self._span.end  # until then, a cycle may yet claim it
        overdue = self._timeline.clock - self._span.end - self._lateness
        return overdue > 0 and all(
            overdue > seconds or sensor in self._streams
            for sensor, seconds in enumerate(self._block_seconds)
        )

    def _close(self) -> None:
        span, streams = self._span, []
        if span.kind != "aborted":
            for sensor, ring in enumerate(self._rings):
                stream = self._streams.get(sensor) or self._cut(sensor)[0]
                overlapping = ring.overwritten > 0.2 * ring.hz * self.windowing.period + 1
                streams.append(stream._replace(overlapping=True) if overlapping else stream)
                ring.overwritten = 0
        if span.kind in ("whole", "doubtful"):
            self._missed = {i: span.end for i in range(len(streams)) if i not in self._streams}
            for sensor in self._missed:
                if self._rings[sensor].end <= span.start:  # it is gone, so wait for it no more
                    self._block_seconds[sensor] = 0.0
        self._emit(Window(span, self._timelines, streams))
        self._schedule.close(span)
        self._open_next()
