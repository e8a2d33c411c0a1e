"""Decides, from one component's recent observations, which state its alert should show.

A *spell* is an unbroken run of observations that show some trouble, and a *lull* is a run that
does not. The numbers below are the defaults, in cycles. Sliding windows overlap, so they are
counted in whole window lengths, and the numbers grow with a longer `raise_after`.

A trouble begins when
- its spell has lasted for the raise delay (2), or
- it has come in 4 of the last 13 observations, however they were spread.

A trouble ends when its lull has lasted long enough:
- if it was steady, until the observations agree on something else (2), or for 8 at most;
- if it kept coming back, for five times its longest earlier lull, between 8 and 20.

A worse state counts as showing every milder trouble. The alert rises to the worst trouble that
has begun. When the trouble that it shows has ended, it falls to the worst that has not.

What always holds:
- The decision follows from the history and the present alert alone, so a restart changes nothing.
- One odd observation neither begins a trouble, nor ends one, nor makes it intermittent.
- The history stays short, because like observations in a row are stored as one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from edge_monitor.config.machine import State
from edge_monitor.protocol.messages import SEVERITIES, Alert, Evidence

# These are counted in independent observations, which `AlertRule` converts to windows.
OFTEN = 4
RECENT = 13
STEADY = 8
LONGEST_HOLD = 20
REMEMBERED = 40

HOLD_PER_LULL = 5


class Observation(NamedTuple):
    """What one window, or a run of like windows, says about a component or about the data.

    It is stored as an array in the runtime state, so a new field goes last and has a default.
    """

    state: State
    confidence: float = 1.0
    evidence: Evidence | None = None
    detail: str = ""
    windows: float = 1.0  # An aborted cycle counts as a part of one.
    beyond_training: bool = False
    # These three describe a trouble with the data, as the fields of `Alert` do.
    cause: str = ""
    sensors: tuple[str, ...] = ()
    components: tuple[str, ...] = ()
    # These two are set only in the store, on the last of a list. See `Alerts.sightings`.
    unknown_windows: float = 0.0
    running_until: float | None = None

    @classmethod
    def shown_by(cls, alert: Alert) -> "Observation":
        return cls(
            State(alert.state, alert.severity),
            beyond_training=alert.beyond_training,
            cause=alert.cause,
            sensors=alert.sensors,
            components=alert.components,
        )

    @property
    def is_healthy(self) -> bool:
        return self.state.severity == "ok"

    @property
    def rank(self) -> tuple[int, bool]:
        """Orders observations from healthy to worst."""
        return SEVERITIES.index(self.state.severity), self.beyond_training

    @property
    def trouble(self) -> tuple[object, ...]:
        """Is equal for observations that are no news after each other, whatever their wording."""
        return self.state.name, self.beyond_training, self.cause, self.sensors, self.components

    def shows(self, other: "Observation") -> bool:
        """Whether this is the other's trouble, or a worse one."""
        return self.trouble == other.trouble or self.rank > other.rank


class Run(NamedTuple):
    """A spell of some trouble, or a lull."""

    is_spell: bool
    windows: float


