"""How the sensors vary together in training: one Gaussian over all their features.

It says how unusual a window is and which sensor makes it so. With the mean of each state it is
also a linear discriminant, the linear path. Leaving sensors out of a Gaussian is exact, so all of
this works with any of them missing.

A window is *described* by its features, and the terms of any conditions, less their mean in
training. Its *pull* is that times the inverse of the covariance: the costly part of every distance,
worked out once for a window.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.inference.conditions import Conditions
from edge_monitor.inference.features import LEVEL_WEIGHT, Features

LeftOut = frozenset[int]  # Sensors are numbered as the inputs of the model are.
CACHED_CHOICES = 128  # What follows from leaving sensors out is kept for so many choices.
# The conditions' terms count for this share of their own distance. It is not 0, so that those of a
# condition which is left out stay within bounds.
SHARE_OF_TERMS = 0.01


def state_counts(machine: Machine) -> list[int]:
    return [len(component.states) for component in machine.components.values()]


def state_parts(counts: Sequence[int]) -> list[Integers]:
    """States are numbered through all components. This gives each component's numbers."""
    return np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])


def with_terms(features: Features, conditions: Conditions, values: Floats) -> Doubles:
    """From normalized windows to (window, column): the features, and then the terms."""
    columns = features.of(values)
    if not len(conditions.powers):
        return columns
    levels = features.normalized_levels(columns, conditions.sensors)
    return np.concatenate([columns, conditions.terms(levels)], axis=1)


class Discriminant(NamedTuple):
    weights: Doubles  # (state, feature)
    biases: Doubles


