"""Decides, from one component's recent observations, which state its alert should show.

How it works. A *spell* is an unbroken run of observations that show some trouble, and a *lull* is
a run that does not. A worse state counts as showing every milder trouble. The numbers below are
the defaults, in cycles.

A trouble begins when
- its spell has lasted for the raise delay (2), or
- it has come 5 times in the last 17 observations.

A trouble ends when its lull has lasted long enough:
- if it was steady, until the observations agree on something else (2), or for 8 at most;
- if it was intermittent, for five times its longest earlier lull, and for 20 at most.

It was intermittent if it has come 5 times in the last 40, or has just raised the alert for a second
time in spells and lulls shorter than 8. A short burst of wrong verdicts is neither of these.

The alert rises to the worst trouble that has begun. When the trouble that it shows has ended, it
falls to the worst that has not.

Sliding windows overlap, so the numbers then count whole window lengths. They also grow with a
longer `raise_after`.

What always holds:
- The decision follows from the history and the present alert alone, so a restart changes nothing.
- One odd observation neither begins a trouble, nor ends one, nor makes it intermittent.
- The history stays short, because like observations in a row are stored as one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from msgspec import structs

from edge_monitor.alerts.observation import Observation, Rank
from edge_monitor.protocol.messages import Alert

# These count cycles or window lengths, which `AlertRule` converts to windows.
OFTEN = 5  # A trouble that comes this many times is intermittent.
RAREST = 4  # An intermittent trouble begins if it comes at least once in this many.
STEADY = 8  # A spell or a lull of this length is no flicker.
LONGEST_HOLD = 20
REMEMBERED = 40

HOLD_PER_LULL = 5  # An intermittent trouble ends with a lull this many times its longest one.


class Run(NamedTuple):
    """A spell of some trouble, or a lull."""

    is_spell: bool
    windows: float


class AlertRule:
    """The delays count windows. One instant appears in `overlap` windows."""

    def __init__(self, to_raise: int, to_clear: int, overlap: int = 1, often: int = OFTEN) -> None:
        self.history: list[Observation] = []  # The oldest is first.
        self._to_raise = to_raise
        self._to_clear = to_clear
        self._overlap = overlap
        self._longest_brief_spell = max(to_raise - 1, 1)  # A longer one raises the alert.
        # A brief spell must count as two times at most, however long the raise delay is.
        unit = max(overlap, self._longest_brief_spell / 2)
        self._often = often * unit
        self._recent = (RAREST * (often - 1) + 1) * unit
        self._steady = STEADY * unit
        self._longest_hold = LONGEST_HOLD * unit
        self._remembered = max(REMEMBERED * unit, to_clear)

    def observe(self, observation: Observation) -> None:
        history = self.history
        if history and history[-1].trouble == observation.trouble:
            windows = min(history[-1].windows + observation.windows, self._remembered)
            history[-1] = structs.replace(observation, windows=windows)
            if windows == self._remembered and len(history) > 1:
                del history[:-1]
        else:
            history.append(observation)
            self._forget_the_old()

    def establish(self, observation: Observation) -> None:
        """Take a trouble that has lasted already as steady, whatever came before it."""
        self.history = [structs.replace(observation, windows=self._remembered)]

    def forget(self) -> None:
        self.history = []

    def decide(self, alert: Alert | None) -> Observation | None:
        """The observation that the alert must now show, or None if it stays as it is."""
        if not self.history:
            return None
        self._forget_the_old()
        if not alert or not alert.active:
            troubles = [each for each in self.history if not each.is_healthy]
            return self._worst_begun(troubles) if troubles else None
        present = Observation.shown_by(alert)
        if worse := self._worst_begun([each for each in self.history if each.rank > present.rank]):
            return worse
        if self._has_ended(self._runs_of(present)):
            return self._successor(present)
        return None

    def _forget_the_old(self) -> None:
        self.history = [*self._newest(self._remembered)][::-1]

    def _worst_begun(self, troubles: list[Observation]) -> Observation | None:
        """Where the observations that begin a trouble differ, the mildest of them is taken."""
        for rank in sorted({each.rank for each in troubles}, reverse=True):
            runs = self._runs(each.rank >= rank for each in reversed(self.history))
            if runs[0].is_spell and _lasted(runs[0].windows, self._to_raise):
                return self._mildest(rank, within=self._to_raise)
            if self._comes_often(runs) and not self._has_ended(runs):
                return self._mildest(rank, within=self._recent)
        return None

    def _comes_often(self, runs: list[Run]) -> bool:
        """Only spells that began recently count, and so not that of a fault just repaired."""
        recent = []
        left = self._recent
        for run in runs:
            if not _lasted(left, run.windows):
                break
            recent.append(run)
            left -= run.windows
        return self._is_often(recent)

    def _is_often(self, runs: list[Run]) -> bool:
        """A long spell counts as a brief one, since the trouble came only once."""
        spells = (min(run.windows, self._longest_brief_spell) for run in runs if run.is_spell)
        return _lasted(sum(spells), self._often)

    def _has_come_back(self, runs: list[Run]) -> bool:
        """Whether two spells that would each raise the alert have a lull between that clears it."""
        runs = [*takewhile(lambda run: not _lasted(run.windows, self._steady), runs)]
        raising = [
            at
            for at, run in enumerate(runs)
            if run.is_spell and _lasted(run.windows, self._to_raise)
        ]
        between = runs[raising[0] : raising[-1]] if raising else []
        return any(not run.is_spell and _lasted(run.windows, self._to_clear) for run in between)

    def _has_ended(self, runs: list[Run]) -> bool:
        """Whether the trouble that has these spells and lulls is over."""
        latest, *earlier = runs
        if latest.is_spell:
            return False
        if hold := self._hold(earlier):
            return _lasted(latest.windows, hold)
        return self._newest_agree() or _lasted(latest.windows, self._steady)

    def _hold(self, runs: list[Run]) -> float:
        """How long a lull must be to end a trouble that kept coming back, or 0 if it was steady.

        The first of `runs` is the trouble's latest spell.
        """
        if self._to_clear == 1:  # The user has asked to clear at once.
            return 0
        episode = [*takewhile(self._is_within_episode, runs)]
        lulls = [run.windows for run in episode[:-1] if not run.is_spell]
        if not lulls or not (self._is_often(episode) or self._has_come_back(episode)):
            return 0
        return min(HOLD_PER_LULL * max(lulls), self._longest_hold)

    def _is_within_episode(self, run: Run) -> bool:
        return run.is_spell or not _lasted(run.windows, self._longest_hold)

    def _successor(self, ended: Observation) -> Observation | None:
        """The worst trouble that goes on, or else health, or None while neither is clear."""
        newest = self.history[-1]
        recent = self._tally(self._recent)
        for other in sorted(recent, key=lambda each: (each.rank, each.windows), reverse=True):
            if other.is_healthy or other.shows(ended):
                continue
            if other.trouble == newest.trouble and self._newest_agree():
                return newest
            # The same state for another cause is minor news, so it needs more to bear it out.
            same_state = other.state.name == ended.state.name
            needed = self._often if same_state else self._overlap + 1
            if _lasted(other.windows, needed) and not self._has_ended(self._runs_of(other)):
                return other
        any_trouble = self._runs(not each.is_healthy for each in reversed(self.history))
        if newest.is_healthy and self._newest_agree() and self._has_ended(any_trouble):
            return newest
        # Milder troubles may go on without any one of them recurring, as when sensors take turns.
        worst_recent = max(each.rank for each in recent)
        if worst_recent < ended.rank and self._comes_often(any_trouble):
            return self._mildest(worst_recent, within=self._recent)
        return None

    def _newest_agree(self) -> bool:
        newest = self.history[-1]
        return _lasted(newest.windows, self._to_clear if newest.is_healthy else self._to_raise)

    def _mildest(self, least_rank: Rank, within: float) -> Observation:
        """Among equally mild troubles, the commonest is taken."""
        troubles = [each for each in self._tally(within) if each.rank >= least_rank]
        return min(troubles, key=lambda each: (each.rank, -each.windows))

    def _tally(self, within: float) -> list[Observation]:
        """The newest observation of each trouble, with the windows of all that are like it."""
        alike = defaultdict(list)
        for observation in self._newest(within):
            alike[observation.trouble].append(observation)
        return [
            structs.replace(group[0], windows=sum(each.windows for each in group))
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
