"""Checks each sensor by itself against what training saw."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.base.kernel import kernel, summing_kernel
from edge_monitor.config.bundle import Input
from edge_monitor.protocol.messages import Condition
from edge_monitor.windows.normalizer import CLIP, Normalized, offsets
from edge_monitor.windows.ring import Stream

# Shares of one sensor's window: 6 s and 2 s of a 60 s cycle. One point may always be bridged.
MAX_MISSING = 0.1
LONGEST_GAP = 1 / 30

Reason = Literal[
    "gap", "skewed", "out_of_range", "wrong_scale", "swapped", "inconsistent",
    "missing", "stuck", "wrong_rate",
]  # fmt: skip


class SensorProblem(NamedTuple):
    reason: Reason
    detail: str

    @property
    def mended(self) -> bool:
        """If not, the sensor is left out of the verdict."""
        return self.reason in ("gap", "skewed")

    @property
    def condition(self) -> Condition:
        if self.reason in ("missing", "stuck", "wrong_rate"):
            return "failure"
        return "maintenance_required" if self.mended else "out_of_specification"


NO_DATA = SensorProblem("missing", "no data")
FROZEN = SensorProblem("stuck", "stuck at one value")
OVERLAPPING = "wrong rate, its blocks overlap; give their `hz`, or finer timestamps"
SensorProblems = dict[int, SensorProblem]  # by input


class Limits(NamedTuple):
    """Per input, in normalized values and points."""

    low: Doubles
    high: Doubles
    rest: Floats  # the commonest value, such as zero flow, at which it may stay flat for longer
    flat: Doubles  # the longest run of equal values elsewhere
    flat_at_rest: Doubles
    idle_swing: Doubles  # it varies less than this only at rest; 0 if it says nothing of that
    delicate: Flags  # per point: cycles differ too sharply here for a straight line to stand in


class Measures(NamedTuple):
    """Each is (window, input)."""

    missing: Doubles
    longest_gap: Doubles
    delicate_missing: Doubles
    low: Doubles
    high: Doubles
    swing: Doubles  # standard deviation
    flat: Doubles
    flat_at_rest: Doubles


def measure(inputs: Sequence[Input], data: Normalized, rest: Floats, delicate: Flags) -> Measures:
    return Measures(*_measure(data.values, data.lost, offsets(inputs), rest, delicate))


def check_sensors(
    inputs: Sequence[Input],
    seconds: float,
    limits: Limits,
    data: Normalized,
    windows: Sequence[Sequence[Stream]],
) -> tuple[list[SensorProblems], Flags]:
    """Each window's problems, and whether the machine was at rest."""
    seen = measure(inputs, data, limits.rest, limits.delicate)
    beyond = (seen.low < limits.low) | (seen.high > limits.high)
    stuck = (seen.flat > limits.flat) | (seen.flat_at_rest > limits.flat_at_rest)
    overlapping = np.array([[stream.overlapping for stream in streams] for streams in windows])
    problems: list[SensorProblems] = [{} for _ in windows]
    for at in zip(*np.nonzero(beyond | stuck | overlapping | (seen.missing > 0)), strict=True):
        row, i = at
        each, lacking = inputs[i], seen.missing[at]
        amount = f"{lacking / each.points * seconds:.3g} s of {seconds:g} s missing"
        share = max(lacking / MAX_MISSING, seen.longest_gap[at] / LONGEST_GAP) / each.points
        if overlapping[at]:
            problem = SensorProblem("wrong_rate", OVERLAPPING)
        elif lacking == each.points or (lacking > 1 and share > 1):
            problem = _lack(windows[row][i].samples(), seconds, amount)
        elif beyond[at]:
            samples = windows[row][i].samples()
            extreme = np.nanmax(samples) if seen.high[at] > limits.high[i] else np.nanmin(samples)
            problem = SensorProblem("out_of_range", f"out of range, reads {extreme:.4g}")
        elif stuck[at] and not _only_clipped(seen.low[at], seen.high[at], windows[row][i]):
            partly = seen.low[at] < seen.high[at]
            problem = SensorProblem("stuck", "stuck for part of the window") if partly else FROZEN
        elif seen.delicate_missing[at]:
            problem = SensorProblem(
                "missing", f"{amount}, where the signal changes too fast to bridge"
            )
        elif lacking:
            problem = SensorProblem("gap", f"{amount}, bridged")
        else:
            continue
        problems[row][int(i)] = problem

    points, zeros = np.array([(each.points, -each.mean / each.std) for each in inputs]).T.copy()
    present = seen.missing < points / 2
    return problems, _at_rest(present, seen.low, seen.high, seen.swing, zeros, limits.idle_swing)


