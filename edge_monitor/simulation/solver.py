"""Steps a circuit through time.

Oil is so stiff that an explicit method would need steps of microseconds, so this is the implicit
second-order backward difference. It is applied to the stored oil, and so loses none. Each step
finds, by Newton's method, the state in which

    stored - weight * rates = (4 * the last stored - the stored before that) / 3

where the weight is two thirds of the step's seconds.

The loops are spelt out, because array expressions take numba several times as long to compile.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.kernel import kernel
from edge_monitor.simulation.physics import PISTON_STATES, Tables, balance

HZ = 100  # Settings and results come at this rate.
FAILED = -1

TOLERANCE = 1e-6  # A Newton step that is shorter than this, in MPa, m and m/s, is the last.
MPA_PER_PA = 1e-6
MAX_ITERATIONS = 200
TRIES_WITH_OLD_JACOBIAN = 3
# The Jacobian is measured by changing each part of the state by this much.
PRESSURE_NUDGE = 1.0
PISTON_NUDGE = 1e-8

OLDER, NEWER = range(2)  # These are the rows of a circuit's history.


class Bounds(NamedTuple):
    """A run ends early once this part of the state is no longer between the two values."""

    part: int = 0
    low: float = -np.inf
    high: float = np.inf


class Scratch(NamedTuple):
    """The arrays that Newton's method works in. They are allocated once for a whole run."""

    stored: Doubles
    rates: Doubles
    flows: Doubles
    left_side: Doubles  # This is stored - weight * rates.
    step: Doubles
    nudged_stored: Doubles
    matrix: Doubles  # The Jacobian is written into the left half, and inverted into the right.
    weight: float


@kernel
def advance(
    circuit: Tables,
    history: Doubles,
    settings: Doubles,
    states: Doubles,
    flows: Doubles,
    substeps: int,
    bounds: Bounds,
) -> int:
    """Fills a row of `states` and `flows` for each row of `settings` but the last.

    The last row only ends the final interval. `history` holds the last two states, and is updated.
    The result is the number of rows that were filled, or FAILED if a step did not converge.
    """
    size = history.shape[1]
    scratch = Scratch(
        np.empty(size),
        np.empty(size),
        np.empty(flows.shape[1]),
        np.empty(size),
        np.empty(size),
        np.empty(size),
        np.zeros((size, 2 * size)),
        2 / (3 * HZ * substeps),
    )
    setting = np.empty(settings.shape[1])
    state = np.empty(size)
    right_side = np.empty(size)
    older_stored = np.empty(size)
    newer_stored = np.empty(size)
    balance(circuit, history[OLDER], settings[0], older_stored, scratch.rates, scratch.flows)
    balance(circuit, history[NEWER], settings[0], newer_stored, scratch.rates, scratch.flows)

    for row in range(len(states)):
        if not bounds.low < history[NEWER, bounds.part] < bounds.high:
            return row
        for i in range(size):
            states[row, i] = history[NEWER, i]
        for i in range(len(scratch.flows)):
            flows[row, i] = scratch.flows[i]
        for substep in range(1, substeps + 1):
            share = substep / substeps
            for i in range(len(setting)):
                setting[i] = (1 - share) * settings[row, i] + share * settings[row + 1, i]
            for i in range(size):
                right_side[i] = (4 * newer_stored[i] - older_stored[i]) / 3
                # The first guess goes on in a straight line, but falls by half at most.
                last = history[NEWER, i]
                state[i] = max(2 * last - history[OLDER, i], last - abs(last) / 2)
            if not _newton(circuit, state, setting, right_side, scratch):
                return FAILED
            for i in range(size):
                older_stored[i] = newer_stored[i]
                newer_stored[i] = scratch.stored[i]
                history[OLDER, i] = history[NEWER, i]
                history[NEWER, i] = state[i]
    return len(states)


@kernel
def _newton(
    circuit: Tables, state: Doubles, setting: Doubles, right_side: Doubles, scratch: Scratch
) -> bool:
    """Moves `state` to where the two sides are equal. A new Jacobian is dear, so it comes last."""
    stored, rates, flows, left_side, step, _, matrix, weight = scratch
    size = len(state)
    pressures = size - PISTON_STATES
    previous_length = np.inf
    for iteration in range(MAX_ITERATIONS):
        balance(circuit, state, setting, stored, rates, flows)
        for i in range(size):
            left_side[i] = stored[i] - weight * rates[i]
        has_no_jacobian = matrix[0, 0] == 0
        renew = has_no_jacobian or iteration >= TRIES_WITH_OLD_JACOBIAN
        if renew:
            _measure_jacobian(circuit, state, setting, scratch)
            _invert(matrix)

        length = 0.0
        for i in range(size):
            step[i] = 0.0
            for j in range(size):
                step[i] += matrix[i, size + j] * (right_side[j] - left_side[j])
            unit = MPA_PER_PA if i < pressures else 1.0
            length = max(length, abs(step[i]) * unit)
        if length < TOLERANCE:
            return True

        # On an orifice's square root, whole steps would jump to and fro across zero.
        if length < previous_length / 2:
            share = 1.0
        elif renew:
            share = 0.5
        else:
            share = 0.0
        previous_length = length
        for i in range(size):
            lowest = state[i] / 4 if i < pressures else -np.inf  # A pressure must stay positive.
            state[i] = max(state[i] + share * step[i], lowest)
    return False


@kernel
def _measure_jacobian(circuit: Tables, state: Doubles, setting: Doubles, scratch: Scratch) -> None:
    _, rates, flows, left_side, _, nudged_stored, matrix, weight = scratch
    size = len(state)
    for j in range(size):
        original = state[j]
        nudge = PRESSURE_NUDGE if j < size - PISTON_STATES else PISTON_NUDGE
        state[j] += nudge
        balance(circuit, state, setting, nudged_stored, rates, flows)
        state[j] = original
        for i in range(size):
            matrix[i, j] = (nudged_stored[i] - weight * rates[i] - left_side[i]) / nudge


@kernel
def _invert(matrix: Doubles) -> None:
    """Makes the right half the inverse of the left, by Gauss-Jordan elimination.

    The diagonal dominates, so no rows need to be swapped.
    """
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            matrix[i, size + j] = 1.0 if i == j else 0.0
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        for j in range(2 * size):
            matrix[pivot, j] *= scale
        for i in range(size):
            factor = matrix[i, pivot]
            if i != pivot and factor != 0:
                for j in range(2 * size):
                    matrix[i, j] -= factor * matrix[pivot, j]
