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

It was intermittent if it has come 5 times in the last 40, or has just raised the alert for a third
time in spells and lulls shorter than 8. A short burst of wrong verdicts is neither of these.

The alert rises to the worst trouble that has begun. When the trouble that it shows has ended, it
falls to the worst that has not.

Sliding windows overlap, so the numbers then count whole window lengths. They also grow with a
longer `raise_after`.

What always holds:
- The decision follows from the observations and the alert alone, so a restart changes nothing.
- One odd observation neither begins a trouble, nor ends one, nor makes it intermittent.
- An observation of what the alert shows already never moves it.
"""

from itertools import takewhile

from edge_monitor.alerts.observation import Observation, Rank
from edge_monitor.alerts.recent import RecentObservations, Run, lasted
from edge_monitor.protocol.messages import Alert

# These count cycles or window lengths, which `AlertRule` converts to windows.
OFTEN = 5  # A trouble that comes this many times is intermittent.
RAREST = 4  # An intermittent trouble begins if it comes at least once in this many.
STEADY = 8  # A spell or a lull of this length is no flicker.
LONGEST_LULL_NEEDED = 20
REMEMBERED = 40
RETURNS = 2  # A fault that returns only once may just have needed a second repair.

LULL_FACTOR = 5  # An intermittent trouble ends with a lull this many times its longest one.


class AlertRule:
    """The delays count windows. One instant appears in `overlap` windows."""

    def __init__(self, to_raise: int, to_clear: int, overlap: int = 1, often: int = OFTEN) -> None:
        self._to_raise = to_raise
        self._to_clear = to_clear
        self._overlap = overlap
        self._longest_brief_spell = max(to_raise - 1, 1)  # A longer one raises the alert.
        # A brief spell must count as two times at most, however long the raise delay is.
        unit = max(overlap, self._longest_brief_spell / 2)
        self._often = often * unit
        self._lately = (RAREST * (often - 1) + 1) * unit
        self._steady = STEADY * unit
        self._longest_lull_needed = LONGEST_LULL_NEEDED * unit
        self.recent = RecentObservations(max(REMEMBERED * unit, to_clear))

    def decide(self, alert: Alert | None) -> Observation | None:
        """The observation that the alert must now show, or None if it stays as it is."""
        observations = self.recent.observations
        if not observations:
            return None
        if not alert or not alert.active:
            return self._worst_begun({each.rank for each in observations if not each.is_healthy})
        present = Observation.shown_by(alert)
        worse_ranks = {each.rank for each in observations if each.rank > present.rank}
        if worse := self._worst_begun(worse_ranks):
            return worse
        if self._has_ended(self._runs_of(present)):
            return self._successor(present)
        return None

    def _worst_begun(self, ranks: set[Rank]) -> Observation | None:
        """Where the observations that begin a trouble differ, the mildest of them is taken."""
        for rank in sorted(ranks, reverse=True):
            runs = self._runs_from(rank)
            if runs[0].is_spell and lasted(runs[0].windows, self._to_raise):
                return self._mildest(rank, within=self._to_raise)
            if self._comes_often(runs) and not self._has_ended(runs):
                return self._mildest(rank, within=self._lately)
        return None

    def _comes_often(self, runs: list[Run]) -> bool:
        """Only spells that began lately count, and so not that of a fault just repaired."""
        begun_lately = []
        left = self._lately
        for run in runs:
            if not lasted(left, run.windows):
                break
            begun_lately.append(run)
            left -= run.windows
        return self._is_often(begun_lately)

    def _is_often(self, runs: list[Run]) -> bool:
        """A long spell counts as a brief one, since the trouble came only once."""
        spells = (min(run.windows, self._longest_brief_spell) for run in runs if run.is_spell)
        return lasted(sum(spells), self._often)

    def _keeps_coming_back(self, runs: list[Run]) -> bool:
        """Whether lulls that would clear the alert have kept ending in spells that raise it."""
        runs = [*takewhile(lambda run: not lasted(run.windows, self._steady), runs)]
        raising = [
            at
            for at, run in enumerate(runs)
            if run.is_spell and lasted(run.windows, self._to_raise)
        ]
        between = runs[raising[0] : raising[-1]] if raising else []
        lulls = [run for run in between if not run.is_spell and lasted(run.windows, self._to_clear)]
        return len(lulls) >= RETURNS

    def _has_ended(self, runs: list[Run]) -> bool:
        """Whether the trouble that has these spells and lulls is over."""
        latest, *earlier = runs
        if latest.is_spell:
            return False
        if needed := self._lull_needed(earlier):
            return lasted(latest.windows, needed)
        return self._newest_agree() or lasted(latest.windows, self._steady)

    def _lull_needed(self, runs: list[Run]) -> float:
        """How long a lull must be to end a trouble that kept coming back, or 0 if it was steady.

        The first of `runs` is the trouble's latest spell.
        """
        if self._to_clear == 1:  # The user has asked to clear at once.
            return 0
        episode = [*takewhile(self._is_within_episode, runs)]
        # A lull at the episode's far end is only the time before the trouble first came.
        lulls = [run.windows for run in episode[:-1] if not run.is_spell]
        if not lulls or not (self._is_often(episode) or self._keeps_coming_back(episode)):
            return 0
        return min(LULL_FACTOR * max(lulls), self._longest_lull_needed)

    def _is_within_episode(self, run: Run) -> bool:
        return run.is_spell or not lasted(run.windows, self._longest_lull_needed)

    def _successor(self, ended: Observation) -> Observation | None:
        """The worst trouble that goes on, or else health, or None while neither is clear."""
        newest = self.recent.observations[-1]
        tally = self.recent.tally(self._lately)
        for other in sorted(tally, key=lambda each: (each.rank, each.windows), reverse=True):
            if other.is_healthy or other.shows(ended):
                continue
            if other.trouble == newest.trouble and self._newest_agree():
                return newest
            # The same state for another cause is minor news, so it needs more to bear it out.
            same_state = other.state.name == ended.state.name
            needed = self._often if same_state else self._overlap + 1
            if lasted(other.windows, needed) and not self._has_ended(self._runs_of(other)):
                return other
        any_trouble = self.recent.runs(lambda each: not each.is_healthy)
        if newest.is_healthy and self._newest_agree() and self._has_ended(any_trouble):
            return newest
        # Milder troubles may go on without any one of them recurring, as when sensors take turns.
        worst = max(each.rank for each in tally)
        if worst < ended.rank and self._comes_often(any_trouble):
            return self._mildest(worst, within=self._lately)
        return None

    def _newest_agree(self) -> bool:
        newest = self.recent.observations[-1]
        return lasted(newest.windows, self._to_clear if newest.is_healthy else self._to_raise)

    def _mildest(self, least_rank: Rank, within: float) -> Observation:
        """Among equally mild troubles, the commonest is taken."""
        troubles = [each for each in self.recent.tally(within) if each.rank >= least_rank]
        return min(troubles, key=lambda each: (each.rank, -each.windows))

    def _runs_of(self, trouble: Observation) -> list[Run]:
        return self.recent.runs(lambda each: each.shows(trouble))

    def _runs_from(self, least_rank: Rank) -> list[Run]:
        return self.recent.runs(lambda each: each.rank >= least_rank)
