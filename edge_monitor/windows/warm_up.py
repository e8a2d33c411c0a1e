"""A made-up window, so that no real one waits for the kernels to compile or load."""

import numpy as np

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.windows.aligner import Aligner, Window
from edge_monitor.windows.template import best_start


def warm_up(bundle: Bundle) -> Window:
    windows: list[Window] = []
    aligner = Aligner(bundle, Asset(), windows.append, lambda *_: None)
    aligner.mark(0.0)
    for sensor, each in enumerate(bundle.manifest.inputs):
        for _ in range(2):  # the second is merged
            aligner.add(
                sensor, 0.0, each.points / aligner.windowing.seconds, bytes(4 * each.points)
            )
    aligner.flush()
    best_start(np.zeros((3, 2)), 1, 1.0, np.zeros(1, np.int64), np.zeros(1))
    return windows[0]
