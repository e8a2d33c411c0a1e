"""One sensor's recent samples, as blocks in the order of time.

Samples keep their own timestamps until a window is cut, so neither the order of arrival nor the
way they were split into messages can change it. A block that comes in order is only appended.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import checked_kernel
from edge_monitor.windows.grid import fill_grid, find_grid, hold_on_grid

SAME_INSTANT = 2e-5  # seconds: above the rounding error of epoch times, below 1 / MAX_HZ
MAX_BYTES = 1 << 24
# A block's time, its rate, and the number of samples in all blocks up to its end.
HEAD = struct.Struct("3d")
MISSING = struct.pack("f", math.nan)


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
    def __init__(
        self,
        hz: float,
        least_hz: float,
        keep_from: Callable[[], float],
        hold: float = 0.0,
        heard_until: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """No stream is cut slower than `least_hz`.

        With `hold`, a value stands that long, but not beyond what was heard of the other sensors.
        """
        self.hz = hz  # follows what the messages declare
        self.least_hz = least_hz
        self.overwritten = 0  # samples replaced by different ones; the reader resets it
        self._keep_from, self._hold, self._heard_until = keep_from, float(hold), heard_until
        self.clear()

    def clear(self) -> None:
        self.end = -math.inf  # the time up to which samples have come
        self._heads, self._values = bytearray(), bytearray()
        self._count, self._last, self._prune_at = 0, -math.inf, 0

    def place(self, t: float, hz: float, block: bytes, end: float) -> None:
        """`block` holds float32 samples, and lasts until `end`."""
        if t > self._last + SAME_INSTANT:
            self._count += len(block) >> 2
            self._heads += HEAD.pack(t, hz, self._count)
            self._values += block
        else:
            self._insert(t, hz, block)
        self.hz = hz
        if end > self.end:
            self.end = end
        if (last := end - 1 / hz) > self._last:
            self._last = last
        if self._count > self._prune_at:
            self._prune()

    def interrupt(self, t: float) -> None:
        """Hold no value beyond `t`, or beyond the latest sample if that is later."""
        if self._values and self._values[-4:] != MISSING:
            t, end = max(t, self.end), self.end
            self.place(t, self.hz, MISSING, t + 1 / self.hz)
            self.end = end

    def cut(self, start: float, seconds: float, margin: float = 0.0) -> tuple[Stream, bool]:
        """A window with `margin` seconds around it, and whether all of the window itself came."""
        window = (*self._arrays(), start, seconds, margin, self.hz, self.least_hz)
        if self._hold:
            padded, extra = _cut_held(*window, self._hold, self._heard_until())
            return Stream(padded, extra), self.end > start + seconds - 0.5 / self.hz
        padded, extra, complete = _cut(*window)
        return Stream(padded, extra), complete

    def nearest_tick(self, start: float, seconds: float) -> float:
        """The instant nearest to `start` at which the sensor samples, its jitter evened out."""
        steady = bool(self._hold)
        return start + _phase(*self._arrays(), start, seconds, self.hz, self.least_hz, steady)

    def _arrays(self) -> tuple[Doubles, Floats]:
        return np.frombuffer(self._heads), np.frombuffer(self._values, np.float32)

    def _insert(self, t: float, hz: float, block: bytes) -> None:
        samples = np.frombuffer(block, np.float32).copy()
        blocks, kept, heads, values, changed = _merge(*self._arrays(), t, hz, samples)
        self._heads[blocks * HEAD.size :] = heads.tobytes()
        self._values[4 * kept :] = values.tobytes()
        self._count = int(heads[-1])
        self.overwritten += changed

    def _prune(self) -> None:
        excess = (len(self._heads) + len(self._values) - MAX_BYTES) / MAX_BYTES
        blocks, samples = _needless(*self._arrays(), self._keep_from(), excess)
        del self._heads[: blocks * HEAD.size], self._values[: 4 * samples]
        self._prune_at = self._count + len(self._values) // 16 + 64


@checked_kernel
def _first_of(heads: Doubles, values: Floats, block: int) -> int:
    """Where in `values` a block begins."""
    return int(heads[3 * block - 1] - heads[-1]) + len(values) if block else 0


@checked_kernel
def _find(heads: Doubles, values: Floats, t: float) -> tuple[int, int]:
    """The last block to start before `t`, and the first sample at or after `t`."""
    low, high = 0, len(heads) // 3
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if heads[3 * middle] < t else (low, middle)
    if low == 0:
        return 0, 0
    first, stop = _first_of(heads, values, low - 1), _first_of(heads, values, low)
    earlier = min((t - heads[3 * low - 3]) * heads[3 * low - 2], stop - first)
    return low - 1, first + math.ceil(earlier)


@checked_kernel
def _between(heads: Doubles, values: Floats, start: float, stop: float) -> tuple[Doubles, Floats]:
    """The times and values of those samples, and of one more on either side."""
    block, first = _find(heads, values, start)
    first, last = max(first - 1, 0), min(_find(heads, values, stop)[1] + 1, len(values))
    times, at = np.empty(last - first), first
    while at < last:
        begins, ends = _first_of(heads, values, block), _first_of(heads, values, block + 1)
        t, step = heads[3 * block], 1 / heads[3 * block + 1]
        for i in range(at, min(ends, last)):
            times[i - first] = t + (i - begins) * step
        at, block = ends, block + 1
    return times, values[first:last]


@checked_kernel
def _merge(
    heads: Doubles, values: Floats, t: float, hz: float, block: Floats
) -> tuple[int, int, Doubles, Floats, int]:
    """Of two samples at one time, the later to come wins.

    Returns how many blocks and samples stay as they are, the heads and values that follow them,
    and how many samples changed their value.
    """
    blocks, kept = _find(heads, values, t - SAME_INSTANT)
    times, later = _between(heads, values, t - SAME_INSTANT, np.inf)
    new_heads = np.empty(3 * (len(block) + len(later) + 1))
    merged = np.empty(len(block) + len(later), np.float32)
    count, rows = heads[-1] - len(values) + kept, int(kept > 0)
    new_heads[0], new_heads[1], new_heads[2] = heads[3 * blocks], heads[3 * blocks + 1], count
    i, j, at, changed, run_t, run = 0, int(kept > 0), 0, 0, -np.inf, 0
    while i < len(block) or j < len(later):
        when = t + i / hz if i < len(block) else np.inf
        if j < len(later) and times[j] < when - SAME_INSTANT:
            when, merged[at] = times[j], later[j]
            j += 1
        else:
            merged[at] = block[i]
            i += 1
            if j < len(later) and times[j] <= when + SAME_INSTANT:
                changed += abs(later[j] - merged[at]) > 0
                j += 1
        if abs(when - run_t - run / hz) > 1e-6:
            new_heads[3 * rows], new_heads[3 * rows + 1] = when, hz
            rows, run_t, run = rows + 1, when, 0
        at, run = at + 1, run + 1
        new_heads[3 * rows - 1] = count + at
    return blocks, kept, new_heads[: 3 * rows], merged[:at], changed


@checked_kernel
def _needless(heads: Doubles, values: Floats, before: float, excess: float) -> tuple[int, int]:
    """How many blocks and samples can go. The last one before that time stays, to be held."""
    blocks = _find(heads, values, before)[0]
    if excess > 0:
        blocks = max(blocks, len(heads) // 9)
    return blocks, _first_of(heads, values, blocks)


@checked_kernel
def _cut(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    hz: float,
    least: float,
) -> tuple[Floats, int, bool]:
    reach = margin + 2 / least
    times, samples = _between(heads, values, start - reach, start + seconds + reach)
    return fill_grid(times, samples, start, seconds, margin, hz, least)


@checked_kernel
def _cut_held(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    hz: float,
    least: float,
    hold: float,
    until: float,
) -> tuple[Floats, int]:
    reach = margin + 2 / least
    times, samples = _between(heads, values, start - reach, start + seconds + reach)
    return hold_on_grid(times, samples, start, seconds, margin, max(hz, least), hold, until)


@checked_kernel
def _phase(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    hz: float,
    least: float,
    steady: bool,
) -> float:
    times, _ = _between(heads, values, start, start + seconds)
    return find_grid(times, start, seconds, hz, least, steady)[1]
