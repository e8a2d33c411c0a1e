"""Kernels that search and merge one sensor's blocks of samples.

The blocks are two arrays. `values` has all samples in the order of time, and `heads` has a row
for each block, with the columns below.
"""

import math

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.base.kernel import checked_kernel

START = 0  # This is the time of the block's first sample.
RATE = 1
COUNT = 2  # This counts the samples up to the block's end, with those of blocks that are gone.
COLUMNS = 3

SAME_INSTANT = 2e-5  # Seconds. It is above the rounding of epoch times, and below 1 / MAX_HZ.
ON_THE_BEAT = 1e-6  # A sample may miss its place in a block by so many seconds.


@checked_kernel
def first_sample(heads: Doubles, values: Floats, block: int) -> int:
    """Where in `values` a block begins."""
    if block == 0:
        return 0
    from_here_on = int(heads[-1, COUNT] - heads[block - 1, COUNT])
    return len(values) - from_here_on


@checked_kernel
def find(heads: Doubles, values: Floats, t: float) -> tuple[int, int]:
    """The last block to start before `t`, and the first sample at or after `t`."""
    low = 0
    high = len(heads)
    while low < high:
        middle = (low + high) // 2
        if heads[middle, START] < t:
            low = middle + 1
        else:
            high = middle
    if low == 0:
        return 0, 0
    block = low - 1
    first = first_sample(heads, values, block)
    size = first_sample(heads, values, block + 1) - first
    earlier = min((t - heads[block, START]) * heads[block, RATE], size)
    return block, first + math.ceil(earlier)


@checked_kernel
def between(heads: Doubles, values: Floats, start: float, stop: float) -> tuple[Doubles, Floats]:
    """The times and values from `start` to `stop`, and of one more sample on either side."""
    block, first = find(heads, values, start)
    first = max(first - 1, 0)
    last = min(find(heads, values, stop)[1] + 1, len(values))
    times = np.empty(last - first)
    at = first
    while at < last:
        begins = first_sample(heads, values, block)
        ends = first_sample(heads, values, block + 1)
        t = heads[block, START]
        step = 1 / heads[block, RATE]
        for i in range(at, min(ends, last)):
            times[i - first] = t + (i - begins) * step
        at = ends
        block += 1
    return times, values[first:last]


@checked_kernel
def merge(
    heads: Doubles, values: Floats, t: float, hz: float, block: Floats
) -> tuple[int, int, Doubles, Floats, int]:
    """Work out the blocks that result from putting `block` in among the others.

    Returns how many blocks and samples stay as they are, the heads and values that follow them,
    and how many samples changed their value.
    """
    kept_blocks, kept_samples = find(heads, values, t - SAME_INSTANT)
    old_times, old_values = between(heads, values, t - SAME_INSTANT, np.inf)
    before = 1 if kept_samples > 0 else 0  # `between` gave one sample that stays.
    times, merged, changed = _interleave(old_times[before:], old_values[before:], t, hz, block)

    count = heads[-1, COUNT] - len(values) + kept_samples
    new_heads = np.empty((len(times) + 1, COLUMNS))
    if before:  # The block that the new one begins in or after now ends at the new one.
        new_heads[0, START] = heads[kept_blocks, START]
        new_heads[0, RATE] = heads[kept_blocks, RATE]
        new_heads[0, COUNT] = count
    rows = before + _write_heads(new_heads[before:], times, hz, count)
    return kept_blocks, kept_samples, new_heads[:rows], merged, changed


@checked_kernel
def _interleave(
    old_times: Doubles, old_values: Floats, t: float, hz: float, block: Floats
) -> tuple[Doubles, Floats, int]:
    """Both in the order of time, and how many values changed. At one instant the block wins."""
    times = np.empty(len(block) + len(old_times))
    merged = np.empty(len(times), np.float32)
    new = old = size = changed = 0
    while new < len(block) or old < len(old_times):
        new_time = t + new / hz if new < len(block) else np.inf
        old_time = old_times[old] if old < len(old_times) else np.inf
        if old_time < new_time - SAME_INSTANT:
            times[size] = old_time
            merged[size] = old_values[old]
            old += 1
        else:
            times[size] = new_time
            merged[size] = block[new]
            if old_time <= new_time + SAME_INSTANT:
                if abs(old_values[old] - block[new]) > 0:  # This is false if either is missing.
                    changed += 1
                old += 1
            new += 1
        size += 1
    return times[:size], merged[:size], changed


@checked_kernel
def _write_heads(heads: Doubles, times: Doubles, hz: float, count: float) -> int:
    """Write a head for each run of samples that follow one another at `hz`. Returns how many."""
    rows = 0
    run_start = -np.inf
    run_size = 0
    for i in range(len(times)):
        if abs(times[i] - run_start - run_size / hz) > ON_THE_BEAT:
            heads[rows, START] = times[i]
            heads[rows, RATE] = hz
            rows += 1
            run_start = times[i]
            run_size = 0
        run_size += 1
        heads[rows - 1, COUNT] = count + i + 1
    return rows
