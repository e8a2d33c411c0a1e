"""Sorts out the windows that can get no verdict, and says why. All trained detectors begin so."""

from collections.abc import Callable, Sequence

from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.judgement import Finding, Judgement
from edge_monitor.inference.rest import Rest
from edge_monitor.inference.screening import Screen, Screened
from edge_monitor.inference.skew import SkewCorrector
from edge_monitor.inference.timing import Timing
from edge_monitor.windows.quality import FROZEN, NO_DATA, SensorProblems
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.template import load_template
from edge_monitor.windows.window import Window

TWO_SOURCES = "two sources are sending as this asset; give each machine an asset of its own"
AT_REST = "the machine is at rest"
STALLED = "the machine stands still at working levels"
MARKED_BUT_STILL = "a cycle was marked, but the machine did not move"
NOT_AT_ITS_MARK = "the signals do not show a cycle at its mark"


class Triage:
    def __init__(self, bundle: Bundle, screen: Screen) -> None:
        self._screen = screen
        self._is_sliding = bool(bundle.manifest.machine.window.hop)
        self._rest = Rest(bundle.manifest, screen)
        # A cycle that varies has been brought to a common shape, and its timing is an input.
        is_fixed = not (self._is_sliding or bundle.manifest.machine.derived)
        self._timing = Timing(screen.profile) if is_fixed else None
        template = load_template(bundle)
        is_found = template or bundle.manifest.machine.derived
        self._skew = SkewCorrector(bundle, template, screen) if is_found else None
        self._no_cycle = "no cycle was found in the signals" if is_found else "no cycle mark came"

    def judge(
        self, windows: Sequence[Window], decide: Callable[[list[Screened]], list[Judgement]]
    ) -> list[Judgement]:
        """Screening and `decide` each take a batch, whose results are dealt out again in order."""
        cut = [window.streams for window in windows if window.streams]
        screened = iter(self._screen.screen(cut) if cut else [])
        outcomes = [
            self._admit(window, next(screened)) if window.streams else self._aborted(window.span)
            for window in windows
        ]
        admitted = [outcome for outcome in outcomes if isinstance(outcome, Screened)]
        decided = iter(decide(admitted) if admitted else [])
        return [each if isinstance(each, Judgement) else next(decided) for each in outcomes]

    def rehearse(self, window: Window) -> Screened:
        """Runs the slow first calls, and returns the made-up window as if it were a sound one."""
        (screened,) = self._screen.screen([window.streams])
        if self._timing:
            self._timing.lengthening(screened.values, frozenset())
        screened.problems = {}
        screened.novelty = 0.0
        return screened

    def refuse_too_few_sensors(self, screened: Screened) -> Judgement | None:
        if self._screen.can_spare(screened.broken):
            return None
        return self._refuse("too_few_sensors", [], screened.problems, screened)

    def refuse_changed_timing(self, screened: Screened) -> Judgement | None:
        """Gives no verdict for a cycle of other timing, and blames no sensor for seeming odd."""
        if causes := self.timing_reasons(screened):
            return self._refuse("changed_timing", causes, _dead_sensors(screened), screened)
        return None

    def timing_reasons(self, screened: Screened) -> list[str]:
        """There is one if the cycle's timing is not that of training."""
        # A machine whose timing varied in training does not become uncommon by that.
        if not self._timing or not self._screen.calibration.is_uncommon(screened.novelty):
            return []
        lengthening = self._timing.lengthening(screened.values, frozenset(_dead_sensors(screened)))
        if not lengthening:
            return []
        return [f"the cycle is {'longer' if lengthening > 0 else 'shorter'} than in training"]

    def _aborted(self, span: Span) -> Judgement:
        lasted = f"{span.end - span.start:.3g} s of {self._screen.seconds:g} s"
        cause = f"the cycle is shorter than in training: the next began after {lasted}"
        return Judgement("aborted", {}, [cause], {})

    def _admit(self, window: Window, screened: Screened) -> Screened | Judgement:
        if window.two_sources:
            return Judgement("two_sources", {}, [TWO_SOURCES], {})
        span = window.span
        if refusal := self._refuse_still(span, screened) or self._refuse_no_cycle(span, screened):
            return refusal
        if self._skew and self._screen.can_spare(screened.broken):
            screened = self._skew.correct(screened)
        screened.was_paused = window.was_paused
        return screened

    def _refuse_still(self, span: Span, screened: Screened) -> Judgement | None:
        """A machine that stands still says nothing of its sensors, except which are absent."""
        activity = self._rest.activity(screened)
        if activity == "running":
            return None
        absent = {i: problem for i, problem in screened.problems.items() if problem == NO_DATA}
        if activity == "stalled":
            return self._refuse("no_cycle", [STALLED], absent, screened)
        if self._is_sliding or span.kind == "unclaimed":
            return Judgement("idle", absent, [AT_REST], {})
        return self._refuse("no_cycle", [MARKED_BUT_STILL], absent, screened)

    def _refuse_no_cycle(self, span: Span, screened: Screened) -> Judgement | None:
        """Outside a cycle, ranges mean nothing, so only a dead sensor is surely at fault."""
        if span.kind == "unclaimed":
            return self._refuse("no_cycle", [self._no_cycle], _dead_sensors(screened), screened)
        if span.kind != "doubtful":
            return None
        short_of_samples = {
            sensor: problem
            for sensor, problem in screened.problems.items()
            if problem.reason in ("missing", "wrong_rate")
        }
        if not self._screen.can_spare(short_of_samples):
            return None  # That is why no cycle was found, and it will be reported instead.
        if screened.novelty <= 1 and screened.broken == short_of_samples.keys():
            return None  # The data is entirely usual, so the mark was right.
        if refusal := self.refuse_changed_timing(screened):
            return refusal
        dead = _dead_sensors(screened)
        lacks = self._screen.reasons({i: p for i, p in short_of_samples.items() if i not in dead})
        return self._refuse("no_cycle", [NOT_AT_ITS_MARK, *lacks], dead, screened)

    def _refuse(
        self, finding: Finding, causes: list[str], problems: SensorProblems, screened: Screened
    ) -> Judgement:
        """A switch that has tripped gets no verdict either, but it may well be the cause."""
        tripped = [f"{name} has tripped" for name in self._screen.names(screened.tripped)]
        return Judgement(finding, problems, causes + self._screen.reasons(problems) + tripped, {})


def _dead_sensors(screened: Screened) -> SensorProblems:
    """These have no sample at all, or one value throughout."""
    return {i: problem for i, problem in screened.problems.items() if problem in (NO_DATA, FROZEN)}
