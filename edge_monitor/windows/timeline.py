"""One run of an asset's time: which messages fit into it, and how far it has got.

How it works. The timeline knows how far each sensor has come. Its clock is the time that most of
them have reached. A message fits unless it lies further back than `lateness` allows, or more than
`REACH` ahead of both the clock and its own sensor.

What always holds:
- The clock never goes back. Time that goes back is another timeline.
- A few sensors cannot move the clock, unless the others have been given up.
- A message that does not fit changes nothing here.
"""

import bisect
import math
from collections import deque
from typing import NamedTuple

# These are all seconds.
REACH = 10.0  # A sensor may skip this much without the others' agreement.
LONGEST_HOLD = 600.0  # A held value is waited out, or read back after a restart, for this long.
CLOCK_STEP = 0.25  # The clock need not be finer than this.
BUSY_STEP = 3.0  # A source whose clock moves in smaller steps has much to say.
SHORTEST_GAP = 1.0
SPARE_SECONDS = 1.0  # A limit is widened by this, since the clock and the blocks move in steps.
ROUNDING = 1e-3

MAX_GAPS = 16
NEARLY_WHOLE = 0.98  # A gap that lasts this share of a window may be a lost cycle.


class Gap(NamedTuple):
    """No sensor has sent anything for this stretch of time."""

    start: float
    end: float


class Timeline:
    def __init__(self, sensors: int, window: float, lateness: float, hold: float) -> None:
        """With `hold`, sensors send only changes, so most may have nothing to say for that long."""
        self.clock = -math.inf  # Most sensors have sent a message that starts at or after this.
        self.ends = [-math.inf] * sensors  # Each sensor's newest message ends here,
        self._starts = [-math.inf] * sensors  # and starts here.
        self.sending = set(range(sensors))  # The clock goes by these sensors.
        self.origins: list[float] = []  # The timeline began, and last resumed, at these times.
        # Where only changes are sent, a long silence fits. If it interrupts a busy source, it is
        # more like an outage than like unchanged values.
        self.sudden_gap: Gap | None = None
        self._window = window
        self._lateness = lateness
        self._changes_only = bool(hold)
        self._quorums = [_quorum(sending, self._changes_only) for sending in range(sensors + 1)]
        self._reach = max(REACH, min(hold, LONGEST_HOLD))
        self._ahead = 0  # No more sensors than this are past the clock.
        self._gaps: deque[Gap] = deque(maxlen=MAX_GAPS)
        self._last_step = math.inf  # The clock last moved by this much.

    @property
    def end(self) -> float:
        """The time up to which most sensors have delivered."""
        return self.reached_by_quorum([self.ends[sensor] for sensor in self.sending])

    def fits(self, sensor: int, t: float, end: float) -> bool:
        oldest = self.clock - self._lateness
        if t < oldest:  # A sensor that sends long blocks is always behind the clock.
            return t >= self._starts[sensor] - self._lateness and end >= oldest - self._window
        return t <= self.ends[sensor] + self._reach or t <= self.clock + self._reach

    def admit(self, sensor: int, t: float, end: float) -> bool:
        """Take a message into the timeline, if it fits."""
        clock = self.clock
        # The first test spares most messages a call.
        if not (clock - self._lateness <= t <= clock + REACH or self.fits(sensor, t, end)):
            return False
        if t >= self._starts[sensor] + CLOCK_STEP:
            self._advance(sensor, t)
        if end > self.ends[sensor]:
            self.ends[sensor] = end
        return True

    def jump(self, t: float) -> None:
        """Samples begin at `t`, or go on there after a pause."""
        if self.origins:
            self._gaps.append(Gap(self.end, t))
        sensors = len(self.ends)
        self.origins = [*self.origins[:1], t]
        self.clock = t
        self.sending = set(range(sensors))
        self.ends = [t] * sensors
        self._starts = [t] * sensors

    def take_sudden_gap(self) -> Gap:
        gap = self.sudden_gap
        assert gap
        self.sudden_gap = None
        return gap

    def add_gap(self, start: float, end: float) -> None:
        self._gaps.append(Gap(start, end))

    def is_in_gap(self, t: float) -> bool:
        """Whether no sensor has sent anything for that time."""
        return any(gap.start <= t + ROUNDING < gap.end for gap in self._gaps)

    def distance(self, sensor: int, t: float) -> float:
        """By how many seconds a message misses the time at which its sensor would go on."""
        distance = abs(t - self.ends[sensor])
        # A sensor that has had no change to report goes on at the clock's time.
        return min(distance, abs(t - self.clock)) if self._changes_only else distance

    def distance_of_mark(self, t: float) -> float:
        """Seconds between a mark and the newest samples."""
        return max(self.clock - t, t - self.end, 0.0)

    def starts_over_at(self, t: float) -> bool:
        """Whether messages that come again from `t` on are all that came since an origin.

        After a pause it takes two windows, since one may well be sent again by a gateway.
        """
        return any(
            abs(t - origin) <= self._lateness
            and self.end > origin + windows * self._window - SPARE_SECONDS
            for windows, origin in enumerate(self.origins, 1)
        )

    def follow_sensors_still_sending(self) -> None:
        """When the clock has stalled: if some sensors went on without the rest, go by those."""
        limit = self.clock + self._lateness + SPARE_SECONDS
        went_on = {sensor for sensor in self.sending if self._starts[sensor] > limit}
        self.sending = went_on or self.sending

    def reached_by_quorum(self, times: list[float]) -> float:
        """The time that enough of the sensors have reached."""
        return sorted(times)[-self._quorums[len(times)]]

    def _advance(self, sensor: int, t: float) -> None:
        if t > self.ends[sensor] + SHORTEST_GAP and t > max(self.ends) + SHORTEST_GAP:
            self._gaps.append(Gap(self.end, t))
        self._starts[sensor] = t
        self.sending.add(sensor)
        if t > self.clock:
            self._ahead += 1
        if self._ahead >= self._quorums[len(self.sending)]:
            times = sorted([self._starts[each] for each in self.sending])
            reached = times[-self._quorums[len(times)]]
            if reached > self.clock:
                if self._changes_only:
                    self._note_step(reached - self.clock)
                self.clock = reached
            self._ahead = len(times) - bisect.bisect(times, self.clock)

    def _note_step(self, step: float) -> None:
        was_busy = self._last_step < BUSY_STEP
        self._last_step = step
        if was_busy and self._gaps:
            gap = self._gaps[-1]
            is_long = gap.end - gap.start > NEARLY_WHOLE * self._window
            if is_long and self.clock < gap.end <= self.clock + step + ROUNDING:
                self.sudden_gap = gap


def _quorum(sending: int, changes_only: bool) -> int:
    """How many of so many sensors it takes to move the clock."""
    if not changes_only:
        return sending // 2 + 1
    return 2 if sending > 2 else 1
