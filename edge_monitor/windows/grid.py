"""Puts samples that have times of their own onto the even slots of a window."""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import checked_kernel
from edge_monitor.config.machine import MAX_HZ

PROBES = 32  # A window's rate and phase are estimated from about so many samples.
# A measured rate within these multiples of a known one is taken to be that one.
SLOWEST = 0.75
FASTEST = 1.33
UNEVEN = 1.45  # No sample was lost between two that are less than so many steps apart.
HELD_SAMPLES = 3  # A slow sensor's value stands for the time of so many samples.


def slow_hold(period: float, seconds: float) -> float:
    """How long a value stands, if that is longer than a window. Other sensors hold nothing."""
    return HELD_SAMPLES * period if HELD_SAMPLES * period > seconds else 0.0


@checked_kernel
def find_grid(
    times: Doubles, start: float, seconds: float, declared_hz: float, least_hz: float, steady: bool
) -> tuple[int, float]:
    """How many slots a window needs, and by how many seconds the samples lie off them.

    Single samples need not declare their rate, so unless it is `steady` their spacing decides.
    """
    first = _count_before(times, start)
    stop = _count_before(times, start + seconds)
    apart = min(max(1, (stop - first) // 5), 16)  # Measuring over several evens out jitter.
    probes = range(first, stop - apart, max(1, (stop - first) // PROBES))
    spacings = np.empty(len(probes))
    for n, i in enumerate(probes):
        spacing = (times[i + apart] - times[i]) / apart
        while n and spacings[n - 1] > spacing:  # np.median would take seconds to compile.
            spacings[n] = spacings[n - 1]
            n -= 1
        spacings[n] = spacing
    hz = 1 / spacings[len(probes) // 2] if len(probes) and not steady else declared_hz
    if SLOWEST < hz / declared_hz < FASTEST:
        hz = declared_hz
    elif hz < FASTEST * least_hz:
        hz = least_hz
    else:
        hz = min(round(10 * hz) / 10, MAX_HZ)
    slots = max(1, round(seconds * max(hz, least_hz)))

    # The offsets are averaged as angles, since the end of one slot is the start of the next.
    sine = cosine = 0.0
    for i in probes:
        angle = 2 * math.pi * ((times[i] - start) * slots / seconds % 1)
        sine += math.sin(angle)
        cosine += math.cos(angle)
    return slots, math.atan2(sine, cosine) / (2 * math.pi) * seconds / slots


@checked_kernel
def fill_grid(
    times: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    declared_hz: float,
    least_hz: float,
) -> tuple[Floats, int, bool]:
    """The slots, how many of them are each margin, and whether the window's own were all taken."""
    slots, phase = find_grid(times, start, seconds, declared_hz, least_hz, False)
    step = seconds / slots
    extra = round(margin / step)
    stream, arrived, skipped = _fill(times, values, start, step, slots, extra)
    if arrived < slots:
        # A sensor that ticks half-way between the slots jitters into both: shift them to it.
        shifted = _fill(times, values, start + phase, step, slots, extra)
        _, arrived_when_shifted, _ = shifted
        if arrived_when_shifted > arrived:
            stream, arrived, skipped = shifted
    return stream, extra, arrived + skipped == slots


@checked_kernel
def hold_on_grid(
    times: Doubles,
    values: Floats,
    start: float,
    seconds: float,
    margin: float,
    hz: float,
    hold: float,
    until: float,
) -> tuple[Floats, int]:
    """Each slot takes the latest value, if that is recent enough. None is held past `until`."""
    slots = max(1, round(seconds * hz))
    step = seconds / slots
    extra = round(margin / step)
    hold = max(hold, 2 * step)
    stream = np.full(slots + 2 * extra, np.nan, np.float32)
    latest = -1
    for slot in range(len(stream)):
        t = start + (slot - extra) * step
        while latest + 1 < len(times) and times[latest + 1] < t + step / 2:
            latest += 1
        oldest = hold if t < until else step / 2
        if latest >= 0 and t - times[latest] <= oldest:
            stream[slot] = values[latest]
    return stream, extra


@checked_kernel
def _count_before(times: Doubles, t: float) -> int:
    low = 0
    high = len(times)
    while low < high:
        middle = (low + high) // 2
        if times[middle] < t:
            low = middle + 1
        else:
            high = middle
    return low


@checked_kernel
def _fill(
    times: Doubles, values: Floats, start: float, step: float, slots: int, extra: int
) -> tuple[Floats, int, int]:
    """Put each sample in the nearest slot. A null takes one too.

    Also returns how many of the window's slots were taken, and how many more were only skipped.
    """
    origin = start - extra * step
    rate = 1 / step
    stream = np.full(slots + 2 * extra, np.nan, np.float32)
    arrived = skipped = 0
    previous = -1
    for i in range(_count_before(times, origin - step / 2), len(times)):
        slot = int(min((times[i] - origin) * rate + 0.5, 1e9))
        # A slow or uneven clock skips a slot now and then, although no sample is lost.
        hopped = i > 0 and slot == previous + 2 <= len(stream)
        if hopped and times[i] - times[i - 1] < UNEVEN * step:
            stream[slot - 1] = values[i]
            if extra <= slot - 1 < extra + slots:
                skipped += 1
        if slot >= len(stream):
            break
        if slot > previous:
            stream[slot] = values[i]
            if extra <= slot < extra + slots:
                arrived += 1
        previous = slot
    return stream, arrived, skipped
