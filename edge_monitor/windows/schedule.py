"""Which stretch of time the next window covers: a marked cycle, or a step of a sliding window."""

import bisect
import math
from typing import NamedTuple

from edge_monitor.machine import Windowing

MOST_MARKS = 4096  # waiting for their samples


class Span(NamedTuple):
    start: float
    end: float
    problem: str = ""  # why no verdict is possible, whatever samples come


class Cycles:
    """A cycle per mark. Samples that no mark accounts for are reported, a cycle's length apiece."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._slack = seconds / 60  # marks this close are one mark, and cycles may overlap by it
        self._marks: list[float] = []
        self._last_start = self._covered = -math.inf

    def mark(self, t: float, behind: bool) -> None:
        """Note a cycle's start. `behind` says that the samples had long passed it when it came."""
        if t < self._last_start + self._slack or (behind and t < self._covered - self._slack):
            return
        at = bisect.bisect(self._marks, t - self._slack)
        if at == len(self._marks) or self._marks[at] > t + self._slack:
            self._marks.insert(at, t)
            del self._marks[MOST_MARKS:]

    def resume(self, t: float) -> None:
        """Samples begin, or begin again, at `t`."""
        if self._covered == -math.inf:
            self._marks = [mark for mark in self._marks if mark + self._seconds > t]
        self._covered = t

    def next(self) -> Span:
        unmarked = Span(self._covered, self._covered + self._seconds, "no cycle mark came")
        if not self._marks or self._marks[0] > unmarked.end - self._slack:
            return unmarked
        start, *following = self._marks[:2]
        if following and (lasted := following[0] - start) < self._seconds - self._slack:
            problem = f"the next cycle began after {lasted:.3g} s of {self._seconds:g} s"
            return Span(start, following[0], problem)
        return Span(start, start + self._seconds)

    def close(self, span: Span) -> None:
        if self._marks and self._marks[0] == span.start:
            self._last_start = self._marks.pop(0)
        self._covered = max(self._covered, span.end)

    def is_owed(self, span: Span, data_end: float) -> bool:
        """Whether a span deserves a diagnosis although the samples stopped at `data_end`."""
        marked = span.start in self._marks[:1]
        return (span.start if marked else span.end - 2 * self._slack) + self._slack < data_end


class Sliding:
    """Windows start at whole multiples of the hop, so that a restart cuts the same ones."""

    def __init__(self, seconds: float, hop: float) -> None:
        self._seconds, self._hop = seconds, hop
        self._step = 0

    def mark(self, t: float, behind: bool) -> None:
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


def make_schedule(window: Windowing) -> Cycles | Sliding:
    return Sliding(window.seconds, window.hop) if window.hop else Cycles(window.seconds)
