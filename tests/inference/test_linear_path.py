"""What the linear path allows for, near training and far from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.line import alter
from support.press import MACHINE, make_recording

from edge_monitor.config.bundle import Input
from edge_monitor.evaluation.judging import judge_examples, state_numbers, window_batches
from edge_monitor.inference.model import open_model
from edge_monitor.inference.profile import Profile
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.learn_linear_path import learn_scatter
from edge_monitor.training.learn_profile import learn_profile
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train

INPUTS = [Input(name, 1, 0, 1) for name in "ABC"]
FAINT = 0.03


def fitted(values, labels, states):
    profile = Profile(INPUTS, states, learn_profile(INPUTS, states, values, values, labels))
    return profile, learn_scatter(profile, values, values, labels)


def tight_and_loose(count, seed):
    """The healthy state hardly scatters, and the faulty one widely."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, (count, 1))
    values = rng.normal(size=(count, 3)) * 0.1
    values[:, :1] += labels * rng.uniform(0.5, 3, (count, 1))
    return values.astype("f"), labels


def test_a_state_that_scatters_widely_is_not_taken_for_its_tight_neighbour():
    profile, scatter = fitted(*tight_and_loose(400, 0), [2])
    values, labels = tight_and_loose(1000, 1)
    scores = profile.scores(profile.describe(values))
    plain, rescored = (
        (x.argmax(1) != labels[:, 0]).sum() for x in (scores, scatter.rescore(scores))
    )
    assert rescored < 0.7 * plain


def test_a_state_with_one_window_or_none_still_gets_a_score():
    values, labels = tight_and_loose(50, 0)
    values[0], labels[0] = -5, 3
    labels = np.column_stack([labels, np.zeros(50, int)])
    profile, scatter = fitted(values, labels, [4, 2])
    scores = scatter.rescore(profile.scores(profile.describe(values[:1]))[0])
    assert np.isfinite(scores).all()
    assert max(profile.trained_states[0], key=scores.__getitem__) == 3


@pytest.mark.parametrize("left_out", [frozenset(), frozenset({1})])
def test_scores_with_noise_are_those_of_a_noisier_profile(left_out):
    values, labels = tight_and_loose(100, 0)
    profile, _ = fitted(values, labels, [2])
    described = profile.describe(values)[0]
    noise = np.linspace(500, 0, len(described))
    expected = profile.with_noise(noise).scores(described, left_out)
    np.testing.assert_allclose(profile.scores_with_noise(described, left_out, noise), expected)


def with_oil_at(degrees, wear, seed):
    """The seal's wear shows only faintly in the pressure and the flow."""
    rng = np.random.default_rng(seed)
    oil = np.array(degrees, float)[:, None]
    recording = make_recording(np.array(wear) * FAINT, seed)
    return alter(
        replace(recording, labels=np.array(wear)[:, None]),
        T=lambda s: (oil + rng.normal(0, 0.05, s.shape)).astype("f"),
    )


@pytest.fixture(scope="module")
def misled():
    """In training, the oil happened to be warmer the more the seal was worn."""
    wear = np.tile(np.repeat([0, 1, 2], 3), 12)
    oil = 40 + 2 * wear + np.random.default_rng(0).normal(0, 0.1, len(wear))
    examples = cut_examples(with_oil_at(oil, wear.tolist(), 1), MACHINE)
    return train(examples, Plan.make(MACHINE, epochs=4), 100, torch.device("cpu"))


def linear_states(bundle, examples):
    model = open_model(bundle)
    ((_, windows),) = window_batches(model, examples)
    return model.detector.paths_alone([window.streams for window in windows])[1, :, 0].tolist()


def test_a_level_far_beyond_training_leaves_the_verdict_to_the_other_sensors(misled):
    examples = cut_examples(with_oil_at([60] * 3, [0, 1, 2], 2), MACHINE)
    earlier = {key: x for key, x in misled.learnt.items() if not key.startswith("extent/")}
    assert linear_states(misled._replace(learnt=earlier), examples) != [0, 1, 2]
    assert linear_states(misled, examples) == [0, 1, 2]
    judgements = judge_examples(open_model(misled), examples)
    assert [state_numbers(MACHINE, each.verdicts) for each in judgements] == [[0], [1], [2]]
    assert {each.status for each in judgements} == {"degraded"}
