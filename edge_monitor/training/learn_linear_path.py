"""Learns what the linear path adds to the profile: the states' scatter and the features' range."""

import numpy as np

from edge_monitor.base.arrays import Floats, Integers
from edge_monitor.inference.linear_path import Extent, Scatter
from edge_monitor.inference.profile import Profile

OUTSIDE_EXTENT = 0.01  # This share of the windows lies beyond each end.
# A state's scatter is by this share the one that all have in common, since it may have few windows.
SHARE_IN_COMMON = 0.3
LEAST_VARIANCE = 1e-6  # Scores do not vary at all between states that no sensor tells apart.


def learn_extent(profile: Profile, values: Floats) -> Extent:
    return Extent(*np.quantile(profile.describe(values), [OUTSIDE_EXTENT, 1 - OUTSIDE_EXTENT], 0))


def learn_scatter(profile: Profile, values: Floats, shifted: Floats, labels: Integers) -> Scatter:
    """From the windows that the profile was learnt from."""
    scores = np.concatenate([profile.scores(profile.describe(each)) for each in (values, shifted)])
    at_means = profile.scores(profile.state_means)
    count = len(at_means)
    most_axes = max(map(len, profile.trained_states)) - 1
    scatter = Scatter(
        np.zeros((count, most_axes, count)), np.zeros((count, most_axes)), np.zeros(count)
    )
    parts = zip(profile.states_by_component, profile.trained_states, labels.T, strict=True)
    for part, states, truth in parts:
        # Only the differences between scores mean anything.
        differences = np.diff(np.eye(count)[states], axis=0)
        # A discriminant's scores vary within a state by as much as they differ between states.
        common = differences @ at_means @ differences.T
        for state in states:
            own = scores[np.tile(part[truth] == state, 2)] @ differences.T
            centre = own.mean(0)
            covariance = (own - centre).T @ (own - centre) / len(own)
            covariance += SHARE_IN_COMMON * (common - covariance)
            variances, directions = np.linalg.eigh(covariance)
            deviations = np.sqrt(variances.clip(min=LEAST_VARIANCE))
            axes = (directions / deviations).T
            scatter.axes[state, : len(axes)] = axes @ differences
            scatter.centres[state, : len(axes)] = axes @ centre
            scatter.peaks[state] = -np.log(deviations).sum()
    return scatter
