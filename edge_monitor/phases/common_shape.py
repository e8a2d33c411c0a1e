"""Brings a cycle of any length to the shape of its mode's usual cycle.

Each edge is moved to its usual time. The signal beside an edge keeps its own pace, since a valve
switches and a pressure settles no faster in a quick cycle. Only the middle of a phase is stretched
or squeezed. Samples are picked and never blended, so their noise and their holes stay as they are.
A cycle with the usual timing comes out unchanged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats
from edge_monitor.phases.edges import time_edges
from edge_monitor.phases.frames import Guides, Signal, with_slopes, without_levels
from edge_monitor.phases.matching import matcher_of
from edge_monitor.phases.pattern import Pattern
from edge_monitor.phases.pauses import (
    NO_PAUSES,
    find_pauses,
    less_pauses,
    with_pauses,
    without_pauses,
)

RIGID = 0.4  # This share of a phase, at each of its ends, is not stretched.
BESIDE_A_PAUSE = 0.06  # This is a share of the usual cycle.
NEARLY_ALWAYS = 0.9


class Phases(NamedTuple):
    """Where one cycle's phases lie. Times are seconds from its start."""

    pattern: int
    usual: Doubles  # These are the knots of that pattern,
    actual: Doubles  # and these are the same moments of this cycle, were it never paused.
    pauses: Doubles = NO_PAUSES
    fits: bool = True  # If not, the cycle did not run through the pattern, and was forced to.

    @property
    def end(self) -> float:
        return float(with_pauses(self.actual, self.pauses)[-1])

    @property
    def durations(self) -> Doubles:
        """Seconds of each phase. A pattern without edges is all one phase."""
        durations = np.diff(self.actual)
        return durations[1:-1] if len(durations) > 1 else durations

    @property
    def usual_stops(self) -> Doubles:
        """Where in the common shape each pause lies."""
        if not len(self.pauses):
            return np.zeros(0)
        return np.interp(less_pauses(self.pauses[:, 0], self.pauses), self.actual, self.usual)

    @property
    def are_timed(self) -> Flags:
        """Stopping and starting again take time too, so a phase beside a pause says nothing."""
        reach = BESIDE_A_PAUSE * self.usual[-1]
        stops = self.usual_stops[:, None]
        is_near = (stops > self.usual[:-1] - reach) & (stops < self.usual[1:] + reach)
        are_timed: Flags = ~is_near.any(0)
        return are_timed[1:-1] if len(are_timed) > 1 else are_timed

    def in_terms_of(self, number: int, pattern: Pattern) -> "Phases":
        """Where another pattern's phases would lie, if this cycle's common shape were of that."""
        actual = np.interp(pattern.knots, self.usual, self.actual)
        return self._replace(pattern=number, usual=pattern.knots, actual=actual)

    def mended(self, waits: Flags) -> "Phases":
        """Gives each phase beside a pause the duration that the pace of the others implies.

        What stopping and starting again took then counts as part of the pause, so that the rest of
        those phases has its usual place in the common shape.
        """
        are_timed = self.are_timed
        show_pace = are_timed & ~waits
        if are_timed.all() or not show_pace.any():
            return self
        usual = np.diff(self.usual)[1:-1]
        pace = self.durations[show_pace].sum() / usual[show_pace].sum()
        extra = np.where(are_timed | waits, 0, self.durations - pace * usual)
        middles = self.usual[1:-2] + usual / 2
        nearest = np.abs(middles[:, None] - self.usual_stops).argmin(1)
        pauses = self.pauses.copy()
        pauses[:, 1] += np.bincount(nearest, extra, len(pauses))
        if (np.diff(pauses.ravel()) <= 0).any():
            return self
        earlier = np.cumsum(np.concatenate([[0, 0], extra, [0]]))
        return self._replace(actual=self.actual - earlier, pauses=pauses)

    def times_of(self, phase: int) -> Doubles:
        """When that phase began and ended."""
        first = phase + 1 if len(self.actual) > 2 else 0
        return with_pauses(self.actual[first : first + 2], self.pauses)

    def actual_times(self, times: Doubles) -> Doubles:
        """From times of the common shape to those of this cycle."""
        rigid = RIGID * np.minimum(np.diff(self.usual), np.diff(self.actual))

        def corners(knots: Doubles) -> Doubles:
            by_phase = [knots[:-1], knots[:-1] + rigid, knots[1:] - rigid]
            return np.append(np.column_stack(by_phase), knots[-1])

        beyond = times - times.clip(0, self.usual[-1])
        inside = np.interp(times, corners(self.usual), corners(self.actual))
        return with_pauses(inside + beyond, self.pauses)

    def common_shape(self, signal: Signal, points: int, margin: int = 0) -> tuple[Floats, int]:
        """Also returns how many of the points only repeat a sample, where a phase is stretched."""
        times = np.arange(-margin, points + margin) * self.usual[-1] / points
        actual = self.actual_times(times)
        shape = signal.at(actual)
        # A short hole must not become a long one where a phase is stretched.
        is_repeat = np.diff(signal.places(actual), prepend=-1) == 0
        _bridge(shape, np.isnan(shape) & is_repeat)
        # No two cycles stop and start again alike, so a straight line stands in for that.
        reach = BESIDE_A_PAUSE * self.usual[-1]
        for stop in self.usual_stops.tolist():
            edge = self.usual[np.abs(self.usual - stop).argmin()]
            is_beside = np.abs(times - (edge if abs(edge - stop) < reach else stop)) < reach
            _bridge(shape, is_beside & np.isfinite(shape))
        return shape, int(is_repeat.sum())


