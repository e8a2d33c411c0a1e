"""Weighs the network against the linear path, and says `unknown` where neither can be trusted."""

import math
from typing import NamedTuple

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.machine import UNKNOWN, Machine
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.protocol.messages import Verdict

# These are the least confidences at which a state is given.
SURE_ON_CLEAN_DATA = 0.5
SURE_ON_IMPERFECT_DATA = 0.95
FOREIGN = 3  # Beyond this novelty, no state is given at all.

NO_STATE = Verdict(UNKNOWN, None, 0.0)


class Opinion(NamedTuple):
    """The likeliest state of one component."""

    state: int  # It is numbered among the states of all components.
    confidence: float
    is_sure: bool


class Weighed(NamedTuple):
    opinions: list[Opinion]  # There is one for each component.
    unlike_training: bool


class Weighing:
    def __init__(self, machine: Machine, screen: Screen) -> None:
        self._screen = screen
        self._states = [state for each in machine.components.values() for state in each.states]
        self._healthy = [int(part[0]) for part in screen.profile.parts]

    def weigh(self, window: Screened, paths: Doubles) -> Weighed:
        """`paths` has the logits of the network, and then those of the linear path."""
        calibration = self._screen.calibration
        (remoteness,) = window.profile.remoteness(window.described[None], window.left_out).tolist()
        is_remote = remoteness > calibration.remote and calibration.is_uncommon(window.novelty)
        unlike_training = window.novelty > 1 or is_remote
        is_imperfect = unlike_training or window.problems or window.unfamiliar
        least_confidence = SURE_ON_IMPERFECT_DATA if is_imperfect else SURE_ON_CLEAN_DATA
        # Neither path loses confidence by itself away from its training data.
        doubt = 1.0
        if unlike_training:
            doubt = max(1, window.novelty / 2, math.sqrt(remoteness / calibration.remote))
        # Away from the levels of training, a network errs sooner than a linear model.
        network_discount = max(1, remoteness / calibration.familiar) ** 2
        # It also takes absent sensors for average ones, and several of those can imitate a fault.
        network_discount *= max(1, len(window.left_out)) ** 2

        # These are lists, since for a few states numpy's calls cost more than the sums.
        network, linear = paths.tolist()
        trusts = calibration.trust[1 if window.left_out else 0].T.tolist()
        opinions = []
        for known, (on_network, on_linear) in zip(window.profile.known, trusts, strict=True):
            if on_linear:
                on_network /= network_discount
            logits = {i: (on_network * network[i] + on_linear * linear[i]) / doubt for i in known}
            best = _favourite(known, logits)
            odds = sum(math.exp(logit - logits[best]) for logit in logits.values())
            confidence = round(1 / odds, 4)
            # A linear path that has no weight in the sum still has a veto if a sensor is left out.
            must_agree = unlike_training or (window.left_out and not on_linear)
            is_disputed = must_agree and _favourite(known, network) != _favourite(known, linear)
            is_sure = confidence >= least_confidence and window.novelty <= FOREIGN
            opinions.append(Opinion(best, confidence, is_sure and not is_disputed))
        return Weighed(opinions, unlike_training)

    def verdict(self, window: Screened, component: int, opinion: Opinion) -> Verdict:
        if not opinion.is_sure:
            return NO_STATE
        healthy = self._healthy[component]
        evidence = None
        if opinion.state != healthy:
            evidence = find_evidence(self._screen, window, opinion.state, healthy)
        state = self._states[opinion.state]
        return Verdict(state.name, state.severity, opinion.confidence, evidence)


def _favourite(states: list[int], logits: list[float] | dict[int, float]) -> int:
    return max(states, key=logits.__getitem__)