class Profile:
    def __init__(self, inputs: Sequence[Input], counts: Sequence[int], arrays: Arrays) -> None:
        self.features = Features(inputs, arrays)
        self.conditions = Conditions.of(arrays)
        self.states_by_component = state_parts(counts)
        self.state_means: Doubles = arrays["state_means"]  # (state, feature), as described
        self._mean: Doubles = arrays["mean"]
        self._shares = arrays["shares"]  # Each state has this share of the training windows.
        self.is_trained: Flags = self._shares > 0  # Training had examples of these states.
        self.trained_states = [
            states[self.is_trained[states]].tolist() for states in self.states_by_component
        ]
        # These are the levels of training windows.
        self._landmarks = arrays["landmarks"].astype(float)
        is_flat = np.array([np.ptp(typical) == 0 for typical in self.features.typicals])
        self.constant: Flags = is_flat & ~self._landmarks.any(0)  # These sensors never changed.
        self._landmarks_in_use = lru_cache(CACHED_CHOICES)(self._landmarks_without)
        self._root = arrays["root"]  # This is the Cholesky factor of the covariance.
        inverse_root = np.linalg.inv(self._root.astype(float))
        self._terms = np.arange(self.features.count, len(self._mean))
        term_roots = self._root[self._terms].astype(float)
        self._term_covariance = term_roots @ term_roots.T
        self._terms_in_use = lru_cache(CACHED_CHOICES)(self._terms_without)
        self._use_precision(inverse_root.T @ inverse_root)

    def with_noise(self, variances: Doubles) -> "Profile":
        """The profile of the same machine, measured with this much more noise in each feature."""
        noisier = copy.copy(self)
        root = self._root.astype(float)
        sensors = self.conditions.sensors
        scales = self.features.spreads[sensors] / LEVEL_WEIGHT
        of_levels = variances[self.features.levels[sensors]] * scales**2
        noise = np.diag(np.append(variances, self.conditions.term_variances(of_levels)))
        noisier._term_covariance = self._term_covariance + noise[self._terms][:, self._terms]  # noqa: SLF001
        noisier._use_precision(np.linalg.inv(root @ root.T + noise))  # noqa: SLF001
        return noisier

    def describe(self, values: Floats) -> Doubles:
        """From normalized windows to (window, feature)."""
        return with_terms(self.features, self.conditions, values) - self._mean

    def pull(self, described: Doubles) -> Doubles:
        pull: Doubles = described @ self._precision
        return pull

    def distance(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """The squared Mahalanobis distance of each window, given its conditions."""
        distance: Doubles = self.distances(described, [left_out])[0]
        return distance

    def distances(
        self, described: Doubles, choices: Iterable[LeftOut], pull: Doubles | None = None
    ) -> Doubles:
        """(choice, window): the distances for several choices of sensors to leave out."""
        if pull is None:
            pull = self.pull(described)
        whole = (pull * described).sum(1)
        result = []
        for left_out in choices:
            columns, inverse = self._block_inverse(left_out)
            part = pull[:, columns]
            distance = whole - (part @ inverse * part).sum(1) if left_out else whole
            if len(self._terms):
                distance = distance / (1 + self._leverage(described, left_out))
            result.append(distance)
        return np.array(result)

    def pull_without(self, pull: Doubles, left_out: LeftOut) -> Doubles:
        """What a pull, or each row of several, becomes when those sensors are left out."""
        if not left_out:
            return pull
        columns, inverse = self._block_inverse(left_out)
        remaining: Doubles = pull - pull[..., columns] @ inverse @ self._precision[columns]
        remaining[..., columns] = 0
        return remaining

    def levels(self, described: Doubles) -> Doubles:
        """Each sensor's level, in standard deviations of its levels in training."""
        return described[..., self.features.levels] / LEVEL_WEIGHT

    @property
    def training_levels(self) -> Doubles:
        """(window, sensor): the same for windows of training, in the order of time."""
        levels: Doubles = self._landmarks
        return levels

    def normalized_levels(self, levels: Doubles) -> Doubles:
        """From levels as `levels` gives them, to the means of the sensors' normalized values."""
        means = self._mean[self.features.levels] / LEVEL_WEIGHT
        normalized: Doubles = (levels + means) * self.features.spreads
        return normalized

    def remoteness(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """How far each window's levels lie from the nearest in training, in standard deviations.

        A Gaussian has no holes, so its distance misses an oil temperature between two known ones.
        """
        used, landmark_squares = self._landmarks_in_use(left_out)
        levels = self.levels(described) * used
        nearest = (landmark_squares - 2 * levels @ self._landmarks.T).min(1) + (levels**2).sum(1)
        remoteness: Doubles = np.sqrt(np.abs(nearest) / max(1, len(used) - len(left_out)))
        return remoteness

    def expected_level(
        self, described: Doubles, left_out: LeftOut, sensor: int
    ) -> tuple[float, float]:
        """The level that the other sensors imply for one that is left out, and its uncertainty."""
        columns, inverse = self._block_inverse(left_out)
        expected = described[columns] - inverse @ (self._precision[columns] @ described)
        at = columns.tolist().index(self.features.levels[sensor])
        return expected[at] / LEVEL_WEIGHT, inverse[at, at] ** 0.5 / LEVEL_WEIGHT

    def scores(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """The linear path: each state's log-likelihood, (window, state)."""
        weights, biases = self._discriminant(left_out)
        return described @ weights.T + biases

    def scores_with_noise(self, described: Doubles, left_out: LeftOut, noise: Doubles) -> Doubles:
        """The same, were each feature measured with so much more variance. This is far slower."""
        precision = self.pull_without(self._precision, left_out)
        widening = np.eye(len(noise)) + precision * noise
        pulls = np.linalg.solve(widening, precision @ self.state_means.T)
        weights, biases = self._within_states(pulls.T.astype(float))
        return described @ weights.T + biases

    def contrast(self, left_out: LeftOut, faulty: int, healthy: int) -> Doubles:
        """The weights by which the linear path tells a faulty state from the healthy one."""
        weights = self._discriminant(left_out).weights
        contrast: Doubles = weights[faulty] - weights[healthy]
        return contrast

    def draw(self, count: int) -> Doubles:
        """Made-up windows that vary as those of training did. They are the same each time."""
        rng = np.random.default_rng(0)
        drawn: Doubles = rng.normal(size=(count, len(self._mean))) @ self._root.T
        return drawn

    def shapes(self, described: Doubles) -> list[Floats]:
        """Each sensor's shape in one window, as far as its features tell it."""
        features = self.features
        whole = self._mean + described
        shapes = []
        for sensor, typical in enumerate(features.typicals):
            change = features.bases[sensor] @ whole[features.shape_columns(sensor)]
            shapes.append((typical + change * features.noises[sensor]).astype(np.float32))
        return shapes

    def _use_precision(self, precision: Doubles) -> None:
        # Taking the terms' own distance out of the whole leaves that of the sensors given them.
        own = np.linalg.inv(self._term_covariance)
        precision[np.ix_(self._terms, self._terms)] -= (1 - SHARE_OF_TERMS) * own
        self._precision = precision
        self._block_inverse = lru_cache(CACHED_CHOICES)(self._invert_block)
        self._discriminant = lru_cache(CACHED_CHOICES)(self._fit_discriminant)
        self.contrasts = lru_cache(CACHED_CHOICES)(self._contrasts)

    def _leverage(self, described: Doubles, left_out: LeftOut) -> Doubles:
        """The variance of what the conditions imply, as a share of that of the sensors.

        It is near 0 where training had many windows with like conditions.
        """
        columns, inverse = self._terms_in_use(left_out)
        terms = described[:, columns]
        leverage: Doubles = (terms @ inverse * terms).sum(1) / self.conditions.windows
        return leverage

    def _terms_without(self, left_out: LeftOut) -> tuple[Integers, Doubles]:
        """The columns of the terms that remain, and the inverse of their covariance."""
        terms = np.delete(np.arange(len(self._terms)), self.conditions.terms_of(left_out))
        return self._terms[terms], np.linalg.inv(self._term_covariance[np.ix_(terms, terms)])

    def _landmarks_without(self, left_out: LeftOut) -> tuple[Doubles, Doubles]:
        used = np.array([i not in left_out for i in range(len(self.features.columns))], float)
        return used, self._landmarks**2 @ used

    def _contrasts(self, left_out: LeftOut, faulty: int, healthy: int) -> Doubles:
        """The contrast, and after it one for each sensor, with that sensor left out too."""
        choices = [left_out, *(left_out | {i} for i in range(len(self.features.columns)))]
        return np.array([self.contrast(choice, faulty, healthy) for choice in choices])

    def _invert_block(self, left_out: LeftOut) -> tuple[Integers, Doubles]:
        """The columns of those sensors, and their covariance given all the others."""
        columns = np.array([c for i in sorted(left_out) for c in self.features.columns[i]], int)
        columns = np.append(columns, self._terms[self.conditions.terms_of(left_out)])
        return columns, np.linalg.inv(self._precision[np.ix_(columns, columns)])

    def _fit_discriminant(self, left_out: LeftOut) -> Discriminant:
        return self._within_states(self.pull_without(self.pull(self.state_means), left_out))

    def _within_states(self, weights: Doubles) -> Discriminant:
        """`weights` has the pulls of the states' means, and is overwritten."""
        for states in self.states_by_component:
            # Woodbury's identity turns the overall covariance into that within the states.
            overlap = weights[states] @ self.state_means[states].T * self._shares[states]
            weights[states] = np.linalg.solve(np.eye(len(states)) - overlap, weights[states])
        return Discriminant(weights, -(weights * self.state_means).sum(1) / 2)
