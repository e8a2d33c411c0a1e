"""Turns a window's streams into a network's input, the same way in training and in service."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Flags, Floats, Integers
from edge_monitor.base.kernel import kernel
from edge_monitor.config.bundle import Input

# Values are cut off at this many standard deviations, so that none overflows inside the network.
CLIP = 100.0


class Normalized(NamedTuple):
    values: Floats  # Each window is a row, with every input's points end to end.
    lost: Flags  # These points of `values` had to be bridged.


def offsets(inputs: Sequence[Input]) -> Integers:
    """Where each input begins in a row of values, and where the last ends."""
    return np.cumsum([0, *(each.points for each in inputs)])


def normalize(inputs: Sequence[Input], windows: Sequence[Sequence[Floats]]) -> Normalized:
    """Each window holds one evenly spaced stream per input, with NaN for a missing sample."""
    values = np.empty((len(windows), sum(each.points for each in inputs)), np.float32)
    lost = np.zeros(values.shape, np.bool_)
    for row, bridged, streams in zip(values, lost, windows, strict=True):
        at = 0
        for each, stream in zip(inputs, streams, strict=True):
            stop = at + each.points
            normalize_stream(stream, each.mean, each.std, row[at:stop], bridged[at:stop])
            at = stop
    return Normalized(values, lost)


def pool(values: Floats, points: int) -> Floats:
    """One input's normalized windows, averaged down further if they have more than `points`."""
    if values.shape[1] <= points:
        return values
    pooled = np.empty((len(values), points), np.float32)
    for stream, out in zip(np.ascontiguousarray(values, np.float32), pooled, strict=True):
        pool_stream(stream, out)
    return pooled


@kernel
def pool_stream(stream: Floats, out: Floats) -> None:
    first = 0
    for point in range(len(out)):
        stop = (point + 1) * len(stream) // len(out)
        total = np.float32(0)
        for at in range(first, stop):
            total += stream[at]
        out[point] = total / (stop - first)
        first = stop


@kernel
def normalize_stream(stream: Floats, mean: float, std: float, out: Floats, lost: Flags) -> None:
    """Average down to `len(out)` points, scale, and bridge gaps with straight lines."""
    average_down(stream, out)
    scale = 1 / std
    holes = 0
    # This loop has no branch, so that the processor can take several points at a time.
    for i in range(len(out)):
        missing = np.isnan(out[i])
        lost[i] = missing
        out[i] = 0.0 if missing else min(max((out[i] - mean) * scale, -CLIP), CLIP)
        holes += missing
    if 0 < holes < len(out):
        _bridge(out, lost)


@kernel
def _bridge(out: Floats, lost: Flags) -> None:
    known = -1  # This is the latest point that has a value.
    for i in range(len(out) + 1):
        if i == len(out) or not lost[i]:
            # A gap at either end has one neighbour, whose value is held.
            left = out[known] if known >= 0 else out[i]
            right = out[i] if i < len(out) else left
            for k in range(1, i - known):
                out[known + k] = left + (right - left) * k / (i - known)
            known = i


@kernel
def average_down(stream: Floats, out: Floats) -> None:
    """Each point is the mean of the samples whose centres fall in it.

    A hole longer than a quarter of the point would bias that mean, so it makes the point NaN.
    """
    if len(stream) == len(out):  # This is the usual case, and five times as quick.
        for point in range(len(out)):
            out[point] = stream[point] if np.isfinite(stream[point]) else np.nan
        return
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
