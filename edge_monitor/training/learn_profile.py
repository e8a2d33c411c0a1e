"""Fits the Gaussian profile, and with it the linear path, in closed form."""

from typing import Any

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.inference.conditions import NO_CONDITIONS, Conditions
from edge_monitor.inference.features import LEVEL_WEIGHT, Features, Summary, level_and_shape
from edge_monitor.inference.profile import with_terms
from edge_monitor.windows.normalizer import offsets

RIDGE = 0.1  # This is in units of the noise's variance.
MAX_LANDMARKS = 2500
FAST_POINTS = 100  # A sensor with more points than this is given more directions.
FAST_DIRECTIONS = 48
SLOW_DIRECTIONS = 12
WINDOWS_PER_DIRECTION = 20
# These floors keep a noiseless or constant sensor from being divided by zero.
LEAST_NOISE_SHARE = 1e-4  # This is a share of the shapes' variance.
LEAST_NOISE_VARIANCE = 1e-8
LEAST_SPREAD = 0.01
IGNORED = 1e12  # A column with this variance counts for nothing.
DRIFT_OF_ROOM = 0.1  # Within a window, a condition may drift by about this share of its room.


def learn_profile(
    inputs: list[Input],
    states: list[int],
    values: Floats,
    shifted: Floats,
    labels: Integers,
    conditions: Conditions = NO_CONDITIONS,
) -> Arrays:
    """From normalized windows in the order of time, and a shifted copy of each."""
    arrays = conditions.arrays()
    bounds = offsets(inputs)
    explained = _explainable(values, bounds, conditions)
    most_directions = FAST_DIRECTIONS
    if explained.size:
        # Conditions spread the windows thin. Further directions would fit only their noise, and so
        # raise the distance of every new window.
        supported = int(conditions.windows) // WINDOWS_PER_DIRECTION
        most_directions = min(max(supported, SLOW_DIRECTIONS), FAST_DIRECTIONS)
    for sensor in range(len(inputs)):
        own = slice(bounds[sensor], bounds[sensor + 1])
        summary = _summarize(values[:, own], shifted[:, own], explained, most_directions)
        arrays |= {f"{name}{sensor}": array for name, array in summary._asdict().items()}
    features = Features(inputs, arrays)
    described = np.concatenate(
        [with_terms(features, conditions, each) for each in (values, shifted)]
    )
    mean = described.mean(0)
    described -= mean
    covariance = described.T @ described / len(described) + RIDGE * np.eye(len(mean))
    covariance += np.diag(_freedom(features, conditions))
    members = _members(np.concatenate([labels, labels]), states)
    landmarks = described[: len(values) : len(values) // MAX_LANDMARKS + 1, features.levels]
    return arrays | {
        "mean": mean,
        "root": np.linalg.cholesky(covariance).astype(np.float32),
        "state_means": members.T @ described / np.maximum(members.sum(0), 1)[:, None],
        "landmarks": (landmarks / LEVEL_WEIGHT).astype(np.float16),
        "shares": members.mean(0),
    }


def _explainable(values: Floats, bounds: Integers, conditions: Conditions) -> Doubles:
    """(window, direction): orthonormal ways in which the conditions can make windows differ."""
    if not len(conditions.powers):
        return np.zeros((len(values), 0))
    streams = np.split(values, bounds[1:-1], axis=1)
    levels = np.column_stack(
        [streams[sensor].mean(1, dtype=float) for sensor in conditions.sensors]
    )
    terms = conditions.terms(levels)
    return np.linalg.qr(terms - terms.mean(0)).Q


def _freedom(features: Features, conditions: Conditions) -> Doubles:
    """The variance that each column gets on top of what training saw."""
    variances = np.zeros(features.count + len(conditions.powers))
    for sensor, room in zip(conditions.sensors.tolist(), conditions.rooms, strict=True):
        level, *shape = features.columns[sensor]
        variances[level] = IGNORED  # The terms stand in for it.
        drift = DRIFT_OF_ROOM * room / features.noises[sensor]
        variances[shape] = len(features.typicals[sensor]) * drift**2
    return variances


def _members(labels: Integers, states: list[int]) -> Doubles:
    """(window, state): 1 where the window has that state."""
    pairs = zip(states, labels.T, strict=True)
    return np.concatenate([np.eye(count)[column] for count, column in pairs], axis=1)


def _summarize(
    stream: Floats, shifted: Floats, explained: Doubles, most_directions: int
) -> Summary:
    level, shape = level_and_shape(stream)
    typical = shape.mean(0)
    # Scaling by the noise from one window to the next, and not by the overall spread, is what
    # lets a slight change in an edge count beside the swing of the oil temperature.
    # What the conditions explain is no noise, even if they change with every window.
    unexplained = shape - explained @ (explained.T @ shape) if explained.size else shape
    between = np.median((np.diff(unexplained, axis=0) ** 2).mean(1))
    noise = np.sqrt(
        between + LEAST_NOISE_SHARE * (unexplained - typical).var() + LEAST_NOISE_VARIANCE
    )

    _, shifted_shape = level_and_shape(shifted)
    varying = (np.concatenate([shape, shifted_shape]) - typical).astype(float)
    points = len(typical)
    directions = most_directions if points > FAST_POINTS else min(SLOW_DIRECTIONS, points - 1)
    largest_first = np.linalg.eigh(varying.T @ varying).eigenvectors[:, ::-1]
    basis: Any = largest_first[:, :directions].astype(np.float16)  # This halves the bundle.
    return Summary(typical, basis, np.array([max(level.std(), LEAST_SPREAD), noise], np.float32))
