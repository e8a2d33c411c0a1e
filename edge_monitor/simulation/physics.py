"""The laws of the hydraulic parts, in SI units with absolute pressures.

A circuit's state is the pressure of each volume, then the piston's position and speed. It obeys
d(stored)/dt = rates. Oil is counted as its volume at zero pressure, which stands for its mass.
"""

import math
from typing import NamedTuple

from edge_monitor.base.arrays import Doubles, Integers
from edge_monitor.base.kernel import kernel

# These are the kinds of branch. They are plain numbers, so that a kernel finds them in an array.
ORIFICE = 0  # Its setting is its area.
PIPE = 1  # Its flow is laminar, and its setting is its conductance.
RELIEF = 2  # Its setting is its opening pressure, and its constant is its gain.
PUMP = 3  # Its setting is its full flow, and its constant is its cut-off pressure.
CHECK = 4  # It is an orifice behind a check valve, and so lets no oil back.

SIZE, ACCUMULATOR, PRECHARGE = range(3)  # These are the columns of `Tables.volumes`.
KIND, SOURCE, SINK = range(3)  # These are the columns of `Tables.links`.
PISTON_STATES = 2  # The state ends with the piston's position and speed.
NO_VOLUME = -1

ATMOSPHERE = 101_325.0
DISCHARGE = 0.7  # This is the coefficient of a sharp-edged orifice.
POLYTROPIC = 1.4  # Gas is compressed too quickly to shed its heat.
MIN_BUBBLE_PRESSURE = 1e3  # Entrained gas expands no further below this pressure.
COMPENSATOR_GAIN = 20  # A pump takes its flow back over the last twentieth of its pressure.

# The solver needs smooth laws, so each corner is rounded over these widths.
ACCUMULATOR_CORNER = 1e5  # Pa
RELIEF_CORNER = 2e4  # Pa
STROKE_CORNER = 0.02  # This is a share of the pump's stroke.
FRICTION_CORNER = 0.005  # m/s
CONTACT_CORNER = 1e-4  # m


class Oil(NamedTuple):
    density: float
    bulk_modulus: float
    gas: float  # This share of the volume is gas, at atmospheric pressure.
    transition: float  # Below this pressure drop, an orifice's flow turns laminar.


class Piston(NamedTuple):
    """A piston between two volumes, which works against a spring, friction and a workpiece."""

    a: int = NO_VOLUME  # This volume grows with the position.
    b: int = NO_VOLUME  # This one shrinks.
    area: float = 0.0
    mass: float = 1.0
    stiffness: float = 1.0
    damping: float = 1.0
    friction: float = 0.0
    rod: float = 0.0  # The area on side b is smaller by this much.
    contact: float = 0.0  # The workpiece begins at this position.
    hardness: float = 0.0  # This is the workpiece's stiffness.


class Tables(NamedTuple):
    """A circuit as arrays. Its nodes are numbered through the volumes and then the reservoirs."""

    volumes: Doubles  # Each volume has a row.
    reservoirs: Doubles  # Each reservoir has a constant pressure.
    links: Integers  # Each branch has a row.
    constants: Doubles  # Each branch has one, whose meaning depends on its kind.
    oil: Oil
    piston: Piston


@kernel
def balance(
    circuit: Tables,
    state: Doubles,
    settings: Doubles,
    stored: Doubles,
    rates: Doubles,
    flows: Doubles,
) -> None:
    """Fills `stored`, `rates` and `flows`. The branches' settings are followed by the load."""
    volumes, reservoirs, links, constants, oil, piston = circuit
    count = len(volumes)
    position = state[count]
    speed = state[count + 1]

    for node in range(count):
        size = volumes[node, SIZE]
        if node == piston.a:
            size += piston.area * position
        elif node == piston.b:
            size -= (piston.area - piston.rod) * position
        precharge = volumes[node, PRECHARGE]
        if precharge > 0:
            size += volumes[node, ACCUMULATOR] * _filled_share(precharge, state[node])
        stored[node] = size / _relative_volume(oil, state[node])
        rates[node] = 0.0

    for branch in range(len(links)):
        kind = links[branch, KIND]
        source = links[branch, SOURCE]
        sink = links[branch, SINK]
        upstream = state[source] if source < count else reservoirs[source - count]
        downstream = state[sink] if sink < count else reservoirs[sink - count]
        flow = _flow(kind, settings[branch], constants[branch], upstream, downstream, oil)
        flows[branch] = flow
        if source < count:
            rates[source] -= flow
        if sink < count:
            rates[sink] += flow

    load = settings[len(links)]
    force = -piston.stiffness * position - piston.damping * speed - load
    force -= piston.friction * math.tanh(speed / FRICTION_CORNER)
    if piston.area > 0:
        force += piston.area * (state[piston.a] - state[piston.b])
        force += piston.rod * (state[piston.b] - ATMOSPHERE)
        force -= piston.hardness * _ramp(position - piston.contact, CONTACT_CORNER)
    stored[count] = position
    rates[count] = speed
    stored[count + 1] = speed
    rates[count + 1] = force / piston.mass


@kernel
def _filled_share(precharge: float, pressure: float) -> float:
    """The share of an accumulator that holds oil. It is empty below its pre-charge."""
    gas_pressure = precharge + _ramp(pressure - precharge, ACCUMULATOR_CORNER)
    share: float = 1 - (precharge / gas_pressure) ** (1 / POLYTROPIC)
    return share


@kernel
def _relative_volume(oil: Oil, pressure: float) -> float:
    """The room that oil and its bubbles take, over that of the oil alone at zero pressure."""
    bubbles = oil.gas * ATMOSPHERE / max(pressure, MIN_BUBBLE_PRESSURE)
    return math.exp(-pressure / oil.bulk_modulus) + bubbles


@kernel
def _flow(
    kind: int, setting: float, constant: float, upstream: float, downstream: float, oil: Oil
) -> float:
    drop = upstream - downstream
    if kind == CHECK:
        drop = _ramp(drop, RELIEF_CORNER)
    if kind in (ORIFICE, CHECK):
        # This is the square root of a large drop, and is linear in a small one.
        root = drop / math.sqrt(math.sqrt(drop**2 + oil.transition**2))
        return DISCHARGE * setting * math.sqrt(2 / oil.density) * root
    if kind == PIPE:
        return setting * drop
    if kind == RELIEF:
        return constant * _ramp(drop - setting, RELIEF_CORNER)
    stroke = _ramp(COMPENSATOR_GAIN * (1 - downstream / constant), STROKE_CORNER)
    beyond_full_stroke = _ramp(stroke - 1, STROKE_CORNER)
    return setting * (stroke - beyond_full_stroke)


@kernel
def _ramp(x: float, width: float) -> float:
    """max(x, 0), with its corner rounded over `width`."""
    if x <= -width:
        return 0.0
    if x >= width:
        return x
    return (x + width) ** 2 / (4 * width)
