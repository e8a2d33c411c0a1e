"""Timing as evidence: how long each phase of one mode takes when the machine is healthy.

The phases are judged together, by a Gaussian. A quicker pace shortens them all and is usual, while
one phase that is a little late by itself is not. Waits have no say.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_monitor.base.arrays import Doubles, Flags

PACE = "cycle.pace"
OTHER_PACE = 0.3  # Most phases differ from their usual durations by this share.
WAIT_OFFSET = 0.02  # This share of the longest wait keeps the logarithm of no wait finite.


def phase_input(phase: int) -> str:
    return f"cycle.phase{phase + 1}"


class Delay(NamedTuple):
    """The phase whose duration is the oddest."""

    phase: int
    score: float  # Above 1, the cycle's timing is unusual.
    words: str


class Durations(NamedTuple):
    """Bundles store the fields by these names."""

    names: NDArray[Any]  # Each phase has a few words by which people can tell it.
    waits: Flags
    longest: Doubles  # No phase took longer in training.
    means: Doubles
    # This is the inverse of the covariance, scaled so that 1 is the limit. It is 0 for a wait.
    precision: Doubles

    def completed(self, durations: Doubles, are_timed: Flags) -> Doubles:
        """A phase that could not be timed gets the duration that the others imply."""
        unknown = ~are_timed & ~self.waits
        if not unknown.any():
            return durations
        change = np.where(unknown, 0, durations - self.means)
        pull = self.precision[unknown] @ change
        change[unknown] = -np.linalg.solve(self.precision[np.ix_(unknown, unknown)], pull)
        completed: Doubles = self.means + change
        return completed

    def as_inputs(self, durations: Doubles) -> dict[str, float]:
        """A wait explains how far the signals have settled, which soon stops changing."""
        settled = np.log(durations.clip(0, self.longest) + WAIT_OFFSET * self.longest + 1e-9)
        values = np.where(self.waits, settled, durations).tolist()
        inputs = {phase_input(phase): value for phase, value in enumerate(values)}
        return inputs | {PACE: float(durations[~self.waits].sum())}

    def oddest(self, durations: Doubles) -> Delay:
        change = durations - self.means
        pull = self.precision @ change
        weights = np.where(self.waits, np.inf, self.precision.diagonal())
        phase = int((pull**2 / weights).argmax())
        # The other phases imply this duration. If the pace itself is odd, they share the blame.
        usual = durations[phase] - pull[phase] / weights[phase]
        score = float(pull @ change)
        if score - pull[phase] ** 2 / weights[phase] > max(1, score / 2):
            phase = int(np.abs(np.where(self.waits, 0, change)).argmax())
            usual = self.means[phase]
        # A change of the pace as a whole is no one phase's doing.
        shares = (change / np.maximum(self.means, 1e-9))[~self.waits]
        if len(shares) > 1 and abs(np.median(shares)) > OTHER_PACE:
            work = [float(each[~self.waits].sum()) for each in (durations, self.means)]
            return Delay(phase, score, _in_words("the work", *work))
        return Delay(phase, score, _in_words(self.names[phase], durations[phase], usual))


def _in_words(name: str, took: float, usual: float) -> str:
    """The figures have as many decimals as show their difference."""
    decimals = int(np.clip(np.ceil(-np.log10(abs(took - usual) + 1e-9) + 0.5), 1, 4))
    return f"{name} took {took:.{decimals}f} s, usually {max(usual, 0):.{decimals}f}"
