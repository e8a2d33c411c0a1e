"""Tells which windows show a machine that is starting or stopping.

How it works. A sliding window that holds some rest and some work is like no window of training,
however sound the machine is. There are `overlap` of them at each end of a run. Those of the start
are known at once, and those of the stop only when the rest has begun. A run that has no window
between the two is *too short*: none of it can be judged.

What always holds: only the windows since the latest rest are counted, and only until the run is
long enough. Cycles hold no rest, so none of them is taken for a start or a stop.
"""

from edge_monitor.config.machine import Windowing


class Starts:
    def __init__(self, windowing: Windowing, overlap: int) -> None:
        self.since_rest: int | None = None  # It counts windows, and is None in a long run.
        self._mixed = overlap if windowing.hop else 0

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
        """How many of the latest windows held some rest, if the next one is all rest."""
        return 0 if self.is_at_rest else self._mixed

    @property
    def too_short_run(self) -> int:
        """For how many hops the machine ran, if a rest now leaves that run too short, or else 0."""
        return max(1, self.since_rest - self._mixed + 1) if self.since_rest else 0

    def count(self, is_rest: bool) -> None:
        if is_rest:
            self.since_rest = 0
        elif self.since_rest is not None:
            self.since_rest = self.since_rest + 1 if self.since_rest < 2 * self._mixed else None
