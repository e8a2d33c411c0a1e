"""The press's circuit, and the controller that takes it through a cycle.

The controller goes by the ram's position and pressure, as a real one does. How long a phase takes
therefore follows from the physics, and a fault can change it.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.simulation.circuit import (
    BAR,
    LITRE,
    LITRES_PER_MINUTE,
    MILLIMETRE,
    NO_BOUNDS,
    Branch,
    Circuit,
    Setting,
    Volume,
    area,
    rise,
    times,
)
from edge_monitor.simulation.physics import CHECK, ORIFICE, PIPE, PUMP, RELIEF, Oil, Piston
from edge_monitor.simulation.solver import HZ, Bounds

PER_BAR = LITRES_PER_MINUTE / BAR
GRAVITY = 9.81
RAM = Piston(
    a=2,  # These two are the numbers of "cap" and "rod" in VOLUMES.
    b=3,
    area=float(area(100)),
    rod=float(area(70)),
    mass=500.0,
    stiffness=0.0,
    damping=8e3,
    friction=900.0,
)
FRAME_STIFFNESS = 2e8  # N/m

VOLUMES = {
    "pump": Volume(1.0 * LITRE, 0.0),
    "filter": Volume(1.5 * LITRE, 0.0),
    "cap": Volume(1.0 * LITRE, 0.0),
    "rod": Volume(2.5 * LITRE, RAM.mass * GRAVITY / (RAM.area - RAM.rod)),
}
BRANCHES = {
    "pump": Branch(PUMP, "tank", "pump", math.inf),
    "pump slip": Branch(PIPE, "pump", "tank"),
    "relief": Branch(RELIEF, "pump", "tank", 4 * PER_BAR),
    "filter": Branch(PIPE, "pump", "filter"),
    "open centre": Branch(ORIFICE, "filter", "tank"),
    "down": Branch(CHECK, "filter", "cap"),
    "up": Branch(CHECK, "filter", "rod"),
    "drain": Branch(ORIFICE, "cap", "tank"),
    "counterbalance": Branch(RELIEF, "rod", "tank", 3 * PER_BAR),
    "seal": Branch(PIPE, "cap", "rod"),
}

# The spool's positions, and the pump's flows in l/min at the usual pace.
DOWN, CENTRE, UP = 1.0, 0.0, -1.0
APPROACH_FLOW = 40.0
PRESSING_FLOW = 12.0
RETURN_FLOW = 28.0
STANDBY_FLOW = 6.0
OVERLAP = 0.1  # The spool opens no port within this share of its travel.
CENTRE_SHUTS = 0.7  # The way back to the tank is shut from this share on.

# These are the time constants, in seconds, of a sound spool, the pump and the decompression valve.
SPOOL_RESPONSE = 0.03
PUMP_RESPONSE = 0.06
POPPET_RESPONSE = 0.02

TOP = 30 * MILLIMETRE  # The return ends here.
CLEARANCE = 15 * MILLIMETRE  # The ram slows down this far above the workpiece.
DECOMPRESSION_SECONDS = 1.0
MAX_MOVE_SECONDS = 12.0  # The controller gives up on a movement after this long.
BLOCK_SECONDS = 3.0  # Settings are worked out this far ahead.
COMMANDS_KEPT = 4  # Earlier ones have long been carried out.


class Recipe(NamedTuple):
    bar: float  # The pressing ends at this pressure.
    contact: float  # The ram meets the workpiece at this many millimetres.
    depth: float  # It then goes on by about this many.
    hold: float  # s


class Job(NamedTuple):
    """What one cycle is to do."""

    recipe: Recipe
    pace: float  # The timers are multiplied by this, and the flows divided.
    pause: float  # The operator stops the ram above the workpiece for this many seconds.
    hardness: float  # This is a multiple of the usual workpiece's.


class Command(NamedTuple):
    spool: float
    flow: float
    decompress: float  # The decompression valve is open at 1, and shut at 0.


STANDBY = Command(CENTRE, STANDBY_FLOW, decompress=1.0)


class Hydraulics:
    """Its times are in seconds from when the pump was switched on."""

    def __init__(self, oil: Oil, substeps: int = 1) -> None:
        self.circuit = Circuit(VOLUMES, {"tank": 0.0}, BRANCHES, oil, RAM, substeps)
        self._samples = 0
        self._command = STANDBY
        self._changes: deque[tuple[float, Doubles]] = deque(maxlen=COMMANDS_KEPT)
        self._blocks: list[Doubles] = []
        self._passive: dict[str, Setting] = {}
        self._lag = 0.0

    @property
    def now(self) -> float:
        return self._samples / HZ

    def set_condition(self, sizes: dict[str, float], fluidity: float) -> None:
        """`fluidity` is the viscosity of warm oil over that of the oil as it is."""
        self._lag = sizes["valve"]
        self._passive = {
            "pump slip": sizes["pump"] / 200 * PER_BAR * fluidity,
            "filter": APPROACH_FLOW / sizes["filter"] * PER_BAR * fluidity,
            "seal": sizes["seal"] / 1000 / 100 * PER_BAR * fluidity,
            "relief": 250 * BAR,
            "counterbalance": 50 * BAR,
        }

    def work(self, job: Job, start: float) -> dict[str, float]:
        """Runs a cycle from `start`, which may lie between samples. Gives each phase's end."""
        recipe, pace, pause, hardness = job
        circuit = self.circuit
        contact = recipe.contact * MILLIMETRE
        stiffness = hardness * recipe.bar * BAR * RAM.area / (recipe.depth * MILLIMETRE)
        circuit.set_workpiece(contact, stiffness)
        ends = {}

        self._give(Command(DOWN, APPROACH_FLOW / pace, 0), start)
        self._go(start + MAX_MOVE_SECONDS, circuit.while_position(below=contact - CLEARANCE))
        ends["approach"] = self.now
        if pause:
            self._give(Command(CENTRE, STANDBY_FLOW, 0), self.now)
            self._go(self.now + pause)
            ends["pause"] = self.now

        self._give(Command(DOWN, PRESSING_FLOW / pace, 0), self.now)
        self._go(self.now + MAX_MOVE_SECONDS, circuit.while_pressure("cap", recipe.bar * BAR))
        ends["pressing"] = self.now

        self._give(Command(CENTRE, STANDBY_FLOW, 0), self.now)
        self._go(self.now + self._lag + 5 * self._slowness)
        # Once the ram has stopped, the workpiece keeps its shape, and only the frame springs back.
        force = stiffness * max(circuit.position - contact, 0)
        circuit.set_workpiece(circuit.position - force / FRAME_STIFFNESS, FRAME_STIFFNESS)
        self._go(ends["pressing"] + recipe.hold * pace)
        ends["hold"] = self.now

        self._give(STANDBY, self.now)
        self._go(self.now + DECOMPRESSION_SECONDS * pace)
        ends["decompression"] = self.now

        self._give(Command(UP, RETURN_FLOW / pace, 1), self.now)
        self._go(self.now + MAX_MOVE_SECONDS, circuit.while_position(above=TOP))
        ends["return"] = self.now
        self._give(STANDBY, self.now)
        return ends

    def finish(self, until: int) -> Doubles:
        """Stands by, and hands over all samples since the last time.

        The rows are the pressures at the pump, after the filter and on the ram, the position, the
        flow through the filter, and the pump's power, in SI units.
        """
        self._go(until)
        signals = np.concatenate(self._blocks, axis=1)
        self._blocks = []
        return signals

    @property
    def _slowness(self) -> float:
        """A sticking valve answers late, and then moves slowly."""
        return SPOOL_RESPONSE + self._lag / 5

    def _give(self, command: Command, at: float) -> None:
        self._changes.append((at, np.subtract(command, self._command)))
        self._command = command

    def _go(self, until: float, bounds: Bounds = NO_BOUNDS) -> None:
        while (wanted := round(min(until - self.now, BLOCK_SECONDS) * HZ)) > 0:
            settings = self._settings(self.now + times(wanted / HZ))
            pressure, flow, position = self.circuit.run(
                wanted / HZ, settings, -RAM.mass * GRAVITY, bounds
            )
            pressures = [pressure[volume] for volume in ("pump", "filter", "cap")]
            power = pressure["pump"] * flow["pump"]
            self._blocks.append(np.array([*pressures, position, flow["filter"], power]))
            self._samples += len(position)
            if len(position) < wanted:
                return

    def _settings(self, t: Doubles) -> dict[str, Setting]:
        given = np.array([[[at]] for at, _ in self._changes]).reshape(-1, 1, 1)
        changes = np.array([change for _, change in self._changes]).reshape(-1, len(STANDBY))
        delays = np.array([[self._lag], [0.0], [0.0]])
        responses = np.array([[self._slowness], [PUMP_RESPONSE], [POPPET_RESPONSE]])
        # Each part is where it was told to be, less what it has yet to do of the recent changes.
        undone = np.einsum("cp,cpt->pt", changes, 1 - rise(t, given + delays, responses))
        spool, flow, decompress = np.array(self._command)[:, np.newaxis] - undone
        down = np.maximum(spool - OVERLAP, 0)
        up = np.maximum(-spool - OVERLAP, 0)
        return self._passive | {
            "pump": flow * LITRES_PER_MINUTE,
            "open centre": area(5.0) * np.maximum(1 - abs(spool) / CENTRE_SHUTS, 0),
            "down": area(6.0) * down,
            "up": area(6.0) * up,
            "drain": area(7.5) * up + area(1.3) * decompress,
        }
