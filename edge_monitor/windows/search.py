"""One search for a cycle that varies, through the live samples from a given time on."""

import math
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Flags
from edge_monitor.phases.frames import ROUNDING, SLOPE_FRAMES, with_slopes, without_levels
from edge_monitor.phases.matching import matcher_of
from edge_monitor.phases.paths import Ended, Paths
from edge_monitor.phases.pattern import Patterns
from edge_monitor.windows.ring import Ring

# These are shares of the longest mode's usual cycle.
LONGEST_CYCLE = 10.0  # With its waits, a cycle may last this long, or twice any of training.
LOOK_EVERY = 0.1
SILENCE = 0.25  # A source that sends nothing for this long has fallen silent.

SPARE_FRAMES = 2
GAP_PERIODS = 1.5  # Between two samples that are further apart, another is lacking.
# These are shares of the limit.
DOUBTFUL_END = 0.8  # This is a share of the limit.
POOR_FIT = 0.6
SLOPES_ALONE = 0.9  # Half a cycle, or any movement to and fro, comes close to that of the slopes.


class Found(NamedTuple):
    start: float
    end: float
    cost: float  # This is a share of the mode's limit.


class Search:
    """Frames lie at whole multiples of their length, so that a restart has the same ones."""

    def __init__(self, patterns: Patterns, rings: list[Ring]) -> None:
        self._guides = guides = patterns.guides
        self._rings = [rings[sensor] for sensor in guides.sensors]
        self._matcher = matcher_of(patterns.known)
        self._patterns = patterns.known
        self._usual_frames = int(np.diff(self._matcher.bounds).max())
        usual = self._usual_frames * guides.frame
        self._longest = int(max(LONGEST_CYCLE * usual, 2 * patterns.habits.longest) / guides.frame)
        leads = [each.edges.times[0] for each in patterns.known if len(each.edges.times)]
        self._lead = int(max(leads, default=0) / guides.frame) + SPARE_FRAMES
        self.begin(0.0)

    def begin(self, t: float) -> None:
        self.found: Found | None = None
        self._first = math.floor(t / self._guides.frame)
        limits = [pattern.limit for pattern in self._patterns]
        slope_limits = [SLOPES_ALONE * pattern.slope_limit for pattern in self._patterns]
        self._paths = Paths(self._matcher, limits, self._lead, self._longest, DOUBTFUL_END)
        self._by_slopes = Paths(self._matcher, slope_limits, self._lead, self._longest)
        # Each frame that has been read has one of each of these flags.
        self._has_samples: Flags = np.zeros(0, bool)
        self._is_away: Flags = np.zeros(0, bool)

    @property
    def until(self) -> float:
        """The samples have been read up to this time."""
        return self._time(len(self._has_samples))

    @property
    def settled(self) -> float:
        """No cycle that begins before this time can still be found."""
        if self.found:
            return self.found.start
        return self._time(min(self._paths.earliest, self._by_slopes.earliest))

    def last_sample(self, t: float) -> float:
        """When the samples before `t` end."""
        return self._time(
            int(np.flatnonzero(self._has_samples[: self._frame(t)]).max(initial=0)) + 1
        )

    @property
    def due(self) -> float:
        """When to read on: after a share of a cycle, or as the one under way is about to end."""
        places_left = min(self._paths.places_left, self._by_slopes.places_left)
        frames = max(1, min(places_left, math.ceil(LOOK_EVERY * self._usual_frames)))
        return self.until + frames * self._guides.frame

    def read(self, frontier: float) -> bool:
        """Reads on by a usual cycle at most, and says whether there was anything to read."""
        frame = self._guides.frame
        count = int(min((frontier - self.until) / frame + ROUNDING, self._usual_frames))
        if self.found or count <= 0:
            return False
        start = self.until - SLOPE_FRAMES * frame
        levels = np.empty((SLOPE_FRAMES + count, len(self._rings)), np.float32)
        for guide, ring in enumerate(self._rings):
            reach = max(self._guides.reach(ring.least_hz), ring.hold)
            times, values = ring.around(start - 2 * frame, start + len(levels) * frame)
            self._guides.fill(levels, guide, times, values, start, reach)
        matcher = self._matcher
        features = with_slopes(levels)[SLOPE_FRAMES:]
        misfits = matcher.misfits(features)
        taken = self._paths.take(misfits)
        self._by_slopes.take(matcher.misfits(without_levels(features[:taken])))
        has_samples = np.isfinite(levels[SLOPE_FRAMES:][:taken]).any(1)
        is_away = has_samples & ~matcher.is_at_home(misfits[:taken])
        self._has_samples = np.concatenate([self._has_samples, has_samples])
        self._is_away = np.concatenate([self._is_away, is_away])
        if ended := self._ended():
            self.found = Found(self._time(ended.first), self._time(ended.stop), ended.cost)
        return True

    def unbroken_until(self, waited: float) -> float:
        """Where the first samples are lacking that may yet come. Those before `waited` will not."""
        start = max(waited, self.until - self._guides.frame)
        until = math.inf
        for ring in self._rings:
            if ring.hold:  # No sample of it is ever due.
                continue
            times, _ = ring.around(start, math.inf)
            before_gaps = times[:-1][np.diff(times) > GAP_PERIODS / ring.hz]
            if not len(times) or times[0] > start + GAP_PERIODS / ring.hz:
                until = start
            elif len(before_gaps):
                until = min(until, max(start, before_gaps[0] + 1 / ring.hz))
        return until

    def first_sample(self, t: float) -> float:
        """When samples begin, from `t` on."""
        frames = np.flatnonzero(self._has_samples[self._frame(t) :])
        return max(t, self._time(self._frame(t) + int(frames[0]))) if len(frames) else self.until

    def silence_after(self, t: float) -> float:
        """When the samples that follow `t` give way to a pause. It is infinite until they do."""
        frames = self._frame(t) + np.flatnonzero(self._has_samples[self._frame(t) :])
        gaps = np.diff(frames, append=len(self._has_samples))
        before_pause = frames[gaps > SILENCE * self._usual_frames]
        return self._time(int(before_pause[0]) + 1) if len(before_pause) else math.inf

    def after_silence(self, t: float, is_silent: bool) -> float:
        """The time of the first sample that ends a silence. `is_silent` says that `t` is in one."""
        silence = t if is_silent else min(self.silence_after(t), self._silent_from(t))
        if silence == math.inf or (rough := self.first_sample(silence)) >= self.until:
            return math.inf
        frame = self._guides.frame
        times, _ = self._rings[0].samples(max(silence, rough - frame) - frame / 100, rough + frame)
        return float(times[0]) if len(times) else rough

    def _silent_from(self, t: float) -> float:
        is_silent = self.first_sample(t) > t + SILENCE * self._usual_frames * self._guides.frame
        return t if is_silent else math.inf

    def seconds_away(self, start: float, end: float) -> float:
        """For how much of that time the machine did not stand as it does between cycles."""
        frames = np.count_nonzero(self._is_away[self._frame(start) : self._frame(end)])
        return frames * self._guides.frame

    def _ended(self) -> Ended | None:
        """The slopes alone count only for a cycle that the levels fit poorly, or not at all."""
        if by_slopes := self._by_slopes.ended:
            middle = (by_slopes.first + by_slopes.stop) / 2
            ended = self._paths.ended
            if ended.first > middle if ended else self._paths.least_cost(middle) > POOR_FIT:
                return by_slopes
        return self._paths.ended

    def _time(self, frame: int) -> float:
        return (self._first + frame) * self._guides.frame

    def _frame(self, t: float) -> int:
        return max(0, math.floor(t / self._guides.frame + ROUNDING) - self._first)
