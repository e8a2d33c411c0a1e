"""Chooses the sensors that show where in its cycle a machine is."""

from collections.abc import Sequence

import numpy as np

from edge_monitor.phases.frames import Guides, Signal
from edge_monitor.windows.normalizer import average_down

FRAMES = 200  # A usual cycle has about so many.
COARSER = 3
STEPS_PER_FRAME = 20  # An edge is timed no more finely than this.
MAX_GUIDES = 8
LEAST_SAMPLES = 8  # A guide has so many in a usual cycle.
CYCLES_LOOKED_AT = 60
# A guide's changes over a tenth of a cycle are so many times those from one frame to the next,
LEAST_SMOOTHNESS = 1.5
# and it swings by this share of how much its level differs between cycles.
LEAST_SWING = 0.5
SWING_QUANTILES = [0.02, 0.98]
DRIFT_QUANTILES = [0.1, 0.9]

Cycle = Sequence[Signal]  # It has one for each sensor, or for each guide.


def learn_guides(cycles: Sequence[Cycle], seconds: float, candidates: list[int]) -> Guides | None:
    """None if no sensor moves with the work. The one that moves most clearly comes first."""
    clearness = {}
    swings = {}
    for sensor in candidates:
        if cycles[0][sensor].hz * seconds >= LEAST_SAMPLES:
            swings[sensor], clearness[sensor] = _movement([c[sensor] for c in cycles], seconds)
    sensors = [sensor for sensor in clearness if clearness[sensor] > LEAST_SMOOTHNESS]
    if not sensors:
        return None
    sensors.sort(key=lambda sensor: (-cycles[0][sensor].hz, -clearness[sensor]))
    del sensors[MAX_GUIDES:]
    return guides_of(sensors, [swings[i] for i in sensors], cycles[0][sensors[0]].hz, seconds)


def guides_of(sensors: list[int], swings: list[float], hz: float, seconds: float) -> Guides:
    """A frame is a whole number of steps, and a step a whole number of the fastest samples."""
    samples_per_frame = max(1, round(seconds * hz / FRAMES))
    samples_per_step = -(-samples_per_frame // STEPS_PER_FRAME)
    step = samples_per_step / hz
    frame = step * round(samples_per_frame / samples_per_step)
    return Guides(np.array(sensors), np.array(swings, float), frame, step)


def coarser(guides: Guides) -> Guides:
    """Smooth signals bend too gently to show an edge within a few of the usual frames."""
    return guides._replace(frame=guides.frame * COARSER)


def _movement(signals: list[Signal], seconds: float) -> tuple[float, float]:
    """One sensor's usual swing, and how clearly that is more than noise and drift."""
    swings = []
    levels = []
    smoothness = []
    for signal in signals:
        frames = min(len(signal.values), round(len(signal.values) / signal.hz / seconds * FRAMES))
        curve = np.empty(max(frames, 1), np.float32)
        average_down(signal.values, curve)
        curve = curve[np.isfinite(curve)]
        if len(curve) < LEAST_SAMPLES:
            continue
        low, high = np.quantile(curve, SWING_QUANTILES)
        apart = max(2, min(len(curve), FRAMES) // 10)
        swings.append(high - low)
        levels.append((high + low) / 2)
        smoothness.append((curve[apart:] - curve[:-apart]).std() / (np.diff(curve).std() or np.inf))
    if len(swings) <= len(signals) // 2:
        return 0.0, 0.0
    swing = float(np.median(swings))
    drift = np.ptp(np.quantile(levels, DRIFT_QUANTILES))
    return swing, float(np.median(smoothness)) if swing > LEAST_SWING * drift else 0.0
