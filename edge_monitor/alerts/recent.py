"""One alert's recent observations, and the ways in which its rule looks at them.

The list stays short, because like observations in a row are stored as one. It is stored with every
bookmark, so that matters even for a healthy machine.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from msgspec import structs

from edge_monitor.alerts.observation import Observation


class Run(NamedTuple):
    """A spell is an unbroken run of observations that show some trouble, and a lull is none."""

    is_spell: bool
    windows: float


class RecentObservations:
    """It keeps those that reach into the latest `length` windows."""

    def __init__(self, length: float) -> None:
        self.observations: list[Observation] = []  # The oldest is first.
        self._length = length

    @property
    def newest(self) -> Observation | None:
        return self.observations[-1] if self.observations else None

    def add(self, observation: Observation) -> None:
        observations = self.observations
        if observations and observations[-1].trouble == observation.trouble:
            windows = min(observations.pop().windows + observation.windows, self._length)
            observation = structs.replace(observation, windows=windows)
        observations.append(observation)
        if len(observations) > 1:
            self.observations = [*self._reaching_into(self._length)][::-1]

    def fill_with(self, observation: Observation) -> None:
        """Take a trouble that has lasted already as steady, whatever came before it."""
        self.observations = [structs.replace(observation, windows=self._length)]

    def clear(self) -> None:
        self.observations = []

    def forget_brief_spell(
        self, shows_trouble: Callable[[Observation], bool], longest: float
    ) -> None:
        """Forget the spell that goes on now, unless it has lasted for more windows than that."""
        spell = [*takewhile(shows_trouble, reversed(self.observations))]
        if spell and _total(spell) <= longest:
            del self.observations[-len(spell) :]

    def runs(self, shows_trouble: Callable[[Observation], bool]) -> list[Run]:
        """The spells and lulls of a trouble, newest first."""
        groups = groupby(reversed(self.observations), key=shows_trouble)
        return [Run(is_spell, _total(group)) for is_spell, group in groups]

    def tally(self, within: float) -> list[Observation]:
        """The newest observation of each trouble, with the windows of all that are like it."""
        alike = defaultdict(list)
        for observation in self._reaching_into(within):
            alike[observation.trouble].append(observation)
        return [structs.replace(group[0], windows=_total(group)) for group in alike.values()]

    def _reaching_into(self, windows: float) -> Iterator[Observation]:
        """The observations that reach into that many of the latest windows, newest first."""
        covered = 0.0
        for observation in reversed(self.observations):
            yield observation
            covered += observation.windows
            if lasted(covered, windows):
                return


def lasted(windows: float, needed: float) -> bool:
    """Compares to the nearest window, so that two cycles that were a little short are two."""
    return windows > needed - 0.5


def _total(observations: Iterable[Observation]) -> float:
    return sum(observation.windows for observation in observations)
