"""Learns what each sensor does by itself: its range, how flat it gets, and how much it moves."""

from collections.abc import Sequence

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Flags, Floats
from edge_monitor.config.bundle import Input
from edge_monitor.inference.features import MAX_POINTS
from edge_monitor.windows.measures import measure
from edge_monitor.windows.normalizer import CLIP, Normalized, offsets, pool
from edge_monitor.windows.quality import Limits

ENOUGH_WINDOWS = 500  # Looking at more would change nothing.
NOISE_WINDOWS = 200  # The noise is measured on this many.
LEAST_MARGIN = 1e-3
# A sensor shows that the machine works if it always swings by both of these.
SWING_OVER_NOISE = 6
LEAST_SWING = 0.2  # This is in standard deviations.
IDLE_SWING = 1 / 3  # Below this share of its least swing in training, a sensor is still.
# A corner is sharp if it is both of these.
CORNER_OVER_MEDIAN = 4
LEAST_CORNER = 0.05
LEAST_POINTS_FOR_CORNERS = 5
NOISY_SHARE = 0.2  # A noisy sensor turns round at this share of its samples.
HALT_POINTS = 5  # A flat run of so many points is a halt, and no chance.


def learn_limits(inputs: list[Input], data: Normalized) -> Limits:
    streams = np.split(data.values, offsets(inputs)[1:-1], axis=1)
    rest = np.array([_commonest(stream) for stream in streams], np.float32)
    delicate = np.concatenate([delicate_points(stream) for stream in streams])
    seen = measure(inputs, data, rest, delicate)

    # The range is wide, since it is for a broken sensor. The profile catches subtler errors.
    low = seen.low.min(0)
    high = seen.high.max(0)
    size = np.array([abs(each.mean) / each.std for each in inputs])
    margin = np.maximum(high - low, size / 2) + LEAST_MARGIN

    least_swing = seen.swing.min(0)
    noise = np.array([_noise(stream) for stream in streams])
    always_moves = (least_swing > SWING_OVER_NOISE * noise) & (least_swing > LEAST_SWING)
    points = np.array([each.points for each in inputs])
    # A sensor that only creeps, and has come to a halt before, may halt anywhere and for long.
    longest = np.maximum(seen.flat_at_rest, seen.flat).max(0)
    creeps = np.array([not is_lively(stream[thinned(len(stream))]) for stream in streams])
    halts = creeps & (longest >= HALT_POINTS)
    return Limits(
        low=np.maximum(low - margin, 1 - CLIP),
        high=np.minimum(high + margin, CLIP - 1),
        rest=rest,
        flat=np.where(halts, points, flat_limit(seen.flat.max(0), points)),
        flat_at_rest=np.where(halts, points, flat_limit(longest, points)),
        idle_swing=np.where(always_moves, IDLE_SWING * least_swing, 0),
        delicate=delicate,
    )


def learn_resolution(windows: Sequence[Sequence[Floats]]) -> Arrays:
    """Each sensor's smallest and usual change from one sample to the next, in its own unit."""
    steps = []
    flickers = []
    for streams in zip(*windows[thinned(len(windows))], strict=True):
        changes = [np.abs(np.diff(stream.astype(float))) for stream in streams]
        moves = [each[each > 0] for each in changes if (each > 0).any()]
        steps.append(np.median([each.min() for each in moves]) if moves else 0.0)
        flickers.append(np.median([np.median(each) for each in moves]) if moves else np.inf)
    return {"steps": np.array(steps), "flickers": np.array(flickers)}


def thinned(windows: int) -> slice:
    """Picks enough of so many windows, evenly."""
    return slice(None, None, windows // ENOUGH_WINDOWS + 1)


def flat_limit(longest: Doubles, points: Doubles) -> Doubles:
    """A little over twice the longest flat run. A whole window only if training had that."""
    limit = np.minimum(2 * longest + 3 + points // 20, points - 1)
    return np.where(longest < points, limit, points)


def is_lively(windows: Floats) -> bool:
    """Whether a sensor that moves works or flickers, unlike a historian's straight lines."""
    moving = windows[np.nanmax(windows, axis=1) > np.nanmin(windows, axis=1)].astype(float)
    if not len(moving):
        return True  # Nothing shows how it moves.
    if np.median(np.nanstd(moving, axis=1)) > LEAST_SWING * np.nanstd(moving):
        return True
    changes = np.diff(moving, axis=1)
    turns = np.count_nonzero(changes[:, 1:] * changes[:, :-1] < 0)
    return bool(turns > NOISY_SHARE * changes.size)


def _noise(stream: Floats) -> float:
    if stream.shape[1] < 2:
        return 0.0
    return float(np.median(np.abs(np.diff(stream[:NOISE_WINDOWS], axis=1))))


def _commonest(stream: Floats) -> float:
    values, counts = np.unique(stream[thinned(len(stream))], return_counts=True)
    return float(values[counts.argmax()])


def delicate_points(stream: Floats) -> Flags:
    """The points near a corner of the signal that is much sharper than its noise."""
    if stream.shape[1] < LEAST_POINTS_FOR_CORNERS:
        return np.zeros(stream.shape[1], bool)
    some = pool(stream[thinned(len(stream))], MAX_POINTS)  # Finer than that, noise hides corners.
    corners = np.abs(np.diff(np.pad(some, ((0, 0), (1, 1)), "edge"), 2, axis=1)).mean(0)
    owners = np.arange(stream.shape[1]) * len(corners) // stream.shape[1]
    sharp: Flags = corners[owners] > max(CORNER_OVER_MEDIAN * np.median(corners), LEAST_CORNER)
    return sharp
