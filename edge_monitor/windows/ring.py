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
from edge_monitor.windows.blocks import (
    COLUMNS,
    COUNT,
    SAME_INSTANT,
    between,
    find,
    first_sample,
    merge,
)
from edge_monitor.windows.grid import fill_grid, find_grid, hold_on_grid
from edge_monitor.windows.overlaps import Overlaps

MAX_BYTES = 1 << 24
SAMPLE = struct.Struct("f")
HEAD = struct.Struct(f"{COLUMNS}d")  # This is a row of `heads`, as blocks.py describes it.
HEAD_ROW = np.dtype((np.float64, COLUMNS))
FLOAT32 = np.dtype(np.float32)
MISSING = SAMPLE.pack(math.nan)


class Stream(NamedTuple):
    """One sensor's part of a window: evenly spaced, with NaN in its holes."""

    padded: Floats  # It has `margin` more samples on either side, as far as they have come.
    margin: int = 0
    overlapping: bool = False  # Its blocks overwrote each other, as when `hz` is understated.
    # Only the streams of a cycle that varies have these, since its length is no whole number of
    # samples: their rate, and by how many seconds the first follows the cycle's start.
    hz: float = 0.0
    offset: float = 0.0
    stretched: float = 0.0  # This share of a common shape only repeats samples.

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
        slow_hold: float = 0.0,
    ) -> None:
        """No stream is cut slower than `least_hz`, and samples before `keep_from()` may go.

        With `hold`, a value stands that long, but not beyond what was heard of the other sensors.
        With `slow_hold`, it stands that long whatever was heard, since no newer one is due.
        """
        self.hz = hz  # It follows what the messages declare.
        self.least_hz = least_hz
        self.hold = float(max(hold, slow_hold))
        self.end = -math.inf  # Samples have come up to this time.
        self.count = 0  # So many samples have come in all.
        self.overlaps = Overlaps()
        self._keep_from = keep_from
        self._is_slow = bool(slow_hold)
        self._heard_until = heard_until
        self._heads = bytearray()
        self._values = bytearray()
        self._prune_at = 0  # At this count, old samples are next thrown away.
        self._last = -math.inf  # This is the time of the newest sample.

    def place(self, t: float, hz: float, block: bytes, end: float) -> None:
        """`block` holds float32 samples, and lasts until `end`."""
        if t > self._last + SAME_INSTANT:
            self.count += len(block) >> 2  # Each sample has four bytes.
            self._heads += HEAD.pack(t, hz, self.count)
            self._values += block
            self._last = end - 1.0 / hz
        else:
            self._insert(t, hz, block, end)
            self._last = max(self._last, end - 1.0 / hz)
        self.hz = hz
        if end > self.end:
            self.end = end
        if self.count > self._prune_at:
            self._prune()

    def interrupt(self, t: float) -> None:
        """Hold no value beyond `t`, or beyond the latest sample if that is later."""
        if self._values and not self._values.endswith(MISSING):
            end = self.end
            t = max(t, end)
            self.place(t, self.hz, MISSING, t + 1 / self.hz)
            self.end = end

    def replace_before(self, t: float, other: "Ring") -> None:
        """Take the other ring's samples in place of this one's before `t`."""
        t -= SAME_INSTANT
        parts = [other.samples(-math.inf, t), self.samples(t, math.inf)]
        times = np.concatenate([times for times, _ in parts])
        counts = np.arange(1, len(times) + 1)
        heads = np.column_stack([times, np.full(len(times), self.hz), counts])
        self._heads = bytearray(heads.tobytes())
        self._values = bytearray(b"".join(values.tobytes() for _, values in parts))
        self.count = self._prune_at = len(times)
        self._last = float(times[-1]) if len(times) else -math.inf
        self.end = max(self.end, min(other.end, t))

    def cut(self, start: float, seconds: float, margin: float = 0.0) -> tuple[Stream, bool]:
        """A window with `margin` seconds around it, and whether all of the window itself came."""
        heads, values = self._arrays()
        window = (heads, values, start, seconds, margin, self.hz, self.least_hz)
        if self.hold:
            until = math.inf if self._is_slow else self._heard_until()
            padded, extra = _cut_held(*window, self.hold, until)
            complete = self.end > start + seconds - 0.5 / max(self.hz, self.least_hz)
        else:
            padded, extra, complete = _cut(*window)
        return Stream(padded, extra), complete

    def nearest_tick(self, start: float, seconds: float) -> float:
        """The instant nearest to `start` at which the sensor samples, its jitter evened out."""
        steady = bool(self.hold)
        return start + _phase(*self._arrays(), start, seconds, self.hz, self.least_hz, steady)

    def cut_on_ticks(self, start: float, end: float, margin: float) -> tuple[Stream, bool]:
        """As `cut`, with the slots at the instants at which the sensor samples."""
        origin = self.nearest_tick(start, math.ceil((end - start) * self.hz) / self.hz)
        seconds = max(1, math.floor((end - origin) * self.hz + 0.5)) / self.hz
        stream, complete = self.cut(origin, seconds, margin)
        hz = (len(stream.padded) - 2 * stream.margin) / seconds
        return stream._replace(hz=hz, offset=origin - start), complete

    def around(self, start: float, stop: float) -> tuple[Doubles, Floats]:
        """As `samples`, with one more on either side."""
        return between(*self._arrays(), start, stop)

    def samples(self, start: float, stop: float) -> tuple[Doubles, Floats]:
        """The times and values of the samples from `start` up to `stop`, as they came."""
        times, values = self.around(start, stop)
        inside = (times >= start) & (times < stop)
        return times[inside], values[inside]

    def rates(self, start: float, seconds: float) -> tuple[float, float]:
        """The samples a second in the window before the one from `start`, and in that one."""
        return _rates(*self._arrays(), start, seconds)

    def contradicts(self, t: float, block: bytes) -> bool:
        """Whether the ring has another value for the instant of the block's first sample."""
        half_step = 0.5 / self.least_hz
        _, values = self.samples(t - half_step, t + half_step)
        (value,) = SAMPLE.unpack_from(block)
        return len(values) > 0 and bool((np.abs(values - np.float64(value)) > 0).all())

    def _arrays(self) -> tuple[Doubles, Floats]:
        return np.frombuffer(self._heads, HEAD_ROW), np.frombuffer(self._values, FLOAT32)

    def _insert(self, t: float, hz: float, block: bytes, end: float) -> None:
        samples = np.frombuffer(block, np.float32).copy()
        kept_blocks, kept_samples, heads, values, changed = merge(*self._arrays(), t, hz, samples)
        self._heads[kept_blocks * HEAD.size :] = heads.tobytes()
        self._values[kept_samples * SAMPLE.size :] = values.tobytes()
        self.count = int(heads[-1, COUNT])
        if changed:
            new_share = (end - self.end) / (end - t)
            self.overlaps.note(changed, new_share, float(samples[0]), float(samples[-1]))

    def _prune(self) -> None:
        too_large = len(self._heads) + len(self._values) > MAX_BYTES
        blocks, samples = _needless(*self._arrays(), self._keep_from(), too_large)
        del self._heads[: blocks * HEAD.size]
        del self._values[: samples * SAMPLE.size]
        # Pruning each time that the ring has grown by a quarter keeps its cost per sample small.
        self._prune_at = self.count + len(self._values) // SAMPLE.size // 4 + 64


