"""An asset's own time: which messages belong to it, which are strays, and when it has jumped.

A message that does not fit is held, and votes for a jump to its time. If most sensors agree, the
held messages are handed back, so that none is lost. If the old time goes on, they are dropped.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

REACH = 10.0  # seconds that a sensor may skip without the others' agreement
REMEMBERED = 1 << 15  # messages known again when redelivered: more than can be in flight
MAX_HELD = 1 << 16  # messages, each counted once more for every 64 samples


class Held(NamedTuple):
    sensor: int
    t: float
    hz: float
    block: bytes
    clock: float  # when it came
    repeat: bool

    @property
    def end(self) -> float:
        return self.t + len(self.block) / 4 / self.hz

    @property
    def weight(self) -> int:
        return 1 + len(self.block) // 256


class Jump(NamedTuple):
    left: float
    to: float
    messages: list[Held]


class Timeline:
    def __init__(
        self,
        sensors: int,
        window: float,
        lateness: float,
        hold: float,
        drop: Callable[[int, str], None],
        memory: int,
    ) -> None:
        """With `hold`, sensors send only changes, so most may have nothing to say for that long."""
        self._sparse, self._reach = bool(hold), max(REACH, min(hold, 600))
        self.clock = -math.inf  # most sensors have sent a message that starts at or after this
        self._window, self._lateness, self._drop = window, lateness, drop
        self._reached = [-math.inf] * sensors  # the start of each sensor's newest message
        self._ends = [-math.inf] * sensors
        self._ahead = 0  # at least as many as the sensors that are past the clock
        self.awake = set(range(sensors))  # the sensors that the clock goes by
        self.origins: list[float] = []  # where this timeline began, and where it last resumed
        self._seen = np.zeros(memory, np.int64).data
        self._seen_count, self._memory = 0, memory
        self._held: deque[Held] = deque()
        self._held_weight = 0
        self._votes: dict[int, float] = {}
        self._alone: tuple[float, float] | None = None  # the span voted for since anything fitted

    def admit(self, sensor: int, t: float, end: float, block: bytes) -> bool:
        """Take a message into the timeline, if it fits."""
        clock, reached, ends = self.clock, self._reached[sensor], self._ends
        if t < clock - self._lateness:
            if t < reached - self._lateness or end < clock - self._lateness - self._window:
                return False
        elif t > ends[sensor] + self._reach and t > clock + self._reach:
            return False
        self._seen[self._seen_count % self._memory] = hash((sensor, t, block))
        self._seen_count += 1
        if end > ends[sensor]:
            ends[sensor] = end
        if t >= reached + 0.25:  # the clock need not be finer than that
            self._reached[sensor] = t
            self.awake.add(sensor)
            self._ahead += t > clock
            if self._ahead >= self._quorum(len(self.awake)):
                times = [self._reached[i] for i in self.awake]
                self.clock = clock = max(clock, self.most(times))
                self._ahead = sum([time > clock for time in times])
        if self._held:
            self._votes.pop(sensor, None)
            self._alone = None
            while self._held and self._held[0].clock < self.clock - self._lateness - 1:
                self._give_up_oldest()
        return True

    def most(self, times: list[float]) -> float:
        """The time that enough of the sensors have reached."""
        return sorted(times)[-self._quorum(len(times))]

    def knows(self, sensor: int, t: float, block: bytes) -> bool:
        return bool((np.asarray(self._seen) == hash((sensor, t, block))).any())

    def settle(self, clock: float) -> Jump | None:
        """The clock is known to be here. Returns the held messages that then belong."""
        if abs(clock - self.clock) <= self._lateness + REACH:
            return None
        return self._follow(Held(0, clock, 1.0, b"", clock, False))

    def follow_survivors(self) -> None:
        """When the clock has stalled: if some sensors went on without the rest, go by those."""
        limit = self.clock + self._lateness + 1
        self.awake = {i for i in self.awake if self._reached[i] > limit} or self.awake

    def hold(self, sensor: int, t: float, hz: float, block: bytes) -> Jump | None:
        """Keep a message that did not fit. Returns the jump, if it cast the deciding vote."""
        repeat = self.knows(sensor, t, block)
        message = Held(sensor, t, hz, block, self.clock, repeat)
        self._held.append(message)
        self._held_weight += message.weight
        while self._held_weight > MAX_HELD:
            self._give_up_oldest()
        if repeat and not self._starts_over(t):
            return None

        self._votes[sensor] = t
        near = REACH + message.end - t
        since = self._alone[0] if self._alone and abs(t - self._alone[1]) <= near else t
        self._alone = (since, t)
        agreeing = sum(abs(vote - t) <= near for vote in self._votes.values())
        # A few sensors are enough when they go on and on while the rest say nothing.
        alone = self._lateness if self._sparse and agreeing > 1 else self._window + REACH
        if 2 * agreeing > len(self._reached) or t - since > alone:
            return self._follow(message)
        return None

    def _quorum(self, sensors: int) -> int:
        return 1 + (sensors > 2) if self._sparse else 1 + sensors // 2

    def _starts_over(self, t: float) -> bool:
        """The same messages again from the very first one on are a second replay.

        After a pause it takes two windows, since one may well be sent again by a gateway.
        """
        return any(
            abs(t - origin) <= self._lateness
            and self.most(self._ends) > origin + n * self._window - 1
            for n, origin in enumerate(self.origins, 1)
        )

    def _follow(self, decider: Held) -> Jump:
        """Move to the unbroken stretch of held messages around the deciding one."""
        start, end = decider.t, decider.end
        voters = sorted((m for m in self._held if decider.repeat or not m.repeat), key=_time)
        for message in reversed(voters):
            if message.t < start <= message.end + REACH:
                start = message.t
        for message in voters:
            if start <= message.t <= end + REACH:
                end = max(end, message.end)
        jump = Jump(self.clock, start, [])
        for message in self._held:
            if start - self._lateness <= message.t <= end + self._lateness:
                jump.messages.append(message)
            else:
                self._give_up(message)
        self._held.clear()
        self._held_weight = 0
        self._votes.clear()
        self._alone = None
        if decider.repeat:
            np.asarray(self._seen)[:] = 0  # or a pause in the second pass would look redelivered
        self.origins = [start] if start < self.clock else [*self.origins[:1], start]
        self.clock, self.awake = start, set(range(len(self._reached)))
        self._reached = [start] * len(self._reached)
        self._ends = [start] * len(self._ends)
        return jump

    def _give_up_oldest(self) -> None:
        message = self._held.popleft()
        self._held_weight -= message.weight
        if self._votes.get(message.sensor) == message.t:
            del self._votes[message.sensor]
        self._give_up(message)

    def _give_up(self, message: Held) -> None:
        late = 0 < message.clock - message.t < 3600
        self._drop(message.sensor, "duplicate" if message.repeat else "late" if late else "stray")


def _time(message: Held) -> float:
    return message.t
