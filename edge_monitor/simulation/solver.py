"""Steps a circuit through time.

Oil is so stiff that an explicit method would need steps of microseconds, so this is the implicit
second-order backward difference. It is applied to the stored oil, and so loses none.
"""

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.base.kernel import kernel
from edge_monitor.simulation.physics import Tables, balance

HZ = 100  # of settings and results
SUBSTEPS = 4
TOLERANCE = 1e-6  # of a Newton step, in MPa, m and m/s
WEIGHT = 2 / (3 * HZ * SUBSTEPS)  # of the newest rates in the backward difference


@kernel
def advance(
    circuit: Tables, history: Doubles, settings: Doubles, states: Doubles, flows: Doubles
) -> bool:
    """Fill a row of `states` and `flows` for each row of `settings` but the last, which only ends
    the final interval. `history` holds the last two states, and is updated.

    Returns False if a step did not converge. The loops are spelt out because array expressions
    take numba several times as long to compile.
    """
    size = history.shape[1]
    setting, flow = np.empty(settings.shape[1]), np.empty(flows.shape[1])
    work, inverse = np.empty((9, size)), np.zeros((size, 2 * size))
    now, known, before, latest, stored = work[0], work[1], work[2], work[3], work[4]
    balance(circuit, history[0], settings[0], before, stored, flow)
    balance(circuit, history[1], settings[0], latest, stored, flow)
    for row in range(len(states)):
        for i in range(size):
            states[row, i] = history[1, i]
        for i in range(len(flow)):
            flows[row, i] = flow[i]
        for substep in range(1, SUBSTEPS + 1):
            share = substep / SUBSTEPS
            for i in range(len(setting)):
                setting[i] = (1 - share) * settings[row, i] + share * settings[row + 1, i]
            for i in range(size):
                known[i] = (4 * latest[i] - before[i]) / 3
                last = history[1, i]
                now[i] = max(2 * last - history[0, i], last - abs(last) / 2)
            if not _newton(circuit, now, setting, known, stored, flow, inverse, work[5:]):
                return False
            for i in range(size):
                before[i], latest[i] = latest[i], stored[i]
                history[0, i], history[1, i] = history[1, i], now[i]
    return True


@kernel
def _newton(
    circuit: Tables,
    state: Doubles,
    setting: Doubles,
    known: Doubles,
    stored: Doubles,
    flow: Doubles,
    inverse: Doubles,
    work: Doubles,
) -> bool:
    """Move `state` to where stored - WEIGHT * rates = known.

    The last step's inverse Jacobian gets three tries before a new one is paid for.
    """
    size, rates, value, step, nudged = len(state), work[0], work[1], work[2], work[3]
    previous = np.inf
    for attempt in range(200):
        balance(circuit, state, setting, stored, rates, flow)
        for i in range(size):
            value[i] = stored[i] - WEIGHT * rates[i]
        fresh = attempt >= 3 or inverse[0, 0] == 0
        if fresh:
            for j in range(size):
                kept, nudge = state[j], 1.0 if j < size - 2 else 1e-8
                state[j] += nudge
                balance(circuit, state, setting, nudged, rates, flow)
                state[j] = kept
                for i in range(size):
                    inverse[i, j] = (nudged[i] - WEIGHT * rates[i] - value[i]) / nudge
            _invert(inverse)
        length = 0.0
        for i in range(size):
            step[i] = 0.0
            for j in range(size):
                step[i] += inverse[i, size + j] * (known[j] - value[j])
            length = max(length, abs(step[i]) * (1e-6 if i < size - 2 else 1.0))
        if length < TOLERANCE:
            return True
        # On an orifice's square root, whole steps jump to and fro across zero.
        share = 1.0 if length < previous / 2 else 0.5 if fresh else 0.0
        previous = length
        for i in range(size):
            state[i] = max(state[i] + share * step[i], state[i] / 4 if i < size - 2 else -np.inf)
    return False


@kernel
def _invert(matrix: Doubles) -> None:
    """Gauss-Jordan: the right half becomes the inverse of the left. Its diagonal dominates."""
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
