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

# A fault is beyond training from half way to where the next state would lie, if the states were
# evenly spaced. That is never nearer than this, since the worst known state itself scatters.
LEAST_POSITION = 1.25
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
    least_position: float


class Overshoot(NamedTuple):
    """A fault beyond training."""

    worst: WorstState
    distorted: LeftOut  # The fault has taken these sensors off the line.
    novelty: float  # This much remains once the fault is accounted for.


class BeyondTraining:
    def __init__(self, machine: Machine, screen: Screen) -> None:
        self._screen = screen
        self._worst = _worst_states(machine, screen.profile)

    def account_for(self, screened: Screened) -> list[Overshoot]:
        """Finds such faults, and leaves out the sensors that they distort without blaming them."""
        overshoots = self._find(screened)
        if overshoots:
            screened.beyond_training = frozenset().union(*(each.distorted for each in overshoots))
            for sensor in _merely_out_of_range(screened):
                del screened.problems[sensor]
            self._screen.update_novelty(screened)
        return overshoots

    def verdict(self, screened: Screened, overshoot: Overshoot) -> Verdict:
        worst = overshoot.worst
        state = worst.reported
        evidence = find_evidence(self._screen, screened, worst.number, worst.healthy)
        return Verdict(state.name, state.severity, CONFIDENCE, evidence, beyond_training=True)

    def _find(self, screened: Screened) -> list[Overshoot]:
        """For each component that has one, the fault beyond training that fits best."""
        broken = screened.broken - _merely_out_of_range(screened)
        if not self._screen.can_spare(broken):
            return []
        found = [each for worst in self._worst if (each := self._fit(screened, worst, broken))]
        best: dict[str, Overshoot] = {}
        for each in sorted(found, key=lambda each: (len(each.distorted), each.novelty)):
            best.setdefault(each.worst.component, each)
        return list(best.values())

    def _fit(self, screened: Screened, worst: WorstState, broken: LeftOut) -> Overshoot | None:
        """Leaves out the oddest sensors until the window is usual but for its position."""
        profile = screened.profile
        line = profile.state_means[worst.number] - profile.state_means[worst.healthy]
        change = screened.described - profile.state_means[worst.healthy]
        sensors = range(len(self._screen.inputs))
        left_out = broken
        while True:
            contrast = profile.contrast(left_out, worst.number, worst.healthy)
            position, error = _position(contrast, change, line)
            if position <= max(worst.least_position, 1 + SURE * error):
                return None
            as_if_known = screened.described - (position - 1) * line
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
            if without < worst.least_position and position - without > SURE * error:
                return None
        return Overshoot(worst, left_out - broken, novelty)


def _merely_out_of_range(screened: Screened) -> set[int]:
    """A reading out of range may be the very sign of such a fault, unless it is absurd."""
    return {
        sensor
        for sensor, problem in screened.problems.items()
        if problem.reason == "out_of_range" and not is_clipped(sensor, screened.measures)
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
    numbering = zip(profile.states_by_component, profile.trained_states, strict=True)
    for (name, component), (part, known) in zip(machine.components.items(), numbering, strict=True):
        states = dict(zip(part.tolist(), component.states, strict=True))
        ranks = {number: SEVERITIES.index(state.severity) for number, state in states.items()}
        healthy = int(part[0])
        highest = max(ranks[number] for number in known)
        if not highest or healthy not in known:
            continue
        # Where the description has a worse state that training lacked, the fault is at least that.
        worse = [number for number in states if ranks[number] > highest]
        steps = len({ranks[number] for number in known}) - 1
        least_position = max(LEAST_POSITION, 1 + 1 / steps / 2)
        for number in known:
            if ranks[number] == highest:
                reported = states[min(worse, key=ranks.__getitem__, default=number)]
                found.append(WorstState(name, number, healthy, reported, least_position))
    return found
