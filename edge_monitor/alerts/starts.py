"""Tells which windows show a machine that is starting or stopping.

How it works. A sliding window that holds some rest and some work is like no window of training,
however sound the machine is. The start of a run has `overlap` of them, which are known at once. Its
stop has about half as many, or more if the machine runs down slowly, and those are known only when
the rest has begun. A run that has no window between the two is *too short* to be judged.

What always holds: only the windows since the latest rest are counted, and only until the run is
long enough. Cycles hold no rest, so none of them is taken for a start or a stop.
"""

from edge_monitor.config.machine import Windowing


class Starts:
    def __init__(self, windowing: Windowing, overlap: int) -> None:
        self.since_rest: int | None = None  # It counts windows, and is None in a long run.
        self._mixed = overlap if windowing.hop else 0
        self._usual_stop = self._mixed // 2

    @property
    def is_at_rest(self) -> bool:
        """Whether the latest window was one of rest."""
        return self.since_rest == 0

    @property
    def is_starting(self) -> bool:
        """Whether the next window, if the machine moves in it, also holds some of the rest."""
        return self.since_rest is not None and self.since_rest < self._mixed

    @property
    def stopping_windows(self) -> int:
        """How many of the latest windows may show only the stop, if the next one is rest."""
        if self.since_rest is None:
            return self._mixed
        # One window is left over, or a fault of a machine that runs briefly would never count.
        after_start = self.since_rest - self._mixed
        return max(after_start - 1, min(after_start, self._usual_stop), 0)

    @property
    def too_short_run(self) -> int:
        """How many windows the run has had, if a rest now leaves it too short, or else 0."""
        windows = self.since_rest or 0
        return windows if windows <= self._mixed + self._usual_stop else 0

    def count(self, is_rest: bool) -> None:
        if is_rest:
            self.since_rest = 0
        elif self.since_rest is not None:
            self.since_rest = self.since_rest + 1 if self.since_rest < 2 * self._mixed else None