class PhaseFinder:
    def __init__(self, guides: Guides, patterns: Sequence[Pattern]) -> None:
        self._guides = guides
        self._patterns = patterns
        self._matcher = matcher_of(patterns)

    def find(self, signals: Sequence[Signal], seconds: float, modes: Sequence[int]) -> Phases:
        """`signals` has one for each guide. The mode is that of `modes` which fits best."""
        frame = self._guides.frame
        early = max(0, int(-min(signal.start for signal in signals) / frame))
        features = with_slopes(self._guides.levels(signals, -early * frame, seconds))
        # The cycle may begin as much after its mark as before it.
        candidates = [n for n, pattern in enumerate(self._patterns) if pattern.mode in modes]
        match = self._matcher.match(features, 2 * early, candidates)
        fits = match.cost <= self._patterns[match.pattern].limit
        if not fits:
            by_slopes = self._matcher.match(without_levels(features), 2 * early, candidates)
            if by_slopes.cost <= self._patterns[by_slopes.pattern].slope_limit:
                match = by_slopes
                fits = True
        pattern = self._patterns[match.pattern]
        edges = pattern.edges
        pauses = find_pauses(match.is_paused, -early * frame, frame)
        if not len(edges.times):
            ends = less_pauses(np.array([0.0, seconds]), pauses)
            return Phases(match.pattern, pattern.knots, ends, pauses)
        middles = (np.arange(len(match.frames)) + 0.5) * frame
        rough = np.interp(
            edges.times, middles, less_pauses((match.frames + 0.5 - early) * frame, pauses)
        )
        signals = [without_pauses(signal, pauses) for signal in signals]
        times = time_edges(self._guides, signals, edges, rough)
        actual = with_lead_and_tail(times, pattern.knots)
        return Phases(match.pattern, pattern.knots, actual, pauses, fits).mended(pattern.waits)

    def is_at_home(self, signals: Sequence[Signal], seconds: float) -> bool:
        """Whether the machine stands throughout as it does at the start or the end of a cycle."""
        misfits = self._matcher.misfits(with_slopes(self._guides.levels(signals, 0.0, seconds)))
        return bool(self._matcher.is_at_home(misfits).mean() > NEARLY_ALWAYS)


def _bridge(shape: Floats, chosen: Flags) -> None:
    """Reads the chosen points off straight lines between the others."""
    if chosen.any() and len(known := np.flatnonzero(~chosen & np.isfinite(shape))):
        shape[chosen] = np.interp(np.flatnonzero(chosen), known, shape[known])


def with_lead_and_tail(times: Doubles, knots: Doubles) -> Doubles:
    """Those two keep their usual lengths, so that neither a mark nor a pause matters."""
    return np.concatenate([[times[0] - knots[1]], times, [times[-1] + knots[-1] - knots[-2]]])
