from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_monitor.bundle import Input
from edge_monitor.windows.normalizer import CLIP, normalize
from edge_monitor.windows.quality import assess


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
        return np.zeros(points), points, points
    bridged = np.interp(np.arange(points), np.flatnonzero(~lost), means[~lost])
    return (bridged - mean) / std, lost.sum(), longest_run(lost)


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
    values, missing, longest = normalize([Input("P", points, 140.0, 12.0)], [[stream]])
    expected = plain_numpy(stream, points, 140, 12)
    np.testing.assert_allclose(values[0], expected[0], atol=1e-5)
    assert (missing.item(), longest.item()) == expected[1:]


def test_absurd_readings_stay_finite():
    stream = np.array([3e38, np.inf, -3e38], np.float32)
    values, missing, _ = normalize([Input("P", 3, 0.0, 1e-3)], [[stream]])
    assert values.tolist() == [[CLIP, 0, -CLIP]]
    assert missing.item() == 1


@pytest.mark.parametrize(
    ("lost", "status", "reasons"),
    [
        ([], "ok", []),
        ([4, 5], "degraded", ["A, B: 2 s of 60 s missing, bridged"]),
        ([4, 5, 6], "no_verdict", ["A, B: 3 s of 60 s missing, too much to bridge"]),
        (range(0, 60, 8), "no_verdict", ["A, B: 8 s of 60 s missing, too much to bridge"]),
        (range(60), "no_verdict", ["A, B: no usable data"]),
    ],
)
def test_how_much_may_be_missing(lost, status, reasons):
    inputs = [Input(name, 60, 0.0, 1.0) for name in "ABC"]
    whole = np.ones(60, np.float32)
    holed = whole.copy()
    holed[list(lost)] = np.nan
    _, missing, longest = normalize(inputs, [[holed, holed, whole]])
    assert assess(inputs, 60, missing[0], longest[0]) == (status, reasons)
