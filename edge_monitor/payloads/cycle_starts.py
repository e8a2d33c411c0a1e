"""Cycle marks from a tag: a flag that rises, a counter, or a value sent only at each start."""

import math
import struct

MEMORY = struct.Struct("<d?")


class CycleStarts:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._latest, self._t = seconds, math.nan, -math.inf
        self._polled = False  # it is also sent between starts, so only a change counts

    @property
    def memory(self) -> bytes:
        return MEMORY.pack(self._latest, self._polled)

    def recall(self, memory: bytes) -> None:
        self._latest, self._polled = MEMORY.unpack(memory)

    def is_start(self, t: float, value: float) -> bool:
        if math.isnan(value):
            return False
        same = value == self._latest
        self._polled |= same and 0 < t - self._t < self._seconds / 2
        self._latest, self._t = value, t
        return value != 0 and not (same and self._polled)
