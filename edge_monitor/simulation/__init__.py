"""Lumped physical models of two hydraulic machines."""

from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.plant import Plant
from edge_monitor.simulation.rig import Rig

PLANTS: dict[str, type[Plant]] = {"sim-aircraft": Aircraft, "sim-rig": Rig}
