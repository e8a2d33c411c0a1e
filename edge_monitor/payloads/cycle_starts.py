"""Cycle marks from a tag: a flag that rises, a counter, or a value sent only at each start.

A start is a change from the value before. Backlog can alternate with live messages, so "before"
must mean the value before in time, and not the one that came last. The latest reading of each of
a few runs of time is therefore kept.
"""

import math
import struct
from typing import NamedTuple

MAX_RUNS = 3
LONGEST_STEP = 1.5  # In cycles. A reading further than this from the last begins another run.
DISORDER = 3.0  # Seconds by which a reading may be out of order within its run.
# A tag is polled if it repeats its value within this share of a cycle.
POLLED_WITHIN = 0.5
# One that has only ever said 1 may be sent at each start of a short cycle, and needs to be quicker.
ONES_POLLED_WITHIN = 0.1

# The stored form is the newest value and `polled`, followed by each run's reading.
HEAD = struct.Struct("<d?")
READING = struct.Struct("<dd")


class Reading(NamedTuple):
    t: float
    value: float


NO_READING = Reading(-math.inf, math.nan)


class CycleStarts:
    def __init__(self, seconds: float) -> None:
        self.changed = False  # Whether the last reading changed what a restart must recall.
        self._seconds = seconds
        self._runs = [NO_READING]  # The run that was continued last comes first.
        self._polled = False  # The tag is also sent between starts, so only a change counts.
        self._only_ones = True

    @property
    def memory(self) -> bytes:
        runs = b"".join(READING.pack(*reading) for reading in self._runs)
        return HEAD.pack(self._runs[0].value, self._polled) + runs

    def recall(self, memory: bytes) -> None:
        value, self._polled = HEAD.unpack_from(memory)
        runs = [Reading(*fields) for fields in READING.iter_unpack(memory[HEAD.size :])]
        self._runs = runs or [Reading(-math.inf, value)]  # Sample log 1 stored the head alone.

    def is_start(self, t: float, value: float) -> bool:
        self.changed = False
        if math.isnan(value):
            return False
        before = self._reading_before(t, value)
        is_overtaken = any(0 < reading.t - t <= DISORDER for reading in self._runs)
        if self._polled and is_overtaken and t - before.t > DISORDER:
            return False  # It is merely late, and any change has been seen in a newer reading.
        same = value == before.value
        self._only_ones = self._only_ones and value == 1
        within = self._seconds * (ONES_POLLED_WITHIN if self._only_ones else POLLED_WITHIN)
        newly_polled = same and not self._polled and 0 < t - before.t < within
        self._polled = self._polled or newly_polled
        self.changed = newly_polled or not same
        # After a long step the old run stays, since backlog may yet continue it.
        if t - before.t <= max(LONGEST_STEP * self._seconds, DISORDER):
            self._runs.remove(before)
        self._runs = [Reading(t, value), *self._runs][:MAX_RUNS]
        return value != 0 and not (same and self._polled)

    def _reading_before(self, t: float, value: float) -> Reading:
        # Where two runs meet, the reading is no change if it agrees with either.
        for reading in self._runs:
            if reading.value == value and abs(t - reading.t) <= DISORDER:
                return reading
        not_later = [reading for reading in self._runs if reading.t <= t]
        return max(not_later, default=NO_READING)
