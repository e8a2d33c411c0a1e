"""The band within which each signal lay while healthy, laid over one recorded window."""

import numpy as np

from edge_monitor.base.arrays import Arrays
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.shaping import Shaper
from edge_monitor.store.recorder import Recorded
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window

FINE_POINTS = 1000  # The times of a cycle are followed at so many.


def healthy_bands(recorded: Recorded, bundle: Bundle) -> Arrays:
    """By sensor, (low or high, point). A cycle that varies gets its mode's, at its own pace."""
    if not bundle.manifest.modes:
        return bundle.part("band")
    shaper = Shaper(bundle)
    sensors = [each.sensor for each in bundle.manifest.inputs]
    if not all(map(recorded.streams.get, sensors)) or (shaper.patterns and not recorded.is_cycle):
        return {}
    streams = []
    for sensor in sensors:
        hz, offset = recorded.ticks.get(sensor, (0.0, 0.0))
        samples = np.frombuffer(recorded.streams[sensor], np.float32).copy()
        streams.append(Stream(samples, hz=hz, offset=offset))
    window = Window(Span(0.0, recorded.seconds), 0, streams)
    shaped = shaper.shape(window, shaper.read_tags(window))
    if not shaped:
        return {}
    bands = bundle.part(f"band{shaped.mode}")
    if not shaped.phases:
        return bands
    shares = np.linspace(0, 1, FINE_POINTS)
    actual = shaped.phases.actual_times(shares * shaped.phases.usual[-1]) / recorded.seconds
    laid_over = {}
    for sensor, band in bands.items():
        points = band.shape[1]
        usual = np.interp((np.arange(points) + 0.5) / points, actual, shares)
        laid_over[sensor] = band.take((usual * points).astype(int), axis=1, mode="clip")
    return laid_over
