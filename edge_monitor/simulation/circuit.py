"""Puts a circuit together from named parts, and runs it. Pressures here are above atmospheric."""

import math
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.simulation.physics import (
    ATMOSPHERE,
    PISTON_STATES,
    PRECHARGE,
    Oil,
    Piston,
    Tables,
)
from edge_monitor.simulation.solver import FAILED, HZ, Bounds, advance

BAR = 1e5
MPA = 1e6
MILLIMETRE = 1e-3
LITRE = 1e-3
LITRES_PER_MINUTE = LITRE / 60

NO_PISTON = Piston()
NO_BOUNDS = Bounds()
SUBSTEPS = 4  # The solver usually takes this many steps from one result to the next.

Setting = float | Doubles  # A setting is constant, or has a value for each of `times`.


class Volume(NamedTuple):
    size: float
    pressure: float  # It has this pressure at the start.
    accumulator: float = 0.0  # This is the size of the accumulator on it, if it has one.
    precharge: float = 0.0


class Branch(NamedTuple):
    """A part through which oil flows. `physics` lists the kinds, and what their numbers mean."""

    kind: int
    source: str
    sink: str
    constant: float = 0.0


class Trace(NamedTuple):
    """What happened in a run, at the solver's rate."""

    pressure: dict[str, Doubles]
    flow: dict[str, Doubles]
    position: Doubles


class Circuit:
    def __init__(
        self,
        volumes: dict[str, Volume],
        reservoirs: dict[str, float],
        branches: dict[str, Branch],
        oil: Oil,
        piston: Piston = NO_PISTON,
        substeps: int = SUBSTEPS,
    ) -> None:
        self.substeps = substeps
        self.volumes = list(volumes)
        self.branches = list(branches)
        nodes = [*volumes, *reservoirs]
        volume_rows = [(each.size, each.accumulator, each.precharge) for each in volumes.values()]
        links = [
            (branch.kind, nodes.index(branch.source), nodes.index(branch.sink))
            for branch in branches.values()
        ]
        self.tables = Tables(
            volumes=np.array(volume_rows),
            reservoirs=np.array(list(reservoirs.values())) + ATMOSPHERE,
            links=np.array(links),
            constants=np.array([branch.constant for branch in branches.values()]),
            oil=oil,
            piston=piston,
        )
        pressures = [volume.pressure + ATMOSPHERE for volume in volumes.values()]
        at_rest = np.concatenate([pressures, np.zeros(PISTON_STATES)])
        self.history = np.array([at_rest, at_rest])  # The solver goes on from its last two states.

    def set_precharge(self, volume: str, precharge: float) -> None:
        self.tables.volumes[self.volumes.index(volume), PRECHARGE] = precharge

    def set_workpiece(self, contact: float, hardness: float) -> None:
        piston = self.tables.piston._replace(contact=contact, hardness=hardness)
        self.tables = self.tables._replace(piston=piston)

    @property
    def position(self) -> float:
        return float(self.history[-1, len(self.volumes)])

    def while_position(self, above: float = -math.inf, below: float = math.inf) -> Bounds:
        return Bounds(len(self.volumes), above, below)

    def while_pressure(self, volume: str, below: float) -> Bounds:
        return Bounds(self.volumes.index(volume), high=below + ATMOSPHERE)

    def run(
        self,
        seconds: float,
        settings: dict[str, Setting],
        load: Setting = 0.0,
        bounds: Bounds = NO_BOUNDS,
    ) -> Trace:
        """Goes on for `seconds`, with a setting for each branch and a load on the piston."""
        samples = round(seconds * HZ)
        columns = [*(settings[name] for name in self.branches), load]
        table = np.empty((samples + 1, len(columns)))
        for number, column in enumerate(columns):
            table[:, number] = column
        states = np.empty((samples, len(self.volumes) + PISTON_STATES))
        flows = np.empty((samples, len(self.branches)))
        filled = advance(self.tables, self.history, table, states, flows, self.substeps, bounds)
        if filled == FAILED:
            raise ArithmeticError("the simulation did not converge")
        *pressures, position, _speed = states[:filled].T
        return Trace(
            pressure=dict(zip(self.volumes, np.array(pressures) - ATMOSPHERE, strict=True)),
            flow=dict(zip(self.branches, flows[:filled].T, strict=True)),
            position=position,
        )


def times(seconds: float) -> Doubles:
    """The instants of a run's settings, with both ends included."""
    return np.arange(round(seconds * HZ) + 1, dtype=np.float64) / HZ


def area(millimetres: Setting) -> Setting:
    """The area of an aperture with this diameter."""
    return math.pi / 4 * (millimetres * MILLIMETRE) ** 2


def rise(t: Doubles, at: Setting, lag: Setting) -> Doubles:
    """A first-order response, from 0 to 1, to a command that is given `at` that time."""
    return 1 - np.exp(-np.maximum(t - at, 0) / lag)
