"""Learns the pattern that a machine goes through again and again, and follows it in an outline.

The pattern is a ring of places, each with the features that the outline has there. Following it
is dynamic time warping: the outline may stay at a place or hurry through some, but never go back.
Any piece of the outline that ends as it began could be the pattern. Some dozens are tried, and
the one is taken that explains the most, and comes round about as often as the description says.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.kernel import summing_kernel
from edge_monitor.training.starts.outline import Outline

# The patterns are tried on so many parts of the outline, each of so many cycles.
SAMPLE_PARTS = 8
PART_CYCLES = 7
TRIED_POINTS = 16
RETURNS_TRIED = 4  # From each point, this many pieces are tried.
SURROUNDINGS = 0.05  # The ends of a piece are compared over this share of a cycle either way.
# These are lengths, as multiples of the description's.
SHORTEST_PIECE = 0.3
LONGEST_PIECE = 2.5
SHORTEST_CYCLE = 0.65
# Two cycles make as good a pattern as one, so the shorter is preferred, unless it is too short.
LENGTH_COST = 0.5
TOO_SHORT_COST = 5
LEAST_MISFIT = 0.03  # Below this share of the variance, a better fit says little.
WARP_COST = 0.01  # Each stay or skip costs as much as this squared difference.
BLOCK = 20_000  # The outline is followed in blocks of this many points, to bound the memory.
LOOK_AHEAD = 1000
ANYWHERE = -1
STAYED, MOVED_ON, SKIPPED, AFTER_PAUSE = range(4)


class Fit(NamedTuple):
    pattern: Floats  # Its axes are the place and the feature.
    explained: Doubles  # For each signal, the share of its variance that the pattern explains.


def learn_pattern(outline: Outline, cycle: int) -> Fit | None:
    """`cycle` is the usual length in points. Returns None if nothing comes round twice."""
    sample = _sample(outline, cycle)
    variance = float(sample.features.var(axis=0).sum())
    best = None
    least = np.inf
    for piece in _pieces(sample, cycle):
        pattern = _averaged(piece, sample)
        progress, cost = follow(pattern, sample)
        length = _usual_length(progress, len(pattern), sample) / cycle
        if not length:
            continue
        score = np.log(cost / len(progress) / variance + LEAST_MISFIT)
        score += LENGTH_COST * np.log(length)
        score += TOO_SHORT_COST * max(0, np.log(SHORTEST_CYCLE / length))
        if score < least:
            best = pattern
            least = score
    if best is None:
        return None
    best = _averaged(_averaged(best, sample), sample)
    residuals = sample.features - best[follow(best, sample)[0] % len(best)]
    misfit = (residuals**2).mean(axis=0, dtype=float).reshape(2, -1).sum(axis=0)
    variances = sample.features.var(axis=0, dtype=float).reshape(2, -1).sum(axis=0)
    return Fit(best, 1 - misfit / np.where(variances > 0, variances, np.nan))


def _sample(outline: Outline, cycle: int) -> Outline:
    count = len(outline.points)
    part = PART_CYCLES * cycle
    if count <= SAMPLE_PARTS * part:
        return outline
    firsts = np.linspace(0, count - part, SAMPLE_PARTS).astype(int)
    chosen = (firsts[:, None] + np.arange(part)).ravel()
    after_pause = outline.after_pause[chosen]
    after_pause[::part] = True
    return Outline(outline.features[chosen], outline.weights, outline.points[chosen], after_pause)


def _pieces(sample: Outline, cycle: int) -> Iterator[Floats]:
    """Each runs from a movement to one of the later points that look most like it."""
    features = sample.features
    reach = max(1, round(SURROUNDINGS * cycle))
    shortest = max(2 * reach, round(SHORTEST_PIECE * cycle))
    if len(features) < 2 * (shortest + reach) + 1:
        return
    windows = np.lib.stride_tricks.sliding_window_view(features, 2 * reach + 1, axis=0)
    motion = windows[:-shortest].var(axis=2).sum(axis=1)
    for part in np.array_split(np.arange(len(motion)), min(TRIED_POINTS, len(motion))):
        first = part[motion[part].argmax()]
        later = windows[first : first + round(LONGEST_PIECE * cycle)]
        distance = ((later - windows[first]) ** 2).sum(axis=(1, 2))
        distance[:shortest] = np.inf
        for _ in range(RETURNS_TRIED):
            length = int(distance.argmin())
            if np.isfinite(distance[length]):
                yield features[first + reach : first + reach + length]
            distance[max(0, length - 2 * reach) : length + 2 * reach + 1] = np.inf


def _averaged(pattern: Floats, sample: Outline) -> Floats:
    places = follow(pattern, sample)[0] % len(pattern)
    # The old pattern counts as one more point, for the places that are always skipped.
    sums = pattern.copy()
    np.add.at(sums, places, sample.features)
    counts = np.bincount(places, minlength=len(pattern)) + 1
    return (sums / counts[:, None]).astype(np.float32)


def _usual_length(progress: Integers, places: int, sample: Outline) -> float:
    """In points with the standstills at full length, or zero if no round is completed."""
    steps = np.where(sample.after_pause, 1, np.diff(sample.points, prepend=0))
    rounds = np.maximum.accumulate(progress) // places
    lengths = np.diff(np.cumsum(steps)[np.flatnonzero(np.diff(rounds))])
    return float(np.median(lengths)) if len(lengths) else 0.0


def follow(pattern: Floats, outline: Outline) -> tuple[Integers, float]:
    """For each point its place, counted on from round to round; and the cost of the match."""
    parts = []
    total = 0.0
    place = ANYWHERE
    for first in range(0, len(outline.points), BLOCK):
        block = slice(first, first + BLOCK + LOOK_AHEAD)
        places, cost = _warp(pattern, outline.features[block], outline.after_pause[block], place)
        parts.append(places[:BLOCK])
        total += cost
        place = int(parts[-1][-1])
    places = np.concatenate(parts)
    steps = np.diff(places, prepend=0) % len(pattern)
    # After a pause, the machine may seem to be a little behind where it was.
    steps[outline.after_pause & (steps > 0.9 * len(pattern))] -= len(pattern)
    return np.cumsum(steps), total


@summing_kernel
def _warp(
    pattern: Floats, features: Floats, after_pause: Flags, place_before: int
) -> tuple[Integers, float]:
    count = len(pattern)
    by_feature = np.ascontiguousarray(pattern.T)
    moves = np.empty((len(features), count), np.uint8)
    best_before = np.zeros(len(features), np.int64)
    misfit = np.empty(count, np.float32)
    before = np.zeros(count)
    costs = np.zeros(count)
    if place_before != ANYWHERE:
        costs[:] = len(features)
        costs[place_before] = 0
    for point in range(len(features)):
        before, costs = costs, before
        misfit[:] = 0
        for feature in range(features.shape[1]):
            value = features[point, feature]
            for place in range(count):
                misfit[place] += (by_feature[feature, place] - value) ** 2
        if after_pause[point]:
            best_before[point] = before.argmin()
            for place in range(count):
                costs[place] = before[best_before[point]] + misfit[place]
                moves[point, place] = AFTER_PAUSE
            continue
        for place in range(count):
            stayed = before[place] + WARP_COST
            moved_on = before[place - 1]
            costs[place] = min(stayed, moved_on) + misfit[place]
            moves[point, place] = STAYED if stayed < moved_on else MOVED_ON
        # A run of skipped places may go on past the end of the ring.
        for turn in range(2):
            for place in range(count):
                skipped = costs[place - 1] + WARP_COST + misfit[place]
                if skipped < costs[place]:
                    costs[place] = skipped
                    moves[point, place] = SKIPPED
                elif turn:
                    break

    places = np.empty(len(features), np.int64)
    place = int(costs.argmin())
    total = costs[place]
    for point in range(len(features) - 1, -1, -1):
        places[point] = place
        while moves[point, place] == SKIPPED:
            place = (place - 1) % count
        if moves[point, place] == MOVED_ON:
            place = (place - 1) % count
        elif moves[point, place] == AFTER_PAUSE:
            place = best_before[point]
    return places, total
