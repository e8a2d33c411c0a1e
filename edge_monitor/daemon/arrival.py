"""What follows from when an asset's samples arrive, which the aligner cannot know.

How it works. At each tick, the clocks of the live timeline and of any earlier one are read. That
shows for how long each has stood still, and whether it keeps pace with the host's clock. While the
live one stands still, an earlier timeline is

- a reset clock, if it keeps real time, for backlog comes faster than it was recorded;
- backlog, if it stops and there is any sign of that, such as a live source that kept real time;
- otherwise a second recording, which is followed like a reset clock.

What always holds: no earlier timeline stays in doubt once it has paused for `timeout`
and the length of one message.
"""

import math
from typing import NamedTuple

from edge_monitor.config.settings import Asset
from edge_monitor.payloads.entries import Conclusion
from edge_monitor.windows.earlier import Earlier

# A clock keeps real time if, over so many seconds, it is off by at most a share and a maximum.
PACE_SECONDS = 10.0
PACE_TOLERANCE = 0.3
MAX_PACE_ERROR = 30.0
OLDEST_BACKLOG = 30 * 86_400  # Seconds. A clock that is further back has lost the date.
# With signs of backlog, the live source is waited for during this share of `data_timeout`. The
# rest leaves time to follow a reset before the data counts as lost.
LONG_WAIT = 0.75


class Moment(NamedTuple):
    steady: float
    listened: float  # It runs only while the broker answers, which may be holding the samples.
    wall: float


class ClockWatch:
    def __init__(self) -> None:
        self.reading = math.nan
        self.moved = Moment(-math.inf, -math.inf, -math.inf)
        self.keeps_real_time = False
        self._compared_reading = math.nan
        self._compared_at = -math.inf

    def has_moved(self, reading: float, now: Moment) -> bool:
        if reading == self.reading:
            return False
        self.reading = reading
        self.moved = now
        elapsed = now.steady - self._compared_at
        if elapsed >= PACE_SECONDS:
            error = abs(reading - self._compared_reading - elapsed)
            self.keeps_real_time = error <= min(PACE_TOLERANCE * elapsed, MAX_PACE_ERROR)
            self._compared_reading = reading
            self._compared_at = now.steady
        return True

    def still_for(self, now: Moment) -> float:
        return now.listened - self.moved.listened


class Arrival:
    def __init__(self, settings: Asset) -> None:
        self.live = ClockWatch()
        self._earlier = ClockWatch()
        self._pause_concluded = False
        self._timeout = settings.timeout
        self._data_timeout = settings.data_timeout

    def has_live_moved(self, clock: float, earlier: Earlier | None, now: Moment) -> bool:
        """Read both clocks. Call it at each tick."""
        if earlier and self._earlier.has_moved(earlier.clock, now):
            self._pause_concluded = False
        moved = self.live.has_moved(clock, now)
        if moved and not earlier and self._earlier.moved.steady > -math.inf:
            self._earlier = ClockWatch()
        return moved

    def has_timed_out(self, now: Moment, allowance: float) -> bool:
        """A gateway that is busy with its backlog may send the rest of a live window afterwards."""
        still = self.live.still_for(now) - allowance
        is_busy = self._earlier.still_for(now) <= self._timeout
        return still > (self._data_timeout if is_busy else self._timeout)

    def conclude(self, earlier: Earlier, now: Moment, allowance: float) -> Conclusion | None:
        """`allowance` is how long a source takes to fill one message."""
        alone_for = self._earlier.moved.listened - self.live.moved.listened
        patience = self._timeout + allowance
        long_wait = max(patience, LONG_WAIT * self._data_timeout)
        paused_for = self._earlier.still_for(now)
        if self._earlier.keeps_real_time:
            is_reset = alone_for > (long_wait if earlier.is_likely_backlog else patience)
        elif earlier.is_likely_backlog or self._live_is_real():
            is_reset = False
        else:  # Neither keeps real time, so neither is waiting for a message to fill.
            is_reset = paused_for > min(self._timeout, PACE_SECONDS) or alone_for > long_wait
        if is_reset:
            return "clock_reset"
        if paused_for > max(patience, self._data_timeout + allowance):
            return "backlog_ended"
        if paused_for > patience and not self._pause_concluded:
            self._pause_concluded = True
            return "backlog_paused"
        return None

    def _live_is_real(self) -> bool:
        """Whether the live timeline is that of a machine running now, and not of a recording."""
        wall = self.live.moved.wall
        age = abs(wall - self._earlier.reading)
        is_nearer_to_now = abs(wall - self.live.reading) < age / 2 and age < OLDEST_BACKLOG
        return self.live.keeps_real_time or is_nearer_to_now
