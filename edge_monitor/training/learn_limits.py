"""Learns what each sensor does by itself: its range, how flat it gets, and how much it moves."""

import numpy as np

from edge_monitor.base.arrays import Flags, Floats
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import CLIP, Normalized, offsets, pool
from edge_monitor.windows.quality import Limits, measure


def learn_limits(inputs: list[Input], data: Normalized) -> Limits:
    streams = np.split(data.values, offsets(inputs)[1:-1], axis=1)
    rest = np.array([_commonest(stream) for stream in streams], np.float32)
    delicate = np.concatenate([_delicate(stream) for stream in streams])
    seen = measure(inputs, data, rest, delicate)

    # Wide, since these limits are for a broken sensor. The profile catches subtler errors.
    low, high = seen.low.min(0), seen.high.max(0)
    size = np.array([abs(each.mean) / each.std for each in inputs])
    margin = np.maximum(high - low, size / 2) + 1e-3
    points = np.array([each.points for each in inputs])
    flat, flat_at_rest = (
        np.where(longest < points, np.minimum(2 * longest + 3 + points // 20, points - 1), points)
        for longest in (seen.flat.max(0), np.maximum(seen.flat_at_rest, seen.flat).max(0))
    )
    # A sensor shows that the machine works if it always moves far more than its noise.
    least = seen.swing.min(0)
    noise = [np.median(np.abs(np.diff(s[:200], axis=1))) if s.shape[1] > 1 else 0 for s in streams]
    moving = (least > 6 * np.array(noise)) & (least > 0.2)
    return Limits(
        np.maximum(low - margin, 1 - CLIP),
        np.minimum(high + margin, CLIP - 1),
        rest,
        flat,
        flat_at_rest,
        np.where(moving, least / 3, 0),
        delicate,
    )


def _commonest(stream: Floats) -> float:
    values, counts = np.unique(stream[:: len(stream) // 500 + 1], return_counts=True)
    return float(values[counts.argmax()])


def _delicate(stream: Floats) -> Flags:
    """The points near a corner of the signal that is much sharper than its noise."""
    if stream.shape[1] < 5:
        return np.zeros(stream.shape[1], bool)
    some = pool(stream[:: len(stream) // 500 + 1], 600)  # finer than that, noise hides corners
    corners = np.abs(np.diff(np.pad(some, ((0, 0), (1, 1)), "edge"), 2, axis=1)).mean(0)
    owners = np.arange(stream.shape[1]) * len(corners) // stream.shape[1]
    sharp: Flags = corners[owners] > max(4 * np.median(corners), 0.05)
    return sharp
