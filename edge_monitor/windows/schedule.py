"""Which stretch of time the next window covers: a cycle, or a step of a sliding window."""

import bisect
import math
from typing import Literal, NamedTuple

from msgspec.structs import replace

from edge_monitor.config.machine import Windowing
from edge_monitor.windows.state import NEVER, AlignerState

MAX_MARKS = 4096  # waiting for their samples


class Span(NamedTuple):
    start: float
    end: float
    # whole: a sliding window, or a cycle whose start is trusted
    # doubtful: a mark came, but the signals do not bear it out
    # aborted: the next cycle began too soon
    # unclaimed: a cycle's length of samples that belong to no cycle
    kind: Literal["whole", "doubtful", "aborted", "unclaimed"] = "whole"


class Cycles:
    """A cycle per start. The samples between cycles are reported, a cycle's length apiece."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._slack = seconds / 60  # starts this close are one, and cycles may overlap by it
        self._starts: list[tuple[float, bool]] = []  # with whether each is doubtful
        self._last_start = self._covered = NEVER

    def mark(self, t: float, behind: bool = False, doubtful: bool = False) -> None:
        """Note a cycle's start. `behind` says that the samples had long passed it when it came."""
        if t < self._last_start + self._slack or (behind and t < self._covered - self._slack):
            return
        at = bisect.bisect(self._starts, (t - self._slack, False))
        if at == len(self._starts) or self._starts[at][0] > t + self._slack:
            self._starts.insert(at, (t, doubtful))
            del self._starts[MAX_MARKS:]

    def resume(self, t: float) -> None:
        """Samples begin, or begin again, at `t`."""
        if self._covered == NEVER:
            self._starts = [start for start in self._starts if start[0] + self._seconds > t]
        self._covered = t

    def next(self) -> Span:
        unclaimed = Span(self._covered, self._covered + self._seconds, "unclaimed")
        if not self._starts or self._starts[0][0] > unclaimed.end - self._slack:
            return unclaimed
        (start, doubtful), *following = self._starts[:2]
        if following and following[0][0] < start + self._seconds - self._slack:
            return Span(start, following[0][0], "aborted")
        return Span(start, start + self._seconds, "doubtful" if doubtful else "whole")

    def close(self, span: Span) -> None:
        if span.kind != "unclaimed":
            self._last_start, _ = self._starts.pop(0)
        self._covered = max(self._covered, span.end)

    def is_owed(self, span: Span, data_end: float) -> bool:
        """Whether a span deserves a diagnosis although the samples stopped at `data_end`."""
        if span.kind == "unclaimed":
            return span.end - self._slack < data_end
        return span.start + self._slack < data_end

    def noted(self, place: AlignerState) -> AlignerState:
        starts = self._starts.copy()
        return replace(place, done=self._covered, last_start=self._last_start, starts=starts)

    def restore(self, place: AlignerState) -> None:
        self._covered, self._last_start = place.done, place.last_start
        self._starts = place.starts.copy()


class Sliding:
    """Windows start at whole multiples of the hop, so that a restart cuts the same ones."""

    def __init__(self, seconds: float, hop: float) -> None:
        self._seconds, self._hop = seconds, hop
        self._step = 0

    def mark(self, t: float, behind: bool = False, doubtful: bool = False) -> None:
        """Marks mean nothing to a sliding window."""

    def resume(self, t: float) -> None:
        self._step = math.ceil((t - 0.004) / self._hop)  # the first sample may be stamped late

    def next(self) -> Span:
        start = self._step * self._hop
        return Span(start, start + self._seconds)

    def close(self, span: Span) -> None:
        self._step += 1

    def is_owed(self, span: Span, data_end: float) -> bool:
        return span.end < data_end + 0.004

    def noted(self, place: AlignerState) -> AlignerState:
        return replace(place, done=self.next().start)

    def restore(self, place: AlignerState) -> None:
        self.resume(place.done)


def make_schedule(window: Windowing) -> Cycles | Sliding:
    return Sliding(window.seconds, window.hop) if window.hop else Cycles(window.seconds)
