"""Fits the Gaussian profile, and with it the linear path, in closed form."""

import numpy as np

from edge_monitor.base.arrays import Arrays, Floats, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.inference.features import LEVEL_WEIGHT, Features, Summary, level_and_shape
from edge_monitor.windows.normalizer import offsets

RIDGE = 0.1  # in units of the noise's variance
MAX_LANDMARKS = 2500


def learn_profile(
    inputs: list[Input], states: list[int], values: Floats, shifted: Floats, labels: Integers
) -> Arrays:
    """From normalized windows in the order of time, and a shifted copy of each."""
    arrays: Arrays = {}
    bounds = offsets(inputs)
    for i in range(len(inputs)):
        sensor = slice(bounds[i], bounds[i + 1])
        summary = _summarize(values[:, sensor], shifted[:, sensor])
        arrays |= {f"{name}{i}": array for name, array in summary._asdict().items()}
    features = Features(inputs, arrays)
    described = np.concatenate([features.of(values), features.of(shifted)])
    mean = described.mean(0)
    described -= mean
    covariance = described.T @ described / len(described) + RIDGE * np.eye(len(mean))
    members = np.concatenate([np.eye(n)[np.tile(labels[:, c], 2)] for c, n in enumerate(states)], 1)
    landmarks = described[: len(values) : len(values) // MAX_LANDMARKS + 1, features.levels]
    return arrays | {
        "mean": mean,
        "root": np.linalg.cholesky(covariance).astype(np.float32),
        "state_means": members.T @ described / np.maximum(members.sum(0), 1)[:, None],
        "landmarks": (landmarks / LEVEL_WEIGHT).astype(np.float16),
        "shares": members.mean(0),
    }


def _summarize(stream: Floats, shifted: Floats) -> Summary:
    level, shape = level_and_shape(stream)
    typical = shape.mean(0)
    # Scaling by the noise from one window to the next, and not by the overall spread, is what
    # lets a slight change in an edge count beside the swing of the oil temperature.
    between = np.median((np.diff(shape, axis=0) ** 2).mean(1))
    noise = np.sqrt(between + 1e-4 * (shape - typical).var() + 1e-8)
    varying = (np.concatenate([shape, level_and_shape(shifted)[1]]) - typical).astype(float)
    directions = 48 if len(typical) > 100 else min(12, len(typical) - 1)
    basis = np.linalg.eigh(varying.T @ varying)[1][:, ::-1][:, :directions]
    return Summary(
        typical, basis.astype(np.float16), np.array([max(level.std(), 0.01), noise], np.float32)
    )