@checked_kernel
def _needless(heads: Doubles, values: Floats, before: float, too_large: bool) -> tuple[int, int]:
    """How many blocks and samples can go. The last one before that time stays, to be held."""
    blocks = find(heads, values, before)[0]
    if too_large:
        blocks = max(blocks, len(heads) // 3)
    return blocks, first_sample(heads, values, blocks)


@checked_kernel
def _rates(heads: Doubles, values: Floats, start: float, seconds: float) -> tuple[float, float]:
    first = find(heads, values, start - seconds)[1]
    middle = find(heads, values, start)[1]
    last = find(heads, values, start + seconds)[1]
    return (middle - first) / seconds, (last - middle) / seconds


@checked_kernel
def _cut(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    hz: float,
    least_hz: float,
) -> tuple[Floats, int, bool]:
    around = margin + 2 / least_hz
    times, samples = between(heads, values, start - around, start + seconds + around)
    return fill_grid(times, samples, start, seconds, margin, hz, least_hz)


@checked_kernel
def _cut_held(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    hz: float,
    least_hz: float,
    hold: float,
    until: float,
) -> tuple[Floats, int]:
    around = margin + 2 / least_hz
    times, samples = between(heads, values, start - around, start + seconds + around)
    return hold_on_grid(times, samples, start, seconds, margin, max(hz, least_hz), hold, until)


@checked_kernel
def _phase(
    heads: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    hz: float,
    least_hz: float,
    steady: bool,
) -> float:
    times, _ = between(heads, values, start, start + seconds)
    return find_grid(times, start, seconds, hz, least_hz, steady)[1]
