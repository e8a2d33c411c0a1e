"""Which stretch of time the next window covers: a cycle, or a step of a sliding window."""

import bisect
import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from edge_monitor.config.machine import Windowing
from edge_monitor.windows.state import NEVER, AlignerState

MAX_MARKS = 4096  # No more marks wait for their samples.
SLACK = 1 / 60  # Starts within this share of a cycle are one, and cycles may overlap by it.
NEARLY_A_CYCLE = 0.9  # A stretch of this share of a cycle between two others may be a missed one.
JITTER = 0.004  # The first or last sample of a sliding window may be off by so many seconds.


class Span(NamedTuple):
    start: float
    end: float
    # A span is whole if it is a sliding window, or a cycle whose start is trusted.
    # It is doubtful if a mark came, but the signals do not bear it out.
    # It is aborted if the next cycle began too soon.
    # It is unclaimed if it is about a cycle's length of samples that belong to no cycle.
    kind: Literal["whole", "doubtful", "aborted", "unclaimed"] = "whole"


COMPLETE = ("whole", "doubtful")  # These kinds are a cycle or a sliding window of the full length.


class Start(NamedTuple):
    t: float
    doubtful: bool = False


class Cycles:
    """A cycle per start. The samples between cycles are reported, a cycle's length apiece."""

    def __init__(self, seconds: float) -> None:
        self.starts: list[Start] = []  # These cycles are still to be cut. They are in order.
        self._seconds = seconds
        self._slack = SLACK * seconds
        self._last_start = NEVER
        self._done = NEVER  # Spans have been closed up to here.

    def mark(self, t: float, behind: bool = False, doubtful: bool = False) -> None:
        """Note a cycle's start. `behind` says that the samples had long passed it when it came."""
        if t < self._last_start + self._slack or (behind and t < self._done - self._slack):
            return
        at = bisect.bisect(self.starts, Start(t - self._slack))
        if at == len(self.starts) or self.starts[at].t > t + self._slack:
            self.starts.insert(at, Start(t, doubtful))
            del self.starts[MAX_MARKS:]

    def resume(self, t: float) -> None:
        """Samples begin, or begin again, at `t`."""
        if self._done == NEVER:
            self.starts = [start for start in self.starts if start.t + self._seconds > t]
        self._done = t

    def next(self) -> Span:
        unclaimed = Span(self._done, self._done + self._seconds, "unclaimed")
        if not self.starts or self.starts[0].t > unclaimed.end - self._slack:
            return unclaimed
        start = self.starts[0]
        follows_a_cycle = self._done <= self._last_start + self._seconds + self._slack
        if follows_a_cycle and start.t > self._done + NEARLY_A_CYCLE * self._seconds:
            return Span(self._done, start.t, "unclaimed")
        end = start.t + self._seconds
        if len(self.starts) > 1 and self.starts[1].t < end - self._slack:
            return Span(start.t, self.starts[1].t, "aborted")
        return Span(start.t, end, "doubtful" if start.doubtful else "whole")

    def close(self, span: Span) -> None:
        if span.kind != "unclaimed":
            self._last_start = self.starts.pop(0).t
        self._done = max(self._done, span.end)

    def is_owed(self, span: Span, data_end: float) -> bool:
        """Whether a span deserves a diagnosis although the samples stopped at `data_end`."""
        if span.kind == "unclaimed":
            return self.is_over(span, data_end)
        return span.start + self._slack < data_end

    def is_over(self, span: Span, data_end: float) -> bool:
        return span.end - self._slack < data_end

    def save(self, state: AlignerState) -> AlignerState:
        return replace(state, done=self._done, last_start=self._last_start, starts=[*self.starts])

    def restore(self, state: AlignerState) -> None:
        self._done = state.done
        self._last_start = state.last_start
        self.starts = [Start(*start) for start in state.starts]


class Sliding:
    """Windows start at whole multiples of the hop, so that a restart cuts the same ones."""

    def __init__(self, seconds: float, hop: float) -> None:
        self.starts: list[Start] = []  # It stays empty.
        self._seconds = seconds
        self._hop = hop
        self._step = 0

    def mark(self, t: float, behind: bool = False, doubtful: bool = False) -> None:
        """Marks mean nothing to a sliding window."""

    def resume(self, t: float) -> None:
        self._step = math.ceil((t - JITTER) / self._hop)

    def next(self) -> Span:
        start = self._step * self._hop
        return Span(start, start + self._seconds)

    def close(self, span: Span) -> None:
        self._step += 1

    def is_owed(self, span: Span, data_end: float) -> bool:
        return self.is_over(span, data_end)

    def is_over(self, span: Span, data_end: float) -> bool:
        return span.end < data_end + JITTER

    def save(self, state: AlignerState) -> AlignerState:
        return replace(state, done=self.next().start)

    def restore(self, state: AlignerState) -> None:
        self.resume(state.done)


Schedule = Cycles | Sliding


def make_schedule(window: Windowing) -> Schedule:
    return Sliding(window.seconds, window.hop) if window.hop else Cycles(window.seconds)
