"""Lumped physical models of three hydraulic machines."""

from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.plant import Plant
from edge_monitor.simulation.rig import Rig

# These have cycles of a fixed length. The press, whose cycles vary, is in `press`.
PLANTS: dict[str, type[Plant]] = {"sim-aircraft": Aircraft, "sim-rig": Rig}
