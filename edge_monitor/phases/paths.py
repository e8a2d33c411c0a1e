"""The paths through a machine's patterns that live frames have kept open so far."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.phases.matching import NOT_FOUND, Matcher, follow


class Ended(NamedTuple):
    """A cycle that a path has run through. Frames are counted from the first that was taken."""

    first: int
    stop: int
    cost: float  # This is a share of the pattern's limit.


class Paths:
    def __init__(
        self,
        matcher: Matcher,
        limits: Sequence[float],
        lead: int,
        longest: int,
        doubtful_share: float = 0.0,
    ) -> None:
        """A path may last `longest` frames. Those that start within `lead` frames are rivals.

        An end that is never certain still counts if it costs under `doubtful_share` of the limit.
        """
        self.ended: Ended | None = None
        self._matcher = matcher
        self._limits = np.repeat(limits, np.diff(matcher.bounds))
        self._lead = lead
        self._longest = longest
        self._frames = 0
        self._costs = np.full(len(self._limits), math.inf)
        self._starts = np.zeros(len(self._limits), np.int64)
        self._best_end = np.array([0, 0, doubtful_share])

    @property
    def earliest(self) -> int:
        """No cycle that starts before this frame can still end."""
        if self.ended:
            return self.ended.first
        return int(self._starts[np.isfinite(self._costs)].min(initial=self._frames))

    @property
    def places_left(self) -> float:
        """The cycle that is under way has so many to go. It is infinite if there is none."""
        costs = np.where(self._starts <= self.earliest + self._lead, self._costs, math.inf)
        if self.ended or costs.min() == math.inf:
            return math.inf
        place = costs.argmin()
        bounds = self._matcher.bounds
        return int(bounds[np.searchsorted(bounds, place, "right")] - place - 1)

    def least_cost(self, frame: float) -> float:
        """Of the paths that start before that frame, as a share of the limit."""
        is_open = np.isfinite(self._costs) & (self._starts < frame)
        return float((self._costs[is_open] / self._limits[is_open]).min(initial=math.inf))

    def take(self, misfits: Floats) -> int:
        """Takes frames until a cycle ends, and returns how many."""
        if self.ended:
            return 0
        matcher = self._matcher
        taken, place = follow(
            misfits,
            self._frames,
            matcher.bounds,
            matcher.penalties,
            matcher.pause_costs,
            self._limits,
            self._lead,
            self._longest,
            self._costs,
            self._starts,
            self._best_end,
        )
        self._frames += taken
        if place != NOT_FOUND:
            cost = self._costs[place] / self._limits[place]
            self.ended = Ended(int(self._starts[place]), self._frames, cost)
        # A weak last edge leaves the end in doubt, until the next cycle rules out all else.
        first, stop, cost = self._best_end.tolist()
        if stop and self.earliest > (first + stop) / 2:
            self.ended = Ended(int(first), int(stop), cost)
        return taken
