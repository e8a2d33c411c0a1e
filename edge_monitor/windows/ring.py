"""One sensor's recent samples, in a preallocated ring that is sorted by time.

Samples keep their own timestamps until a window is cut, so neither the order of arrival nor the
way they were split into messages can change it.
"""

import math

import numpy as np

from edge_monitor.arrays import Doubles, Floats
from edge_monitor.kernel import kernel
from edge_monitor.machine import MAX_HZ

SAME_INSTANT = 2e-5  # seconds: above the rounding error of epoch times, below 1 / MAX_HZ
MOST_SAMPLES = 1 << 20
PROBES = 32  # samples that a window's rate and phase are estimated from


class Ring:
    def __init__(self, hz: float, least_hz: float, seconds: float) -> None:
        """Room for `seconds` at the native `hz`. No stream is cut slower than `least_hz`."""
        self.hz = hz  # follows what the messages declare
        self.least_hz = least_hz
        self.end = -math.inf  # the time up to which samples have come
        self._count = 0  # ever placed; sample i lies at i modulo the capacity
        self._allocate(math.ceil(hz * seconds))

    def place(self, t: float, hz: float, block: Doubles, keep_from: float) -> None:
        """Add a block. The ring grows rather than overwrite a sample later than `keep_from`."""
        if self._count + len(block) > self._room_until:
            self._make_room(len(block), keep_from)
        self._count = _merge(self._times, self._values, self._count, t, hz, block)
        self.hz = hz
        if (end := t + len(block) / hz) > self.end:
            self.end = end

    def cut(self, start: float, seconds: float) -> tuple[Floats, bool]:
        """A window as an evenly spaced stream with NaN in its holes, and whether all of it came."""
        return _cut(self._times, self._values, self._count, start, seconds, self.hz, self.least_hz)

    def clear(self) -> None:
        self._count, self._room_until, self.end = 0, len(self._times), -math.inf

    def _allocate(self, samples: int) -> None:
        self._room_until = capacity = min(1 << samples.bit_length(), MOST_SAMPLES)
        self._times: Doubles = np.empty(capacity, np.float64)
        self._values = np.empty(capacity, np.float32)

    def _make_room(self, coming: int, keep_from: float) -> None:
        first = _search(self._times, self._count, keep_from)
        self._room_until = first + len(self._times)
        if self._count + coming > self._room_until and len(self._times) < MOST_SAMPLES:
            kept = np.arange(first, self._count) % len(self._times)
            times, values = self._times[kept], self._values[kept]
            self._allocate(len(kept) + coming)
            self._count = len(kept)
            self._times[: len(kept)], self._values[: len(kept)] = times, values


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, before the first sample waits for it."""
    ring = Ring(1.0, 1.0, 1.0)
    ring.place(0.0, 1.0, np.zeros(4), 0.0)
    ring.cut(0.0, 4.0)


@kernel
def _search(times: Doubles, count: int, t: float) -> int:
    """The number of the first sample at or after `t`."""
    mask = len(times) - 1
    low, high = max(0, count - len(times)), count
    if count == 0 or times[(count - 1) & mask] < t:
        return count
    while low < high:
        middle = (low + high) // 2
        if times[middle & mask] < t:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _merge(times: Doubles, values: Floats, count: int, t: float, hz: float, block: Doubles) -> int:
    """Merge a block into its place and return the new count. Of two at one time, the later wins."""
    mask = len(times) - 1
    at = _search(times, count, t - SAME_INSTANT)
    later = np.empty((count - at, 2))
    for j in range(len(later)):
        later[j, 0], later[j, 1] = times[(at + j) & mask], values[(at + j) & mask]
    i = j = 0
    while i < len(block) or j < len(later):
        when = t + i / hz if i < len(block) else np.inf
        if j < len(later) and later[j, 0] < when - SAME_INSTANT:
            times[at & mask], values[at & mask] = later[j, 0], later[j, 1]
            j += 1
        else:
            times[at & mask], values[at & mask] = when, block[i]
            i += 1
            if j < len(later) and later[j, 0] <= when + SAME_INSTANT:
                j += 1
        at += 1
    return at


@kernel
def _cut(
    times: Doubles,
    values: Floats,
    count: int,
    start: float,
    seconds: float,
    declared_hz: float,
    least_hz: float,
) -> tuple[Floats, bool]:
    mask = len(times) - 1
    first, stop = _search(times, count, start), _search(times, count, start + seconds)
    apart = min(max(1, (stop - first) // 5), 16)  # spacing over several samples evens out jitter
    probes = np.arange(first, stop - apart, max(1, (stop - first) // PROBES))
    hz = declared_hz
    if len(probes):
        # Single samples need not declare their rate, so their spacing has the last word.
        observed = apart / np.median(times[(probes + apart) & mask] - times[probes & mask])
        if not 0.75 < observed / declared_hz < 1.33:
            hz = least_hz if 0.75 < observed / least_hz < 1.33 else min(round(observed, 1), MAX_HZ)
    slots = round(seconds * max(hz, least_hz))
    step = seconds / slots

    stream, arrived = _fill(times, values, count, start, step, slots)
    if arrived < slots and len(probes):
        # A sensor that ticks half-way between the slots jitters into both: shift them to it.
        turns = np.exp(2j * np.pi * (times[probes & mask] - start) / step).sum()
        phase = np.angle(turns) / (2 * np.pi) * step
        shifted, more = _fill(times, values, count, start + phase, step, slots)
        if more > arrived:
            stream, arrived = shifted, more
    return stream, arrived == slots


@kernel
def _fill(
    times: Doubles, values: Floats, count: int, start: float, step: float, slots: int
) -> tuple[Floats, int]:
    """Put each sample in the nearest slot, and count the slots taken. A null takes one too."""
    mask = len(times) - 1
    stream = np.full(slots, np.nan, np.float32)
    arrived, previous = 0, -1
    for i in range(_search(times, count, start - step / 2), count):
        slot = int((times[i & mask] - start) / step + 0.5)
        if slot >= slots:
            break
        if slot > previous:
            stream[slot] = values[i & mask]
            arrived, previous = arrived + 1, slot
    return stream, arrived
