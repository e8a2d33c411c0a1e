"""A made-up window, so that no real one waits for the kernels to compile or load."""

import numpy as np

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.windows.aligner import Aligner
from edge_monitor.windows.template import best_start
from edge_monitor.windows.window import Window


def warm_up(bundle: Bundle) -> Window:
    aligner = Aligner(bundle, Asset())
    aligner.mark(0.0)
    for sensor, each in enumerate(bundle.manifest.inputs):
        hz = each.points / aligner.windowing.seconds
        zeros = np.zeros(each.points, np.float32).tobytes()
        aligner.add(sensor, 0.0, hz, zeros)
        aligner.add(sensor, 0.0, hz, zeros)  # The same block again has to be merged.
    aligner.flush()
    best_start(np.zeros((3, 2)), 1, 1.0, np.zeros(1, np.int64), np.zeros(1))
    return aligner.windows[0]
