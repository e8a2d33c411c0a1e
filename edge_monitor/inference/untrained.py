"""The detector of a machine that is only recorded: it notes which sensors are absent."""

from collections.abc import Sequence

import numpy as np

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Device
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.judgement import Judgement
from edge_monitor.windows.quality import NO_DATA
from edge_monitor.windows.window import Window


class Untrained(Detector):
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self.machine = bundle.manifest.machine

    def judge(self, windows: Sequence[Window]) -> list[Judgement]:
        return [_note_absent_sensors(window) for window in windows]


def _note_absent_sensors(window: Window) -> Judgement:
    absent = {
        sensor: NO_DATA
        for sensor, stream in enumerate(window.streams)
        if np.isnan(stream.padded).all()
    }
    return Judgement("recording", absent, [], {})
