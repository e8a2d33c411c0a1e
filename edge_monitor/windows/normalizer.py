"""Turns a window's streams into a network's input, the same way in training and in service."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.arrays import Floats, Integers
from edge_monitor.bundle import Input
from edge_monitor.kernel import kernel

# In standard deviations. Keeps an absurd reading from overflowing inside the network.
CLIP = 100.0


class Normalized(NamedTuple):
    values: Floats  # (window, every input's points end to end)
    missing: Integers  # (window, input): points that had to be bridged
    longest_gap: Integers  # (window, input): the most of them in a row


def normalize(inputs: Sequence[Input], windows: Sequence[Sequence[Floats]]) -> Normalized:
    """Each window holds one evenly spaced stream per input, with NaN for a missing sample."""
    values = np.empty((len(windows), sum(each.points for each in inputs)), np.float32)
    gaps = np.empty((len(windows), len(inputs), 2), np.int64)
    for row, streams, found in zip(values, windows, gaps, strict=True):
        at = 0
        for i, (each, stream) in enumerate(zip(inputs, streams, strict=True)):
            found[i] = normalize_stream(stream, each.mean, each.std, row[at : at + each.points])
            at += each.points
    return Normalized(values, gaps[..., 0], gaps[..., 1])


@kernel
def normalize_stream(stream: Floats, mean: float, std: float, out: Floats) -> tuple[int, int]:
    """Average down to `len(out)` points, scale, and bridge gaps with straight lines.

    Returns how many points were missing, and the most in a row.
    """
    average_down(stream, out)
    missing = longest = 0
    known = -1
    for i in range(len(out) + 1):
        if i < len(out):
            if np.isnan(out[i]):
                continue
            out[i] = min(max((out[i] - mean) / std, -CLIP), CLIP)
        gap = i - known - 1
        if gap == len(out):
            out[:] = 0
        elif gap:
            # A gap at either end has one neighbour, whose value is held.
            left = out[known] if known >= 0 else out[i]
            right = out[i] if i < len(out) else left
            for k in range(1, gap + 1):
                out[known + k] = left + (right - left) * k / (gap + 1)
        missing += gap
        longest = max(longest, gap)
        known = i
    return missing, longest


@kernel
def average_down(stream: Floats, out: Floats) -> None:
    """Each point is the mean of the samples whose centres fall in it.

    A hole longer than a quarter of the point would bias that mean, so it makes the point NaN.
    """
    first = 0
    for point in range(len(out)):
        stop = (2 * (point + 1) * len(stream) + len(out) - 1) // (2 * len(out))
        total = 0.0
        present = hole = widest = 0
        for sample in stream[first:stop]:
            if np.isfinite(sample):
                total += sample
                present += 1
                hole = 0
            else:
                hole += 1
                widest = max(widest, hole)
        out[point] = total / present if present and 4 * widest <= stop - first else np.nan
        first = stop
