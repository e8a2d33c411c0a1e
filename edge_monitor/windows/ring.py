"""One sensor's recent samples, in a preallocated ring that is sorted by time.

Samples keep their own timestamps until a window is cut, so neither the order of arrival nor the
way they were split into messages can change it.
"""

import math
from typing import NamedTuple

import numpy as np

from edge_monitor.arrays import Doubles, Floats
from edge_monitor.kernel import kernel
from edge_monitor.machine import MAX_HZ

SAME_INSTANT = 2e-5  # seconds: above the rounding error of epoch times, below 1 / MAX_HZ
MOST_SAMPLES = 1 << 20
PROBES = 32  # samples that a window's rate and phase are estimated from


class Stream(NamedTuple):
    """One sensor's part of a window: evenly spaced, with NaN in its holes."""

    padded: Floats  # with `margin` more samples on either side, as far as they have come
    margin: int = 0
    overlapping: bool = False  # its blocks overwrote each other, as when `hz` is understated

    def samples(self, shift: float = 0) -> Floats:
        """The window itself or, as far as the margin allows, moved by a share of its length."""
        length = len(self.padded) - 2 * self.margin
        first = self.margin + min(max(round(shift * length), -self.margin), self.margin)
        return self.padded[first : first + length]


class Ring:
    def __init__(self, hz: float, least_hz: float, seconds: float) -> None:
        """Room for `seconds` at the native `hz`. No stream is cut slower than `least_hz`."""
        self.hz = hz  # follows what the messages declare
        self.least_hz = least_hz
        self.end = -math.inf  # the time up to which samples have come
        self.overwritten = 0  # samples replaced by different ones; the reader resets it
        self._count = 0  # ever placed; sample i lies at i modulo the capacity
        self._allocate(math.ceil(hz * seconds))

    def place(self, t: float, hz: float, block: Floats, keep_from: float) -> None:
        """Add a block. The ring grows rather than overwrite a sample later than `keep_from`."""
        if self._count + len(block) > self._room_until:
            self._make_room(len(block), keep_from)
        self._count, changed = _merge(self._times, self._values, self._count, t, hz, block)
        self.overwritten += changed
        self.hz = hz
        if (end := t + len(block) / hz) > self.end:
            self.end = end

    def cut(self, start: float, seconds: float, margin: float = 0.0) -> tuple[Stream, bool]:
        """A window with `margin` seconds around it, and whether all of the window itself came."""
        padded, extra, complete = _cut(
            self._times, self._values, self._count, start, seconds, margin, self.hz, self.least_hz
        )
        return Stream(padded, extra), complete

    def nearest_tick(self, start: float, seconds: float) -> float:
        """The instant nearest to `start` at which the sensor samples, its jitter evened out."""
        _, phase = _grid(self._times, self._count, start, seconds, self.hz, self.least_hz)
        return start + phase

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
def _merge(
    times: Doubles, values: Floats, count: int, t: float, hz: float, block: Floats
) -> tuple[int, int]:
    """Merge a block into its place. Of two samples at one time, the later to come wins.

    Returns the new count, and how many samples changed their value.
    """
    mask = len(times) - 1
    at = _search(times, count, t - SAME_INSTANT)
    later = np.empty((count - at, 2))
    for j in range(len(later)):
        later[j, 0], later[j, 1] = times[(at + j) & mask], values[(at + j) & mask]
    i = j = changed = 0
    while i < len(block) or j < len(later):
        when = t + i / hz if i < len(block) else np.inf
        if j < len(later) and later[j, 0] < when - SAME_INSTANT:
            times[at & mask], values[at & mask] = later[j, 0], later[j, 1]
            j += 1
        else:
            times[at & mask], values[at & mask] = when, block[i]
            i += 1
            if j < len(later) and later[j, 0] <= when + SAME_INSTANT:
                changed += abs(later[j, 1] - values[at & mask]) > 0
                j += 1
        at += 1
    return at, changed


@kernel
def _grid(
    times: Doubles, count: int, start: float, seconds: float, declared_hz: float, least_hz: float
) -> tuple[int, float]:
    """How many slots a window needs, and by how many seconds the samples lie off them."""
    mask = len(times) - 1
    first, stop = _search(times, count, start), _search(times, count, start + seconds)
    apart = min(max(1, (stop - first) // 5), 16)  # spacing over several samples evens out jitter
    probes = range(first, stop - apart, max(1, (stop - first) // PROBES))
    # Single samples need not declare their rate, so their spacing has the last word.
    spacings = np.empty(len(probes))
    for n, i in enumerate(probes):
        spacing = (times[(i + apart) & mask] - times[i & mask]) / apart
        while n and spacings[n - 1] > spacing:  # sorted by hand: np.median compiles for seconds
            spacings[n] = spacings[n - 1]
            n -= 1
        spacings[n] = spacing
    hz = 1 / spacings[len(probes) // 2] if len(probes) else declared_hz
    if 0.75 < hz / declared_hz < 1.33:
        hz = declared_hz
    else:
        hz = least_hz if hz < 1.33 * least_hz else min(round(10 * hz) / 10, MAX_HZ)
    slots = max(1, round(seconds * max(hz, least_hz)))

    sine = cosine = 0.0
    for i in probes:
        angle = 2 * math.pi * (times[i & mask] - start) * slots / seconds
        sine, cosine = sine + math.sin(angle), cosine + math.cos(angle)
    return slots, math.atan2(sine, cosine) / (2 * math.pi) * seconds / slots


@kernel
def _cut(
    times: Doubles,
    values: Floats,
    count: int,
    start: float,
    seconds: float,
    margin: float,
    declared_hz: float,
    least_hz: float,
) -> tuple[Floats, int, bool]:
    slots, phase = _grid(times, count, start, seconds, declared_hz, least_hz)
    step = seconds / slots
    extra = round(margin / step)
    stream, arrived, skipped = _fill(times, values, count, start, step, slots, extra)
    if arrived < slots:
        # A sensor that ticks half-way between the slots jitters into both: shift them to it.
        shifted, more, others = _fill(times, values, count, start + phase, step, slots, extra)
        if more > arrived:
            stream, arrived, skipped = shifted, more, others
    return stream, extra, arrived + skipped == slots


@kernel
def _fill(
    times: Doubles, values: Floats, count: int, start: float, step: float, slots: int, extra: int
) -> tuple[Floats, int, int]:
    """Put each sample in the nearest slot. A null takes one too.

    Also returns how many of the window's slots were taken, and how many more were only skipped.
    """
    mask, origin = len(times) - 1, start - extra * step
    stream = np.full(slots + 2 * extra, np.nan, np.float32)
    arrived, skipped, previous = 0, 0, -1
    for i in range(_search(times, count, origin - step / 2), count):
        slot = int((times[i & mask] - origin) / step + 0.5)
        # A slow clock skips a slot now and then, although no sample is lost.
        hopped = 1 < slot == previous + 2 <= len(stream)
        if hopped and times[i & mask] - times[(i - 1) & mask] < 1.25 * step:
            stream[slot - 1] = values[i & mask]
            skipped += extra < slot <= extra + slots
        if slot >= len(stream):
            break
        if slot > previous:
            stream[slot] = values[i & mask]
            arrived += extra <= slot < extra + slots
        previous = slot
    return stream, arrived, skipped
