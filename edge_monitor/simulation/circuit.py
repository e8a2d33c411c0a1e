"""A circuit put together from named parts, and run."""

import math
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.simulation.physics import ATMOSPHERE, Oil, Piston, Tables
from edge_monitor.simulation.solver import HZ, advance

BAR, MPA, LITRE, LITRES_PER_MINUTE = 1e5, 1e6, 1e-3, 1e-3 / 60


class Volume(NamedTuple):
    size: float
    pressure: float  # above atmospheric, at the start
    accumulator: float = 0.0  # its size
    precharge: float = 0.0


class Branch(NamedTuple):
    kind: int
    source: str
    sink: str
    constant: float = 0.0


class Trace(NamedTuple):
    """What happened, at the solver's rate."""

    pressure: dict[str, Doubles]  # above atmospheric
    flow: dict[str, Doubles]
    position: Doubles


Setting = float | Doubles


class Circuit:
    def __init__(
        self,
        volumes: dict[str, Volume],
        reservoirs: dict[str, float],
        branches: dict[str, Branch],
        oil: Oil,
        piston: Piston = Piston(),  # noqa: B008 (a tuple)
    ) -> None:
        self.volumes, self.branches = list(volumes), list(branches)
        nodes = [*volumes, *reservoirs]
        self.tables = Tables(
            np.array([(v.size, v.accumulator, v.precharge) for v in volumes.values()]),
            np.array(list(reservoirs.values())) + ATMOSPHERE,
            np.array([(k, nodes.index(a), nodes.index(b)) for k, a, b, _ in branches.values()]),
            np.array([branch.constant for branch in branches.values()]),
            oil,
            piston,
        )
        start = [volume.pressure + ATMOSPHERE for volume in volumes.values()]
        self.history = np.array([[*start, 0.0, 0.0]] * 2)

    def charge(self, volume: str, precharge: float) -> None:
        self.tables.volumes[self.volumes.index(volume), 2] = precharge

    def run(self, seconds: float, settings: dict[str, Setting], load: Setting = 0.0) -> Trace:
        """Go on for `seconds`. Each branch's setting is a number, or one for each of `times`."""
        samples = round(seconds * HZ)
        columns = [*(settings[name] for name in self.branches), load]
        table = np.column_stack([np.broadcast_to(c, samples + 1) for c in columns])
        states = np.empty((samples, len(self.volumes) + 2))
        flows = np.empty((samples, len(self.branches)))
        if not advance(self.tables, self.history, table, states, flows):
            raise ArithmeticError("the simulation did not converge")
        return Trace(
            dict(zip(self.volumes, states.T[:-2] - ATMOSPHERE, strict=True)),
            dict(zip(self.branches, flows.T, strict=True)),
            states[:, -2],
        )


def times(seconds: float) -> Doubles:
    """The instants of a run's settings, both ends included."""
    return np.arange(round(seconds * HZ) + 1, dtype=np.float64) / HZ


def area(millimetres: Setting) -> Setting:
    """Of an aperture with this diameter."""
    return math.pi / 4 * (millimetres * 1e-3) ** 2


def rise(t: Doubles, at: Setting, lag: Setting) -> Doubles:
    """A first-order response, from 0 to 1, to a command given `at` that time."""
    return 1 - np.exp(-np.maximum(t - at, 0) / lag)
