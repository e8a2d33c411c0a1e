"""Weighs the network against the linear path, and says `unknown` where neither can be trusted."""

import math
from typing import NamedTuple

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.config.machine import UNKNOWN, Machine
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.forest import Forest
from edge_monitor.inference.linear_path import LinearPath
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.protocol.messages import Verdict

# These are the least confidences at which a state is given.
SURE_ON_CLEAN_DATA = 0.5
SURE_ON_IMPERFECT_DATA = 0.95
DOUBTFUL_NOVELTY = 2  # Beyond this novelty, confidence falls in proportion.
MAX_NOVELTY = 3  # Beyond this, no state is given at all.
# Held-back runs cannot earn the linear path more weight than this at levels that none of them had.
MOST_WEIGHT_ALONE = 0.2

NO_STATE = Verdict(UNKNOWN, None, 0.0)


class Opinion(NamedTuple):
    """The likeliest state of one component."""

    state: int  # It is numbered among the states of all components.
    confidence: float
    is_sure: bool


class Weighed(NamedTuple):
    opinions: list[Opinion]  # There is one for each component.
    unlike_training: bool


class Caution(NamedTuple):
    """How careful the verdicts on one window must be."""

    unlike_training: bool
    is_linear_alone: bool  # The levels are so remote that the network is no check on it.
    least_confidence: float
    doubt: float  # The logits of both paths are divided by this.
    network_discount: float  # Those of the network are divided by this too.


class Weighing:
    def __init__(
        self, machine: Machine, screen: Screen, linear_path: LinearPath, forests: dict[int, Forest]
    ) -> None:
        self._forests = forests
        self._screen = screen
        self._linear_path = linear_path
        self._states = [state for each in machine.components.values() for state in each.states]
        self._healthy = [int(states[0]) for states in screen.profile.states_by_component]

    def weigh(self, screened: Screened, network_logits: Floats) -> Weighed:
        caution = self._caution(screened)
        # These are lists, since for a few states numpy's calls cost more than the sums.
        network = network_logits.tolist()
        linear = self._linear_path.scores(screened, caution.is_linear_alone).tolist()
        weights = self._screen.calibration.weights(with_all_sensors=not screened.left_out)
        must_agree = caution.unlike_training and not caution.is_linear_alone
        opinions = []
        components = zip(screened.profile.trained_states, weights, strict=True)
        for states, (on_network, on_linear) in components:
            if on_linear:
                on_network /= caution.network_discount
            if caution.is_linear_alone:
                on_linear = min(on_linear, MOST_WEIGHT_ALONE)
            logits = {i: on_network * network[i] + on_linear * linear[i] for i in states}
            best = _favourite(states, logits)
            odds = [math.exp((logit - logits[best]) / caution.doubt) for logit in logits.values()]
            confidence = round(1 / sum(odds), 4)
            is_sure = confidence >= caution.least_confidence and screened.novelty <= MAX_NOVELTY
            # A linear path that has no weight in the sum still has a veto if a sensor is left out.
            if must_agree or (screened.left_out and not on_linear):
                is_sure &= _favourite(states, network) == _favourite(states, linear)
            opinions.append(Opinion(best, confidence, is_sure))
        return Weighed(opinions, caution.unlike_training)

    def by_forest(self, screened: Screened) -> dict[int, Opinion]:
        """A forest needs every sensor. The fault that it sees stands, however unusual the data."""
        opinions = {}
        for component, forest in self._forests.items() if not screened.broken else ():
            shares = forest.vote(screened.measures)
            state = self._healthy[component] + int(shares.argmax())
            confidence = round(float(shares.max()), 4)
            is_unusual = screened.novelty > 1 and state in self._healthy
            least = SURE_ON_IMPERFECT_DATA if is_unusual else SURE_ON_CLEAN_DATA
            is_sure = confidence >= least and not (is_unusual and screened.novelty > MAX_NOVELTY)
            opinions[component] = Opinion(state, confidence, is_sure)
        return opinions

    def is_fault(self, opinion: Opinion) -> bool:
        return opinion.is_sure and opinion.state not in self._healthy

    def linear_scores(self, screened: Screened) -> Doubles:
        return self._linear_path.scores(screened, self._caution(screened).is_linear_alone)

    def verdict(self, screened: Screened, component: int, opinion: Opinion) -> Verdict:
        if not opinion.is_sure:
            return NO_STATE
        healthy = self._healthy[component]
        evidence = None
        if opinion.state != healthy:
            evidence = find_evidence(self._screen, screened, opinion.state, healthy)
        state = self._states[opinion.state]
        return Verdict(state.name, state.severity, opinion.confidence, evidence)

    def _caution(self, screened: Screened) -> Caution:
        calibration = self._screen.calibration
        novelty = screened.novelty
        left_out = screened.left_out
        remoteness = screened.profile.remoteness(screened.described[None], left_out).item()
        is_remote = remoteness > calibration.remote and calibration.is_uncommon(novelty)
        unlike_training = novelty > 1 or is_remote
        is_imperfect = unlike_training or screened.problems or left_out
        is_linear_alone = is_remote and self._linear_path.extrapolates
        # Neither path loses confidence by itself away from its training data. Without a check, it
        # must lose it sooner.
        doubt = 1.0
        if unlike_training:
            reach = remoteness / calibration.remote
            doubt = max(1, novelty / DOUBTFUL_NOVELTY, reach if is_linear_alone else reach**0.5)
        # Away from the levels of training, a network errs sooner than a linear model. It also takes
        # absent sensors for average ones, and several of those can imitate a fault.
        strangeness = max(1, remoteness / calibration.familiar) * max(1, len(left_out))
        return Caution(
            unlike_training=unlike_training,
            is_linear_alone=is_linear_alone,
            least_confidence=SURE_ON_IMPERFECT_DATA if is_imperfect else SURE_ON_CLEAN_DATA,
            doubt=doubt,
            network_discount=strangeness**2,
        )


def _favourite(states: list[int], logits: list[float] | dict[int, float]) -> int:
    return max(states, key=logits.__getitem__)
