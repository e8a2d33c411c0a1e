"""Recognises a fault that is of a known kind, but worse than any in training.

Such a window lies on the line from the healthy state through the worst known one, further out. Its
*position* on that line is 0 when healthy and 1 at the worst known state.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.machine import Machine, State
from edge_monitor.inference.evidence import find_evidence
from edge_monitor.inference.profile import LeftOut, Profile
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.protocol.messages import SEVERITIES, Verdict
from edge_monitor.windows.quality import is_clipped

LEAST_POSITION = 1.5  # The worst known state itself scatters nearly this far.
SURE = 4  # A difference of this many standard errors is no chance.
CONFIDENCE = 0.95  # Training has no such fault, so this cannot be calibrated.
# An edge that moves far no longer changes a shape in proportion. This share of the sensors may be
# off the line for that reason.
MAX_DISTORTED = 0.5


class WorstState(NamedTuple):
    component: str
    number: int  # This and `healthy` are numbered through all components.
    healthy: int
    reported: State  # A fault that is worse still is reported as this.


class Overshoot(NamedTuple):
    """A fault beyond training."""

    worst: WorstState
    distorted: LeftOut  # The fault has taken these sensors off the line.
    novelty: float  # This much remains once the fault is accounted for.


class BeyondTraining:
    def __init__(self, machine: Machine, screen: Screen) -> None:
        self._screen = screen
        self._worst = _worst_states(machine, screen.profile)

    def account_for(self, window: Screened) -> list[Overshoot]:
        """Finds such faults, and then sets aside what they do to the window's sensors."""
        overshoots = self._find(window)
        if overshoots:
            window.unfamiliar = frozenset().union(*(each.distorted for each in overshoots))
            for sensor in _merely_out_of_range(window):
                del window.problems[sensor]
            self._screen.update_novelty(window)
        return overshoots

    def verdict(self, window: Screened, overshoot: Overshoot) -> Verdict:
        worst = overshoot.worst
        state = worst.reported
        evidence = find_evidence(self._screen, window, worst.number, worst.healthy)
        return Verdict(state.name, state.severity, CONFIDENCE, evidence, beyond_training=True)

    def _find(self, window: Screened) -> list[Overshoot]:
        """For each component that has one, the fault beyond training that fits best."""
        broken = window.broken - _merely_out_of_range(window)
        if len(broken) > self._screen.calibration.most_left_out:
            return []
        found = [each for worst in self._worst if (each := self._fit(window, worst, broken))]
        worst_fit_first = sorted(found, key=lambda each: (-len(each.distorted), -each.novelty))
        return [*{each.worst.component: each for each in worst_fit_first}.values()]

    def _fit(self, window: Screened, worst: WorstState, broken: LeftOut) -> Overshoot | None:
        """Leaves out the oddest sensors until the window is usual but for its position."""
        profile = window.profile
        line = profile.state_means[worst.number] - profile.state_means[worst.healthy]
        change = window.described - profile.state_means[worst.healthy]
        sensors = range(len(self._screen.inputs))
        left_out = broken
        while True:
            contrast = profile.contrast(left_out, worst.number, worst.healthy)
            position, error = _position(contrast, change, line)
            if position <= max(LEAST_POSITION, 1 + SURE * error):
                return None
            as_if_known = window.described - (position - 1) * line
            others = [sensor for sensor in sensors if sensor not in left_out]
            choices = [left_out, *(left_out | {sensor} for sensor in others)]
            distances = profile.distances(as_if_known[None], choices)[:, 0]
            novelty = distances[0] / self._screen.calibration.usual
            if novelty <= 1:
                break
            left_out |= {others[distances[1:].argmin()]}
            if len(left_out) > MAX_DISTORTED * len(sensors):
                return None
        # The finding must not rest on one sensor that the others contradict.
        for contrast in profile.contrasts(left_out, worst.number, worst.healthy)[1:]:
            without, error = _position(contrast, change, line)
            if without < LEAST_POSITION and position - without > SURE * error:
                return None
        return Overshoot(worst, left_out - broken, novelty)


def _merely_out_of_range(window: Screened) -> set[int]:
    """A reading out of range may be the very sign of such a fault, unless it is absurd."""
    return {
        sensor
        for sensor, problem in window.problems.items()
        if problem.reason == "out_of_range" and not is_clipped(sensor, window.measures)
    }


def _position(contrast: Doubles, change: Doubles, line: Doubles) -> tuple[float, float]:
    """Where a window lies on the line, and the standard error of that."""
    separation = float(contrast @ line)
    if separation <= 1e-9:
        return 0.0, np.inf
    return float(contrast @ change) / separation, separation**-0.5


def _worst_states(machine: Machine, profile: Profile) -> list[WorstState]:
    """Of each component, the trained faults of the highest severity."""
    found = []
    components = zip(machine.components.items(), profile.parts, profile.known, strict=True)
    for (name, component), part, known in components:
        states = dict(zip(part.tolist(), component.states, strict=True))
        ranks = {number: SEVERITIES.index(state.severity) for number, state in states.items()}
        healthy = int(part[0])
        highest = max(ranks[number] for number in known)
        if not highest or healthy not in known:
            continue
        # Where the description has a worse state that training lacked, the fault is at least that.
        worse = [number for number in states if ranks[number] > highest]
        next_worse = min(worse, key=ranks.__getitem__, default=None)
        found += [
            WorstState(name, number, healthy, states[next_worse or number])
            for number in known
            if ranks[number] == highest
        ]
    return found
