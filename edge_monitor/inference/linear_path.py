"""The linear path: the profile's discriminant, and what it allows for near and far from training.

The discriminant takes all states to scatter alike, and the sensors to go together everywhere as
they did in training. Near training the first is too coarse, and far from it the second is too bold.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.screening import Screen, Screened

# A feature beyond its range in training gets this share of the square of its excess as noise. At
# levels that training had, it is only an odd window. At remote ones, the machine works differently.
NOISE_OF_EXCESS = 0.03
NOISE_OF_REMOTE_EXCESS = 0.3
# A shape that has changed in some directions is suspect in the others, by this share of the mean.
SHARED_BY_SHAPE = 0.3


class Extent(NamedTuple):
    """Nearly all windows of training had each feature within these."""

    low: Doubles
    high: Doubles


class Scatter(NamedTuple):
    """A Gaussian for each state, over the discriminant's scores for the states of its component."""

    axes: Doubles  # (state, axis, score): they give independent deviations in standard deviations.
    centres: Doubles  # (state, axis)
    peaks: Doubles  # This is each state's log-likelihood at its centre.

    def rescore(self, scores: Doubles) -> Doubles:
        """From the discriminant's scores to each state's log-likelihood, for one window or more."""
        deviations = np.matvec(self.axes, scores[..., None, :]) - self.centres
        likelihoods: Doubles = self.peaks - np.vecdot(deviations, deviations) / 2
        return likelihoods


class LinearPath:
    def __init__(self, bundle: Bundle, screen: Screen) -> None:
        self._screen = screen
        # A bundle need not have these parts, and then the discriminant stands as it is.
        extent = bundle.part("extent")
        scatter = bundle.part("scatter")
        self._extent = Extent(**extent) if extent else None
        self._scatter = Scatter(**scatter) if scatter else None

    @property
    def extrapolates(self) -> bool:
        """Whether its scores allow for features that are beyond the range of training."""
        return self._extent is not None

    def scores(self, screened: Screened, is_remote: bool) -> Doubles:
        """Each state's log-likelihood."""
        profile = screened.profile
        described = screened.described
        left_out = screened.left_out
        if self._extent and self._screen.calibration.is_uncommon(screened.novelty):
            share = NOISE_OF_REMOTE_EXCESS if is_remote else NOISE_OF_EXCESS
            noise = share * self._squared_excess(described, self._extent)
            return profile.scores_with_noise(described, left_out, noise)
        scores = profile.scores(described, left_out)
        # The scatter was measured with all sensors, at the resolution of training.
        if self._scatter and not left_out and profile is self._screen.profile:
            return self._scatter.rescore(scores)
        return scores

    def _squared_excess(self, described: Doubles, extent: Extent) -> Doubles:
        """As noise, this leaves a verdict to the features which are still within their range."""
        noise: Doubles = (described - described.clip(*extent)) ** 2
        for columns in self._screen.profile.features.columns:
            shape = columns[1:]
            noise[shape] += SHARED_BY_SHAPE * noise[shape].mean()
        return noise
