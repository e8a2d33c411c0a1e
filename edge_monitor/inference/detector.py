"""What every kind of model must do. `model.py` has the table of the kinds."""

from collections.abc import Sequence
from typing import Protocol

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.machine import Machine
from edge_monitor.config.settings import Device
from edge_monitor.inference.judgement import Judgement
from edge_monitor.windows.window import Window


class Detector(Protocol):
    """It keeps nothing from one window to the next, so many assets can share it.

    A detector that inherits from this class need only write `__init__` and `judge`.
    """

    machine: Machine  # It has every component that can get a verdict.

    def __init__(self, bundle: Bundle, device: Device) -> None: ...

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        """Returns one judgement for each window."""

    def rehearse(self, window: Window) -> None:
        """Runs its slow first calls on a made-up window, so that no real one waits for them."""
        self.judge([window])

    @property
    def device(self) -> str:
        return "cpu"

    @property
    def problems(self) -> list[str]:
        """The troubles of its own that it is working around, for the daemon's status."""
        return []