class AlertRule:
    """All three arguments count windows. `overlap` is the number that one instant appears in."""

    def __init__(self, to_raise: int, to_clear: int, overlap: int = 1) -> None:
        self.history: list[Observation] = []  # The oldest is first.
        self._to_raise = to_raise
        self._to_clear = to_clear
        self._overlap = overlap
        # A spell that is too short to raise an alert must not be `OFTEN` by itself.
        self._longest_brief_spell = max(to_raise - 1, 1)
        self._unit = max(overlap, self._longest_brief_spell / 2)
        self._remembered = max(REMEMBERED * self._unit, to_clear)

    def observe(self, observation: Observation) -> None:
        history = self.history
        if history and history[-1].trouble == observation.trouble:
            windows = min(history.pop().windows + observation.windows, self._remembered)
            observation = observation._replace(windows=windows)
        history.append(observation)
        if len(history) > 1:
            self.history = [*self._newest(self._remembered)][::-1]

    def establish(self, observation: Observation) -> None:
        """Take a trouble that has lasted already as steady, whatever came before it."""
        self.history = [observation._replace(windows=self._remembered)]

    def forget(self) -> None:
        self.history = []

    def forget_old_troubles(self) -> None:
        """With no alert active, a fault that follows steady health is a new one."""
        newest = self.history[-1]
        if newest.is_healthy and _lasted(newest.windows, STEADY * self._unit):
            self.history = [newest]

    def decide(self, alert: Alert | None) -> Observation | None:
        """The observation that the alert must now show, or None if it stays as it is."""
        if not self.history:
            return None
        if not alert or not alert.active:
            troubles = [each for each in self.history if not each.is_healthy]
            return self._worst_begun(troubles) if troubles else None
        present = Observation.shown_by(alert)
        if worse := self._worst_begun([each for each in self.history if each.rank > present.rank]):
            return worse
        if self._has_ended(self._runs_of(present)):
            return self._successor(present)
        return None

    def _worst_begun(self, troubles: list[Observation]) -> Observation | None:
        for rank in sorted({each.rank for each in troubles}, reverse=True):
            runs = self._runs(each.rank >= rank for each in reversed(self.history))
            if runs[0].is_spell and _lasted(runs[0].windows, self._to_raise):
                return self._mildest(rank, within=self._to_raise)
            if self._comes_often(runs) and not self._has_ended(runs):
                return self._mildest(rank, within=RECENT * self._unit)
        return None

    def _comes_often(self, runs: list[Run]) -> bool:
        """A long spell counts as a brief one, or an odd verdict after a repair would raise."""
        shown = 0.0
        left = RECENT * self._unit
        for run in runs:
            if left <= 0:
                break
            if run.is_spell:
                shown += min(run.windows, left, self._longest_brief_spell)
            left -= run.windows
        return _lasted(shown, OFTEN * self._unit)

    def _has_ended(self, runs: list[Run]) -> bool:
        latest, *earlier = runs
        if latest.is_spell:
            return False
        if hold := self._hold(earlier):
            return _lasted(latest.windows, hold)
        return self._newest_agree() or _lasted(latest.windows, STEADY * self._unit)

    def _hold(self, runs: list[Run]) -> float:
        """How long a lull must be to end a trouble that kept coming back, or 0 if it was steady.

        The first of `runs` is the trouble's latest spell.
        """
        if self._to_clear == 1:  # The user has asked to clear at once.
            return 0
        spells: list[float] = []
        lulls: list[float] = []
        for run in runs:
            (spells if run.is_spell else lulls).append(run.windows)
            if run.is_spell and _lasted(run.windows, STEADY * self._unit):
                break
        lulls_between = lulls[: len(spells) - 1]
        if min(sum(lulls_between), sum(spells[1:])) <= self._overlap:  # That is one odd instant.
            return 0
        hold = max(HOLD_PER_LULL * max(lulls_between), STEADY * self._unit)
        return min(hold, LONGEST_HOLD * self._unit)

    def _successor(self, ended: Observation) -> Observation | None:
        """The worst trouble that goes on, or else health, or None while neither is clear."""
        newest = self.history[-1]
        recent = self._tally(RECENT * self._unit)
        for other in sorted(recent, key=lambda each: (each.rank, each.windows), reverse=True):
            if other.is_healthy or other.shows(ended):
                continue
            if other.trouble == newest.trouble and self._newest_agree():
                return newest
            # The same state for another cause is minor news, so it needs more to bear it out.
            same_state = other.state.name == ended.state.name
            needed = OFTEN * self._unit if same_state else self._overlap + 1
            if _lasted(other.windows, needed) and not self._has_ended(self._runs_of(other)):
                return other
        any_trouble = self._runs(not each.is_healthy for each in reversed(self.history))
        if newest.is_healthy and self._newest_agree() and self._has_ended(any_trouble):
            return newest
        return None

    def _newest_agree(self) -> bool:
        newest = self.history[-1]
        return _lasted(newest.windows, self._to_clear if newest.is_healthy else self._to_raise)

    def _mildest(self, least_rank: tuple[int, bool], within: float) -> Observation:
        """Among equally mild troubles, the commonest is taken."""
        troubles = [each for each in self._tally(within) if each.rank >= least_rank]
        return min(troubles, key=lambda each: (each.rank, -each.windows))

    def _tally(self, within: float) -> list[Observation]:
        """The newest observation of each trouble, with the windows of all that are like it."""
        alike = defaultdict(list)
        for observation in self._newest(within):
            alike[observation.trouble].append(observation)
        return [
            group[0]._replace(windows=sum(each.windows for each in group))
            for group in alike.values()
        ]

    def _newest(self, windows: float) -> Iterator[Observation]:
        """The observations that reach into that many of the latest windows, newest first."""
        covered = 0.0
        for observation in reversed(self.history):
            yield observation
            covered += observation.windows
            if _lasted(covered, windows):
                return

    def _runs_of(self, trouble: Observation) -> list[Run]:
        return self._runs(each.shows(trouble) for each in reversed(self.history))

    def _runs(self, in_spell: Iterable[bool]) -> list[Run]:
        """The history as spells and lulls. The flags and the result both start with the newest."""
        flagged = zip(in_spell, reversed(self.history), strict=True)
        return [
            Run(is_spell, sum(observation.windows for _, observation in group))
            for is_spell, group in groupby(flagged, key=lambda pair: pair[0])
        ]


def _lasted(windows: float, needed: float) -> bool:
    """Compares to the nearest window, so that two cycles that were a little short are two."""
    return windows > needed - 0.5
