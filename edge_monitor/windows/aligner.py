"""Cuts one asset's sensor messages into windows.

A window closes at the first of these:
- every sensor's samples for it are in;
- the asset's clock is past its end by the lateness allowance;
- the asset's time jumps, or stands still for the timeout.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from edge_monitor.arrays import Doubles, Floats
from edge_monitor.bundle import Manifest
from edge_monitor.config import Asset
from edge_monitor.windows.ring import Ring
from edge_monitor.windows.schedule import Span, make_schedule
from edge_monitor.windows.timeline import REACH, Jump, Timeline


class Window(NamedTuple):
    span: Span
    timeline: int  # rises with each jump backwards, after which the same times can come again
    streams: list[Floats]  # one per input of the model, or none if the span has a problem


class Aligner:
    """Sensors are numbered as the model's inputs are. `drop` hears of each message left out."""

    def __init__(
        self,
        manifest: Manifest,
        settings: Asset,
        emit: Callable[[Window], None],
        drop: Callable[[str, str], None],
    ) -> None:
        self.windowing = settings.windowing(manifest.machine)
        self.sensors = [each.sensor for each in manifest.inputs]
        self._lateness, self._timeout = settings.lateness, settings.timeout
        self._emit = emit
        self._drop: Callable[[int, str], None] = lambda i, why: drop(self.sensors[i], why)
        seconds = self.windowing.seconds
        self._rings = [
            Ring(manifest.machine.sensors[i.sensor].hz, i.points / seconds, seconds + REACH)
            for i in manifest.inputs
        ]
        self._block_seconds = [0.0] * len(self._rings)  # of each sensor's latest message
        self._timeline = Timeline(len(self._rings), seconds, self._lateness, self._drop)
        self._timelines = 0
        self._schedule = make_schedule(self.windowing)
        self._marks_behind: deque[tuple[float, float]] = deque(maxlen=16)  # (time, clock then)

        self._span = Span(math.inf, math.inf)  # the next to close; none until samples come
        self._streams: dict[int, Floats] = {}  # of the sensors that are complete for it
        self._missed: dict[int, float] = {}  # the end of the last window closed without a sensor
        self._still = (-math.inf, math.inf)  # the asset's clock, and since when it has stood there

    @property
    def longest_block(self) -> float:
        """Seconds that a healthy source may stay silent while it fills a message."""
        return max(self._block_seconds)

    def add(self, sensor: int, t: float, hz: float, block: Doubles) -> None:
        ring, span = self._rings[sensor], self._span
        seconds = len(block) / hz
        if not self._timeline.admit(sensor, t, t + seconds, block):
            if jump := self._timeline.hold(sensor, t, hz, block):
                self._follow(jump)
            return
        if self._missed and t < self._missed.get(sensor, t) and t >= ring.end - 0.5 / hz:
            self._drop(sensor, "late")
        ring.place(t, hz, block, span.start - self._lateness - 1 / ring.least_hz)
        self._block_seconds[sensor] = seconds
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
        self._schedule.mark(t, behind)
        if clock > -math.inf and self._schedule.next() != self._span:
            self._open_next()
            self._close_due()

    def tick(self, now: float) -> None:
        """Call about once a second with a steady clock, to notice a source that has stopped."""
        clock, since = self._still
        if clock != self._timeline.clock:
            self._still = (self._timeline.clock, now)
        elif now - since > self._timeout + self.longest_block:
            self._still = (clock, now)
            self.flush()

    def flush(self) -> None:
        """No more samples will come: close the windows that have begun."""
        # Not the newest end of all, which could be a stray's.
        ends = sorted(ring.end for ring in self._rings if ring.end > -math.inf)
        while ends and self._schedule.is_owed(self._span, ends[len(ends) // 2]):
            self._close()

    def _follow(self, jump: Jump) -> None:
        self.flush()
        if jump.to < jump.left:
            self._timelines += 1
            self._missed.clear()
            self._schedule = make_schedule(self.windowing)
            for ring in self._rings:
                ring.clear()
            for t, then in self._marks_behind:
                if t >= jump.to - self._lateness and then >= jump.left - self._lateness:
                    self._schedule.mark(t, behind=False)
        self._marks_behind.clear()
        self._schedule.resume(jump.to)
        self._open_next()
        for message in jump.messages:
            self.add(message.sensor, message.t, message.hz, message.block)

    def _open_next(self) -> None:
        self._span, self._streams = self._schedule.next(), {}
        for sensor, ring in enumerate(self._rings):
            if ring.end >= self._span.end - 1 / ring.hz:
                self._check(sensor)

    def _check(self, sensor: int) -> None:
        if not self._span.problem:
            stream, complete = self._rings[sensor].cut(self._span.start, self.windowing.seconds)
            if complete:
                self._streams[sensor] = stream

    def _close_due(self) -> None:
        while len(self._streams) == len(self._rings) or self._is_overdue():
            self._close()

    def _is_overdue(self) -> bool:
        overdue = self._timeline.clock - self._span.end - self._lateness
        return overdue > 0 and all(
            overdue > seconds or sensor in self._streams
            for sensor, seconds in enumerate(self._block_seconds)
        )

    def _close(self) -> None:
        span, streams = self._span, []
        if not span.problem:
            self._missed = {i: span.end for i in range(len(self._rings)) if i not in self._streams}
            for sensor in self._missed:
                self._streams[sensor], _ = self._rings[sensor].cut(
                    span.start, self.windowing.seconds
                )
            streams = [self._streams[sensor] for sensor in range(len(self._rings))]
        self._emit(Window(span, self._timelines, streams))
        self._schedule.close(span)
        self._open_next()
