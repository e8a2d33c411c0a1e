"""Plain measures of each sensor's part of a window: its holes, its range and its flat stretches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.kernel import kernel, summing_kernel
from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import Normalized, offsets


class Measures(NamedTuple):
    """In normalized values and in points. Each is by input, or by window and input."""

    missing: Doubles
    longest_gap: Doubles
    delicate_missing: Doubles
    low: Doubles
    high: Doubles
    flat: Doubles  # This is the longest run of equal values, other than at the resting value.
    flat_at_rest: Doubles
    level: Doubles  # This is the mean.
    swing: Doubles  # This is the standard deviation.

    def of_window(self, row: int) -> "Measures":
        return Measures(*[measure[row] for measure in self])


MEASURES = len(Measures._fields)


def measure(inputs: Sequence[Input], data: Normalized, rest: Floats, delicate: Flags) -> Measures:
    """`rest` and `delicate` are those of the sensors' limits."""
    return Measures(*_measure(data.values, data.lost, offsets(inputs), rest, delicate))


@kernel
def _measure(
    values: Floats, lost: Flags, bounds: Integers, rest: Floats, delicate: Flags
) -> Doubles:
    """The measures come in the order of the fields of `Measures`."""
    result = np.zeros((MEASURES, len(values), len(rest)))
    for row in range(len(values)):
        for sensor in range(len(rest)):
            own = slice(bounds[sensor], bounds[sensor + 1])
            out = result[:, row, sensor]
            out[0], out[1], out[2] = _gaps(lost[row, own], delicate[own])
            out[3], out[4], out[5], out[6] = _extremes(
                values[row, own], lost[row, own], rest[sensor]
            )
            out[7], out[8] = _level_and_swing(values[row, own])
    return result


@kernel
def _gaps(lost: Flags, delicate: Flags) -> tuple[int, int, int]:
    """How many points are missing: in all, in a row at most, and among the delicate ones."""
    missing = gap = longest = delicate_missing = 0
    for at in range(len(lost)):
        missing += lost[at]
    if missing:
        for at in range(len(lost)):
            gap = gap + 1 if lost[at] else 0
            longest = max(longest, gap)
            delicate_missing += lost[at] and delicate[at]
    return missing, longest, delicate_missing


@kernel
def _extremes(stream: Floats, lost: Flags, rest: float) -> tuple[float, float, int, int]:
    """The lowest and highest value, and the longest flat stretch elsewhere and at rest."""
    low = high = previous = stream[0]
    run = flat = flat_at_rest = 0
    # Products stand in for branches here, which noisy data would make slow.
    for at in range(len(stream)):
        value = stream[at]
        run = 1 + run * ((value == previous) & ~lost[at])
        resting = run * (value == rest)
        flat = max(flat, run - resting)
        flat_at_rest = max(flat_at_rest, resting)
        low = value if value < low else low
        high = value if value > high else high
        previous = value
    return low, high, flat, flat_at_rest


@summing_kernel
def _level_and_swing(stream: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for at in range(len(stream)):
        value = np.float64(stream[at])
        total += value
        squares += value * value
    level = total / len(stream)
    return level, math.sqrt(max(squares / len(stream) - level**2, 0.0))


@kernel
def smallest_step(samples: Floats, enough: float) -> float:
    """The smallest change between neighbours, or the first below `enough`. Infinite if none."""
    smallest = math.inf
    for at in range(1, len(samples)):
        step = abs(np.float64(samples[at]) - samples[at - 1])
        if 0 < step < smallest:
            smallest = step
            if step < enough:
                break
    return smallest
