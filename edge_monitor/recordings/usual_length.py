"""How long a marked cycle's work usually lasts, for the draft of a description."""

from collections.abc import Collection

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.recordings.signals import Series

CYCLES_TRIED = 200
WITHOUT_WAITS = 0.1  # This quantile of the time between marks is taken to hold no wait.
SILENT_STEPS = 3  # A cycle is followed by silence if so many samples are lacking before the next.
SETTLED = 0.1  # A sensor has settled within this share of its swing from where it ends.
MOSTLY_WAITING = 0.5  # Work that takes less than this share of the time between marks is told.


def usual_length(sensors: Collection[Series], marks: Doubles) -> float:
    """In the unit of the marks, of which there must be two."""
    fastest = min(sensors, key=lambda series: series.step)
    spacings = np.diff(marks)
    last_samples = fastest.times[np.searchsorted(fastest.times, marks[1:]) - 1]
    sampled = last_samples + fastest.step - marks[:-1]
    is_followed_by_silence = (sampled > 0) & (spacings - sampled > SILENT_STEPS * fastest.step)
    if is_followed_by_silence.mean() > 0.5:
        return float(np.median(sampled[is_followed_by_silence]))

    spacing = float(np.quantile(spacings, WITHOUT_WAITS))
    if np.median(spacings) - spacing <= SILENT_STEPS * fastest.step:
        return spacing  # The machine keeps a beat, and so any wait is part of its cycle.
    times = np.array([_settling_time(series, marks) for series in sensors])
    moving = times[times > 0]
    early = moving[moving < MOSTLY_WAITING * spacing]
    return float(early.max()) if len(early) > len(moving) / 2 else spacing


def _settling_time(series: Series, marks: Doubles) -> float:
    """How long after a mark the sensor usually last moves, or 0 if it does not."""
    edges = np.searchsorted(series.times, marks)
    seconds = []
    for cycle in range(0, len(marks) - 1, len(marks) // CYCLES_TRIED + 1):
        own = np.arange(edges[cycle], edges[cycle + 1])
        own = own[np.isfinite(series.values[own])]
        if not len(own):
            continue
        distances = np.abs(series.values[own] - series.values[own[-1]])
        unsettled = own[distances > SETTLED * distances.max()]
        seconds.append(series.times[unsettled[-1] + 1] - marks[cycle] if len(unsettled) else 0)
    return float(np.median(seconds)) if seconds else 0.0
