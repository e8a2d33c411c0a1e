"""Cuts gaps into training windows, as a network outage would.

A gap can hide the very edge that shows a fault. A network that has met bridged gaps turns to the
other sensors or lowers its confidence; one that has not is confidently wrong.
"""

import numpy as np

from edge_monitor.arrays import Floats
from edge_monitor.bundle import Input
from edge_monitor.training.examples import Examples
from edge_monitor.windows.normalizer import normalize
from edge_monitor.windows.quality import LONGEST_GAP

MOMENTS = 600  # places in a window at which a gap can be centred


class Gaps:
    def __init__(self, examples: Examples, inputs: list[Input], rng: np.random.Generator) -> None:
        self._rng = rng
        # Most gaps go where the signals move, since a straight line is right everywhere else.
        some = examples.windows(inputs, rng.permutation(len(examples))[:256])
        typical = normalize(inputs, some).values.mean(0)
        movement = np.full(MOMENTS, 1e-9)
        for curve in np.split(typical, np.cumsum([each.points for each in inputs])[:-1]):
            steps = np.abs(np.diff(curve, append=curve[-1])) * len(curve)
            movement += steps[np.arange(MOMENTS) * len(curve) // MOMENTS]
        self._odds = np.cumsum(0.75 * movement / movement.sum() + 0.25 / MOMENTS)

    def cut(self, window: list[Floats]) -> list[Floats]:
        """Lose one moment, of some sensors or of all."""
        rng = self._rng
        centre = np.searchsorted(self._odds, rng.random()) / MOMENTS
        length = rng.uniform(0, 1.1 * LONGEST_GAP)
        start = centre - rng.uniform(0, length)
        window = list(window)
        for i in np.flatnonzero(rng.random(len(window)) < rng.choice([0.3, 1.0])):
            stream = window[i] = window[i].copy()
            first, stop = (round(max(edge, 0) * len(stream)) for edge in (start, start + length))
            stream[first:stop] = np.nan
        return window
