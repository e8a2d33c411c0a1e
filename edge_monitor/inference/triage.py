"""Sorts out the windows that can get no verdict, and says why. All trained detectors begin so."""

from collections.abc import Callable, Sequence

from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.rest import Rest
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.skew import SkewCorrector
from edge_monitor.inference.timing import Timing
from edge_monitor.windows.quality import FROZEN, NO_DATA, SensorProblems
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.template import load_template
from edge_monitor.windows.window import Window

TWO_SOURCES = "two sources are sending as this asset; give each machine an asset of its own"
STALLED = "the machine stands still at working levels"
MARKED_BUT_STILL = "a cycle was marked, but the machine did not move"
NOT_AT_ITS_MARK = "the signals do not show a cycle at its mark"


class Triage:
    def __init__(self, bundle: Bundle, screen: Screen) -> None:
        self._screen = screen
        self._sliding = bool(bundle.manifest.machine.window.hop)
        self._rest = Rest(screen.inputs, screen.limits, screen.profile)
        self._timing = None if self._sliding else Timing(screen.profile)
        template = load_template(bundle)
        self._skew = SkewCorrector(bundle, template, screen) if template else None
        self._no_cycle = "no cycle was found in the signals" if template else "no cycle mark came"

    def judge(
        self, windows: Sequence[Window], decide: Callable[[list[Screened]], list[Judgement]]
    ) -> list[Judgement]:
        """`decide` is given the windows that are fit for a verdict, as one batch."""
        cut = [window.streams for window in windows if window.streams]
        screened = iter(self._screen.screen(cut) if cut else [])
        outcomes = [
            self._sort(window, next(screened)) if window.streams else self._aborted(window.span)
            for window in windows
        ]
        fit = [outcome for outcome in outcomes if isinstance(outcome, Screened)]
        decided = iter(decide(fit) if fit else [])
        return [each if isinstance(each, Judgement) else next(decided) for each in outcomes]

    def rehearse(self, window: Window) -> Screened:
        """Runs the slow first calls, and returns the made-up window as if it were a sound one."""
        (screened,) = self._screen.screen([window.streams])
        if self._timing:
            self._timing.lengthening(screened.values, frozenset())
        screened.problems = {}
        screened.novelty = 0.0
        return screened

    def refuse_changed_timing(self, window: Screened) -> Judgement | None:
        """Compared moment by moment, sound sensors seem odd in such a cycle, so none is blamed."""
        if not (timing := self.changed_timing(window)):
            return None
        dead = _dead_sensors(window)
        return Judgement("changed_timing", dead, [timing, *self._screen.reasons(dead)], {})

    def changed_timing(self, window: Screened) -> str:
        """In words, or empty if the cycle's timing is that of training."""
        # A machine whose timing varied in training does not become uncommon by that.
        if not self._timing or not self._screen.calibration.is_uncommon(window.novelty):
            return ""
        dead = frozenset(_dead_sensors(window))
        seconds = self._screen.seconds * self._timing.lengthening(window.values, dead)
        if not seconds:
            return ""
        way = "longer" if seconds > 0 else "shorter"
        return f"the cycle is about {float(f'{abs(seconds):.1g}'):g} s {way} than in training"

    def _aborted(self, span: Span) -> Judgement:
        lasted = f"{span.end - span.start:.3g} s of {self._screen.seconds:g} s"
        cause = f"the cycle is shorter than in training: the next began after {lasted}"
        return Judgement("aborted", {}, [cause], {})

    def _sort(self, window: Window, screened: Screened) -> Screened | Judgement:
        if window.two_sources:
            return Judgement("two_sources", {}, [TWO_SOURCES], {})
        if refusal := self._without_a_cycle(window.span, screened):
            return refusal
        if self._skew and len(screened.broken) <= self._screen.calibration.most_left_out:
            return self._skew.correct(screened)
        return screened

    def _without_a_cycle(self, span: Span, window: Screened) -> Judgement | None:
        """Outside a cycle, ranges mean nothing: only an absent or frozen sensor is at fault."""
        problems = window.problems.items()
        absent = {i: problem for i, problem in problems if problem == NO_DATA}
        dead = _dead_sensors(window)
        lacking = {i: each for i, each in problems if each.reason in ("missing", "wrong_rate")}
        activity = self._rest.activity(window.measures)
        if activity == "stalled":
            return self._refuse(STALLED, absent)
        if activity == "at_rest" and span.kind != "unclaimed" and not self._sliding:
            return self._refuse(MARKED_BUT_STILL, absent)
        if activity == "at_rest":
            return Judgement("idle", absent, ["the machine is at rest"], {})
        if span.kind == "unclaimed":
            return self._refuse(self._no_cycle, dead)
        if span.kind == "doubtful" and len(lacking) <= self._screen.calibration.most_left_out:
            if window.novelty <= 1 and len(window.broken) == len(lacking):
                return None  # The data is entirely usual, so the mark was right.
            reasons = [NOT_AT_ITS_MARK, *self._screen.reasons(lacking | dead)]
            return self.refuse_changed_timing(window) or Judgement("no_cycle", dead, reasons, {})
        return None

    def _refuse(self, cause: str, problems: SensorProblems) -> Judgement:
        return Judgement("no_cycle", problems, [cause, *self._screen.reasons(problems)], {})


def _dead_sensors(window: Screened) -> SensorProblems:
    return {i: problem for i, problem in window.problems.items() if problem in (NO_DATA, FROZEN)}


def too_few_sensors(screen: Screen, window: Screened) -> Judgement | None:
    if len(window.broken) <= screen.calibration.most_left_out:
        return None
    return Judgement("too_few_sensors", window.problems, screen.reasons(window.problems), {})
