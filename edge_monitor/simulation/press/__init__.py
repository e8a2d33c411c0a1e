"""A hydraulic press, whose cycles vary as a real one's do. docs/simulation.md draws it."""

from edge_monitor.simulation.press.output import as_recording
from edge_monitor.simulation.press.production import FIXED, Period, Press, Variation, press_runs

__all__ = ["FIXED", "Period", "Press", "Variation", "as_recording", "press_runs"]
