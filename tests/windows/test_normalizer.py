from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_monitor.config.bundle import Input
from edge_monitor.windows.normalizer import CLIP, normalize


def longest_run(flags):
    return max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)


def plain_numpy(stream, points, mean, std):
    owner = (2 * np.arange(len(stream)) + 1) * points // (2 * len(stream))
    means = np.full(points, np.nan)
    for point in range(points):
        samples = stream[owner == point].astype(float)
        if longest_run(np.isnan(samples)) <= len(samples) / 4:
            means[point] = np.nanmean(samples)
    lost = np.isnan(means)
    if lost.all():
        return np.zeros(points), lost
    bridged = np.interp(np.arange(points), np.flatnonzero(~lost), means[~lost])
    return (bridged - mean) / std, lost


@given(
    seed=st.integers(0, 10**6),
    points=st.integers(1, 60),
    ratio=st.sampled_from([1, 1.5, 2, 3.33, 10, 100]),
    loss=st.sampled_from([0, 0.02, 0.3, 1]),
)
def test_the_kernel_equals_plain_numpy(seed, points, ratio, loss):
    rng = np.random.default_rng(seed)
    stream = rng.normal(150, 20, round(points * ratio)).astype(np.float32)
    stream[rng.random(len(stream)) < loss] = np.nan
    values, lost = normalize([Input("P", points, 140.0, 12.0)], [[stream]])
    expected = plain_numpy(stream, points, 140, 12)
    np.testing.assert_allclose(values[0], expected[0], atol=1e-5)
    assert (lost[0] == expected[1]).all()


def test_absurd_readings_stay_finite():
    stream = np.array([3e38, np.inf, -3e38], np.float32)
    values, lost = normalize([Input("P", 3, 0.0, 1e-3)], [[stream]])
    assert values.tolist() == [[CLIP, 0, -CLIP]]
    assert lost.tolist() == [[False, True, False]]
