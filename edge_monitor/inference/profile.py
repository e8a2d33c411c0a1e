"""How the sensors vary together in training: one Gaussian over all their features.

It says how unusual a window is and which sensor makes it so. With the mean of each state it is
also a linear discriminant, the linear path. Leaving sensors out of a Gaussian is exact, so all of
this works with any of them missing.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.inference.features import LEVEL_WEIGHT, Features

LeftOut = frozenset[int]  # inputs


class Profile:
    def __init__(self, inputs: Sequence[Input], states: Sequence[int], arrays: Arrays) -> None:
        self.features = Features(inputs, arrays)
        self.parts = np.split(np.arange(sum(states)), np.cumsum(states)[:-1])  # of each component
        self._mean: Doubles = arrays["mean"]
        root = np.linalg.inv(arrays["root"].astype(float))  # stored as a Cholesky factor
        self._precision = root.T @ root
        self.state_means: Doubles = arrays["state_means"]  # (state, feature), from the overall mean
        self._shares = arrays["shares"]  # of the training windows, by state
        self.known = [part[self.seen[part]].tolist() for part in self.parts]
        self._landmarks = arrays["landmarks"].astype(float)  # the levels of training windows
        self.discriminant = lru_cache(64)(self._discriminant)
        self.contrasts = lru_cache(64)(self._contrasts)
        self._in_use = lru_cache(64)(self._landmarks_without)
        self._inverse = lru_cache(256)(self._block_inverse)

    def describe(self, values: Floats) -> Doubles:
        """Normalized windows as deviations from the mean, (window, feature)."""
        return self.features.of(values) - self._mean

    def distance(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """The squared Mahalanobis distance of each window."""
        distance: Doubles = self.distances(described, [left_out])[0]
        return distance

    def pull(self, described: Doubles) -> Doubles:
        """The costly part of every distance, to be worked out once for a window."""
        pull: Doubles = described @ self._precision
        return pull

    def distances(
        self, described: Doubles, choices: Iterable[LeftOut], pull: Doubles | None = None
    ) -> Doubles:
        """(choice, window): the distances for several choices of sensors to leave out."""
        pull = self.pull(described) if pull is None else pull
        whole, result = (pull * described).sum(1), []
        for left_out in choices:
            columns, inverse = self._inverse(left_out)
            part = pull[:, columns]
            result.append(whole - (part @ inverse * part).sum(1) if left_out else whole)
        return np.array(result)

    def remoteness(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """How far each window's levels lie from the nearest in training, in standard deviations.

        A Gaussian has no holes, so its distance misses an oil temperature between two known ones.
        """
        used, lengths = self._in_use(left_out)
        levels = described[:, self.features.levels] / LEVEL_WEIGHT * used
        squares = lengths - 2 * levels @ self._landmarks.T
        remoteness: Doubles = np.sqrt(
            np.abs(squares.min(1) + (levels**2).sum(1)) / max(1, len(used) - len(left_out))
        )
        return remoteness

    def expected_level(self, described: Doubles, left_out: LeftOut, sensor: int) -> float:
        """The normalized level that the remaining sensors predict for one that is left out."""
        columns, inverse = self._inverse(left_out)
        predicted = described[columns] - inverse @ (self._precision[columns] @ described)
        level = self.features.levels[sensor]
        spread = self.features.scales[sensor, 0]
        return float((predicted[columns == level][0] + self._mean[level]) * spread / LEVEL_WEIGHT)

    def scores(self, described: Doubles, left_out: LeftOut = frozenset()) -> Doubles:
        """The linear path: each state's log-likelihood, (window, state)."""
        weights, biases = self.discriminant(left_out)
        return described @ weights.T + biases

    def _landmarks_without(self, left_out: LeftOut) -> tuple[Doubles, Doubles]:
        used = np.array([i not in left_out for i in range(len(self.features.columns))], float)
        return used, self._landmarks**2 @ used

    def _contrasts(self, left_out: LeftOut, faulty: int, healthy: int) -> Doubles:
        """From healthy towards faulty, and then what that loses without each further sensor."""
        choices = [left_out, *(left_out | {i} for i in range(len(self.features.columns)))]
        towards = np.array([w[faulty] - w[healthy] for w, _ in map(self.discriminant, choices)])
        return np.vstack([towards[0], towards[0] - towards[1:]])

    def _block_inverse(self, left_out: LeftOut) -> tuple[Integers, Doubles]:
        columns = np.array([c for i in sorted(left_out) for c in self.features.columns[i]], int)
        return columns, np.linalg.inv(self._precision[np.ix_(columns, columns)])

    def _discriminant(self, left_out: LeftOut) -> tuple[Doubles, Doubles]:
        columns, inverse = self._inverse(left_out)
        weights = self.state_means @ self._precision
        weights -= weights[:, columns] @ inverse @ self._precision[columns]
        weights[:, columns] = 0
        for part in self.parts:
            # Woodbury's identity turns the overall covariance into that within the states.
            overlap = weights[part] @ self.state_means[part].T * self._shares[part]
            weights[part] = np.linalg.solve(np.eye(len(part)) - overlap, weights[part])
        return weights, -(weights * self.state_means).sum(1) / 2

    @property
    def seen(self) -> Flags:
        """The states that training had examples of."""
        return self._shares > 0
