"""Makes up for what a recording forgets: how far from a mark a slower sensor's samples really lay.

A recording puts every sensor's samples on a grid that begins at the mark, and the daemon knows
their true times. If all cycles of training seemed to have such a sensor exactly in step, a model
would rely on that, and flag every live cycle. So each cycle gets an offset of up to half a sample.
"""

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.recordings.recording import Recording

IN_STEP = 0.01  # A mark within this share of a sample from a sensor's tick lies on that tick.


def draw_offsets(recording: Recording) -> dict[str, Doubles]:
    """By sensor, the seconds for each row. They are 0 where the marks lie on its ticks."""
    rng = np.random.default_rng(0)
    times = recording.times(None, 0.0, 0.0)
    fastest = max(map(recording.hz, recording.streams))
    offsets = {}
    for sensor in recording.streams:
        hz = recording.hz(sensor)
        is_known = hz == fastest or (np.abs((times * hz + 0.5) % 1 - 0.5) < IN_STEP).all()
        shares = np.zeros(len(times)) if is_known else rng.uniform(-0.5, 0.5, len(times))
        offsets[sensor] = shares / hz
    return offsets
