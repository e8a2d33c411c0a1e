"""The laws of the hydraulic parts, in SI units with absolute pressures.

A circuit's state is the pressure of each volume, then the piston's position and speed. It obeys
d(stored)/dt = rates. Oil is counted as its volume at zero pressure, which is its mass.
"""

import math
from typing import NamedTuple

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.base.kernel import kernel

ORIFICE, PIPE, RELIEF, PUMP = range(4)
ATMOSPHERE = 101_325.0
DISCHARGE = 0.7  # coefficient of a sharp-edged orifice
POLYTROPIC = 1.4  # gas is compressed too quickly to shed its heat


class Oil(NamedTuple):
    density: float
    bulk_modulus: float
    gas: float  # share of the volume, at atmospheric pressure
    transition: float  # pressure drop below which an orifice's flow turns laminar


class Piston(NamedTuple):
    """Double-rodded, between two volumes, against a spring and friction."""

    a: int = -1  # the volume that grows with its position
    b: int = -1
    area: float = 0.0
    mass: float = 1.0
    stiffness: float = 1.0
    damping: float = 1.0
    friction: float = 0.0


class Tables(NamedTuple):
    """A circuit as arrays. Node numbers past the volumes are reservoirs, at constant pressure."""

    volumes: Doubles  # (volume): size, accumulator size, pre-charge
    reservoirs: Doubles
    links: Integers  # (branch): kind, from node, to node
    constants: Doubles  # (branch): a relief valve's gain, or a pump's cut-off pressure
    oil: Oil
    piston: Piston


@kernel
def _ramp(x: float, width: float) -> float:
    """max(x, 0) with its corner rounded over `width`, for the solver's sake."""
    return 0.0 if x <= -width else x if x >= width else (x + width) ** 2 / (4 * width)


@kernel
def balance(
    circuit: Tables,
    state: Doubles,
    settings: Doubles,
    stored: Doubles,
    rates: Doubles,
    flows: Doubles,
) -> None:
    """Fill `stored`, `rates` and `flows`. `settings` has one per branch, then the piston's load."""
    volumes, reservoirs, links, constants, oil, piston = circuit
    count = len(volumes)
    position, speed = state[count], state[count + 1]

    for node in range(count):
        size = volumes[node, 0]
        if node == piston.a:
            size += piston.area * position
        elif node == piston.b:
            size -= piston.area * position
        precharge = volumes[node, 2]
        if precharge > 0:
            gas = precharge + _ramp(state[node] - precharge, 1e5)
            size += volumes[node, 1] * (1 - (precharge / gas) ** (1 / POLYTROPIC))
        bubbles = oil.gas * ATMOSPHERE / max(state[node], 1e3)
        stored[node] = size / (math.exp(-state[node] / oil.bulk_modulus) + bubbles)
        rates[node] = 0.0

    for branch in range(len(links)):
        kind, source, sink = links[branch, 0], links[branch, 1], links[branch, 2]
        upstream = state[source] if source < count else reservoirs[source - count]
        downstream = state[sink] if sink < count else reservoirs[sink - count]
        drop, setting = upstream - downstream, settings[branch]
        if kind == ORIFICE:  # set by its area
            root = drop / math.sqrt(math.sqrt(drop**2 + oil.transition**2))
            flow = DISCHARGE * setting * math.sqrt(2 / oil.density) * root
        elif kind == PIPE:  # laminar, set by its conductance
            flow = setting * drop
        elif kind == RELIEF:  # set by its opening pressure
            flow = constants[branch] * _ramp(drop - setting, 2e4)
        else:  # set by its full flow, which the compensator takes back over the last 5%
            stroke = _ramp(20 * (1 - downstream / constants[branch]), 0.02)
            flow = setting * (stroke - _ramp(stroke - 1, 0.02))
        flows[branch] = flow
        if source < count:
            rates[source] -= flow
        if sink < count:
            rates[sink] += flow

    force = -piston.stiffness * position - piston.damping * speed - settings[len(links)]
    force -= piston.friction * math.tanh(speed / 0.005)
    if piston.area > 0:
        force += piston.area * (state[piston.a] - state[piston.b])
    stored[count], rates[count] = position, speed
    stored[count + 1], rates[count + 1] = speed, force / piston.mass
