"""Measures, on training runs held back in turn, how far each path can be trusted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Flags, Floats, Integers
from edge_monitor.config.bundle import ANOMALY, Input
from edge_monitor.inference.calibration import Calibration
from edge_monitor.inference.conditions import Conditions
from edge_monitor.inference.profile import LeftOut, Profile, state_counts, state_parts
from edge_monitor.training.augment import Augment
from edge_monitor.training.learn_linear_path import learn_scatter
from edge_monitor.training.learn_profile import learn_profile
from edge_monitor.training.plan import Plan

FOLDS = 4
# Each figure of a `Calibration` is this quantile over the held-back windows.
USUAL_QUANTILE = 0.99
COMMON_QUANTILE = 0.95
FAMILIAR_QUANTILE = 0.75
# A network learns the runs of training by heart. Where the linear path does as well without it, its
# say starts to fall at this quantile instead, so that it is heard mainly on near copies of those.
NEAR_COPY_QUANTILE = 0.1
CLEAR_LEAD = 0.02  # The network is needed if it gets this share more of a component's states right.
ODD_FOLD = 3  # A fold counts as having at most so many times the errors of the median one.
REMOTE_QUANTILE = 0.95
ALLOWANCE = 1.5  # This multiplies the distance at `USUAL_QUANTILE`.
MISLABELLED = 0.003  # This share is assumed, so that one wild window cannot set a weight by itself.
LINEAR_WEIGHTS = np.geomspace(0.5, 0.001, 28)
TEMPERATURES = np.geomspace(1, 4, 13)
# These floors matter only for a recording that is too short to hold anything back from.
LEAST_DISTANCE_PER_SENSOR = 10.0
LEAST_REMOTENESS = 0.01

Twin = Callable[[Floats], Floats]  # It gives the logits of a network trained without fold 0.


class Sample(NamedTuple):
    """Normalized windows of training, in the order of time."""

    values: Floats
    shifted: Floats  # These are the same, with the sensors moved by a part of a sample.
    labels: Integers
    folds: Integers
    conditions: Conditions


class HeldBack(NamedTuple):
    """What a profile that was learnt without a window's fold says of that window."""

    distances: Doubles
    remoteness: Doubles
    seen: Flags  # By window and state, it says whether that profile had examples of the state.
    scores: Doubles  # These are the linear path's, by window and state.
    incomplete_scores: Doubles  # These are the same, with some sensors left out.

    def remoteness_at(self, quantile: float) -> float:
        return max(float(np.quantile(self.remoteness, quantile)), LEAST_REMOTENESS)


def calibrate(
    plan: Plan, inputs: list[Input], sample: Sample, augment: Augment, twin: Twin | None
) -> Calibration:
    """A network with no twin, as in the paper's recipe, decides alone and needs every sensor."""
    states = state_counts(plan.machine)
    incomplete = sample.values.copy()
    held_back = _hold_back(inputs, states, sample, augment.leave_out(incomplete, 1.0))

    is_anomaly = plan.architecture == ANOMALY
    distances = held_back.distances
    if is_anomaly:
        # An alert takes two windows in a row, so a lone odd one need not raise the threshold.
        distances = np.minimum(distances[1:], distances[:-1])
    least_distance = LEAST_DISTANCE_PER_SENSOR * len(inputs)
    calibration = Calibration(
        trust=np.zeros((2, 2, len(states))),
        usual=ALLOWANCE * max(np.quantile(distances, USUAL_QUANTILE), least_distance),
        common=max(np.quantile(distances, COMMON_QUANTILE), least_distance),
        familiar=held_back.remoteness_at(FAMILIAR_QUANTILE),
        remote=held_back.remoteness_at(REMOTE_QUANTILE),
        most_left_out=augment.max_left_out if twin or is_anomaly else 0,
    )
    if not twin:
        calibration.trust[:, 0] = 1
        return calibration

    first_fold = sample.folds == 0
    networks = [twin(values[first_fold]) for values in (sample.values, incomplete)]
    linear = np.where(held_back.seen, held_back.scores, -np.inf)[first_fold]
    labels = sample.labels[first_fold]
    by_network = _shares_right(states, networks[0], labels)
    # A run that goes wrong as a whole is hundreds of errors, so one fold must not outweigh all.
    scores = np.where(held_back.seen, held_back.scores, -np.inf)
    folds = [sample.folds == fold for fold in np.unique(sample.folds)]
    wrong = 1 - np.array([_shares_right(states, scores[f], sample.labels[f]) for f in folds])
    by_linear = 1 - np.minimum(wrong, ODD_FOLD * np.median(wrong, axis=0)).mean(axis=0)
    lead = by_network - _shares_right(states, linear, labels)
    calibration = calibration._replace(
        errors=1 - np.where(lead < CLEAR_LEAD, by_linear, by_network)
    )
    if lead.max() < CLEAR_LEAD:
        calibration = calibration._replace(familiar=held_back.remoteness_at(NEAR_COPY_QUANTILE))

    # Uncommon windows are doubted in service. Here, a few would lower the confidence of all others.
    novelties = held_back.distances / calibration.usual
    is_common = np.array([not calibration.is_uncommon(novelty) for novelty in novelties])
    counted = held_back.seen & is_common[:, None]
    # The network has the say that it will have in service, which is all for sliding windows.
    strangeness = np.maximum(1, held_back.remoteness[first_fold, None] / calibration.familiar)
    discount = 1 if plan.machine.window.hop else strangeness**2
    for case, scores in enumerate([held_back.scores, held_back.incomplete_scores]):
        network = networks[case] / discount
        calibration.trust[case] = _fit_trust(plan, sample, network, scores, counted)
    return calibration