@kernel
def _at_rest(
    present: Flags, low: Doubles, high: Doubles, swing: Doubles, zeros: Doubles, idle_swing: Doubles
) -> Flags:
    """The sensors that always move are still, or nearly all sensors read zero."""
    at_rest = np.empty(len(present), np.bool_)
    for row in range(len(present)):
        witnesses = still = frozen = at_zero = 0
        for i, zero in enumerate(zeros):
            nothing = max(high[row, i] - zero, zero - low[row, i]) < (abs(zero) + 1) / 8
            at_zero += present[row, i] and nothing
            if present[row, i] and idle_swing[i] > 0:
                witnesses += 1
                still += swing[row, i] < idle_swing[i]
                # Working values without a flicker come from a frozen gateway, not a quiet machine.
                frozen += low[row, i] == high[row, i] and not nothing
        quiet = still > 0.75 * witnesses and frozen <= witnesses / 2
        at_rest[row] = quiet or at_zero > 0.75 * len(zeros)
    return at_rest


def _only_clipped(low: float, high: float, stream: Stream) -> bool:
    """Far from training, a sensor that still moves is flat once it is normalized."""
    samples = stream.samples()
    return bool(max(high, -low) >= CLIP and np.nanmin(samples) < np.nanmax(samples))


def _lack(samples: Floats, seconds: float, amount: str) -> SensorProblem:
    present = np.isfinite(samples)
    if not present.any():
        return NO_DATA
    if present.mean() < 0.7 and all(part.any() for part in np.array_split(present, 6)):
        return SensorProblem(
            "wrong_rate", f"wrong rate, {present.sum() / seconds:.3g} samples a second"
        )
    return SensorProblem("missing", f"{amount}, too much to bridge")


@kernel
def _measure(
    values: Floats, lost: Flags, bounds: Integers, rest: Floats, delicate: Flags
) -> Doubles:
    result = np.zeros((8, len(values), len(rest)))
    for row in range(len(values)):
        for i in range(len(rest)):
            first, stop, out = bounds[i], bounds[i + 1], result[:, row, i]
            stream, holes = values[row, first:stop], lost[row, first:stop]
            out[0], out[1], out[2] = _gaps(holes, delicate[first:stop])
            out[3], out[4], out[6], out[7] = _extremes(stream, holes, rest[i])
            out[5] = _swing(stream)
    return result


@kernel
def _gaps(lost: Flags, delicate: Flags) -> tuple[int, int, int]:
    missing = gap = longest = delicate_missing = 0
    for at in range(len(lost)):
        missing += lost[at]
    for at in range(len(lost) if missing else 0):
        gap = (gap + 1) * lost[at]
        longest = max(longest, gap)
        delicate_missing += lost[at] and delicate[at]
    return missing, longest, delicate_missing


@kernel
def _extremes(stream: Floats, lost: Flags, rest: float) -> tuple[float, float, int, int]:
    """The lowest and highest value, and the longest flat stretch elsewhere and at rest."""
    low = high = previous = stream[0]
    run = flat = flat_at_rest = 0
    for at in range(len(stream)):
        value = stream[at]
        run = 1 + run * ((value == previous) & ~lost[at])
        resting = run * (value == rest)
        flat, flat_at_rest = max(flat, run - resting), max(flat_at_rest, resting)
        low, high = value if value < low else low, value if value > high else high
        previous = value
    return low, high, flat, flat_at_rest


@summing_kernel
def _swing(stream: Floats) -> float:
    total = squares = 0.0
    for at in range(len(stream)):
        value = np.float64(stream[at])
        total, squares = total + value, squares + value * value
    return math.sqrt(max(squares / len(stream) - (total / len(stream)) ** 2, 0.0))