def _hold_back(
    inputs: list[Input], states: list[int], sample: Sample, left_out: list[LeftOut]
) -> HeldBack:
    by_state = (len(sample.values), sum(states))
    result = HeldBack(
        distances=np.zeros(len(sample.values)),
        remoteness=np.zeros(len(sample.values)),
        seen=np.zeros(by_state, bool),
        scores=np.zeros(by_state),
        incomplete_scores=np.zeros(by_state),
    )
    for fold in np.unique(sample.folds):
        rest = sample.folds != fold
        if rest.sum() < 2:
            continue
        shown = (sample.values[rest], sample.shifted[rest], sample.labels[rest])
        profile = Profile(inputs, states, learn_profile(inputs, states, *shown, sample.conditions))
        held = np.flatnonzero(~rest)
        described = profile.describe(sample.values[held])
        result.distances[held] = profile.distance(described)
        result.remoteness[held] = profile.remoteness(described)
        result.seen[held] = profile.is_trained
        result.scores[held] = learn_scatter(profile, *shown).rescore(profile.scores(described))
        for window, features in zip(held, described, strict=True):
            result.incomplete_scores[window] = profile.scores(features, left_out[window])
    return result


def _shares_right(states: list[int], logits: Floats | Doubles, labels: Integers) -> Doubles:
    """For each component, how often the logits favour the true state."""
    pairs = zip(state_parts(states), labels.T, strict=True)
    return np.array([(logits[:, part].argmax(1) == truth).mean() for part, truth in pairs])


def _fit_trust(
    plan: Plan, sample: Sample, network: Floats, linear: Doubles, seen: Flags
) -> Doubles:
    """Returns (network or linear path, component). `network` has the logits of fold 0 alone."""
    first_fold = sample.folds == 0
    trust = []
    for part, truth in zip(state_parts(state_counts(plan.machine)), sample.labels.T, strict=True):
        scores = linear[:, part]
        known = seen[:, part]
        # A sliding window starts anywhere in the machine's work, so a linear model sees only its
        # levels, and votes a mild fault healthy.
        weight = 0.0 if plan.machine.window.hop else _best(LINEAR_WEIGHTS, scores, truth, known)
        both = network[:, part] + weight * scores[first_fold]
        scale = _best(1 / TEMPERATURES, both, truth[first_fold], known[first_fold])
        trust.append((scale, scale * weight))
    return np.transpose(trust)


def _best(factors: Doubles, logits: Doubles, truth: Integers, seen: Flags) -> float:
    """The first factor under which the true states are likeliest, give or take one wild window."""
    fair = seen[np.arange(len(truth)), truth]  # A state that was never shown cannot be expected.
    scaled = np.where(seen[fair], factors[:, None, None] * logits[fair], -np.inf)
    odds = np.exp(scaled - scaled.max(2, keepdims=True))
    likelihood = odds[:, np.arange(fair.sum()), truth[fair]] / odds.sum(2)
    totals = np.log(likelihood + MISLABELLED).sum(1)
    return float(factors[np.argmax(totals >= totals.max() + np.log(MISLABELLED))])
