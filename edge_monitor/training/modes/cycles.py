"""Learns the patterns of a recording's cycles, and tells whether they vary at all."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Flags, Integers
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.phases.frames import Guides, Signal, holes_of
from edge_monitor.phases.pattern import NO_LIMIT, Habits, Pattern, Patterns
from edge_monitor.phases.pauses import with_pauses
from edge_monitor.training.examples import Examples
from edge_monitor.training.modes.find import (
    LEAST_WINDOWS,
    split_in_two,
)
from edge_monitor.training.modes.guides import (
    CYCLES_LOOKED_AT,
    Cycle,
    coarser,
    guides_of,
    learn_guides,
)
from edge_monitor.training.modes.offsets import draw_offsets
from edge_monitor.training.modes.pattern import Learnt, learn_pattern, match_costs

ENOUGH_WINDOWS = 500  # The modes are looked for in so many,
ENOUGH_CYCLES = 200  # and a mode's pattern is learnt from so many.
ENOUGH_FOR_VARIANTS = 2000
ENOUGH_EDGES = 3
TYPICAL_SHARE = 0.25
MAX_FOUND_MODES = 8
MAX_VARIANTS = 3
LEAST_IN_VARIANT = 4
HARDLY_FOUND = 0.63  # Matching such a cycle costs this share of the limit.
MOST_ODD = 0.6  # If more than this share would hardly be found, the signals cannot find cycles.
ENOUGH_HEALTHY = 50
MARGIN = 0.05  # A cycle comes with this share of `seconds` from before its mark.
LONGEST_CYCLE = 6  # The samples after so many times `seconds` are not looked at.
SLOW_SENSOR = 0.1  # A sensor is slow if its period is over this share of `seconds`.
# Cycles vary if, in this share of them, edges are off by this share of `seconds` and these steps.
OFTEN = 0.05
LEAST_VARIATION = 0.0025
LEAST_STEPS = 1.5
NEARLY_WHOLE = 0.98  # Three quarters of the cycles of a fixed machine last this share of `seconds`.
LONGEST_QUANTILE = 0.99
HOLE_QUANTILE = 0.75
BETWEEN = 0.1  # This share of `seconds` between two cycles is a silence or a wait.


def healthiest(labels: Integers) -> Flags:
    """The healthy windows or, where those are few, the ones with the fewest faults."""
    faults = np.count_nonzero(labels, axis=1)
    enough = min(ENOUGH_HEALTHY, len(faults) // 4 + 1)
    chosen: Flags = faults <= np.sort(faults)[enough - 1]
    return chosen


def thinned(chosen: Integers, enough: int) -> Integers:
    """They are drawn at random, since recipes may well take turns."""
    return np.sort(np.random.default_rng(0).permutation(chosen)[:enough])


class LearntMode(NamedTuple):
    chosen: Integers  # Its own pattern was learnt from these examples.
    learnt: Learnt
    variants: tuple[Pattern, ...] = ()


class CycleLearner:
    def __init__(
        self, examples: Examples, machine: Machine, inputs: list[Input], tags: list[str]
    ) -> None:
        self._examples = examples
        self._recording = recording = examples.recording
        self._rows = examples.cycles()[0]
        self._seconds = seconds = machine.window.seconds
        self._sensors = [each.sensor for each in inputs]
        self._offsets = draw_offsets(recording)
        self._times = recording.times(None, 0.0, 0.0)
        rates = [recording.hz(sensor) for sensor in self._sensors]
        periods = [1 / hz for hz in rates if 1 / hz <= SLOW_SENSOR * seconds]
        self._period = max(periods, default=1 / rates[0])
        candidates = [
            number
            for number, name in enumerate(self._sensors)
            if name not in tags and machine.sensors[name].kind != "condition"
        ]
        some = thinned(np.arange(len(examples)), CYCLES_LOOKED_AT)
        cycles = [self._cycle(n, range(len(inputs))) for n in some]
        guides = learn_guides(cycles, seconds, candidates)
        # With none, the fastest sensor at least shows where the samples pause.
        self._guides = guides or guides_of([0], [math.inf], rates[0], seconds)
        if guides and self._edges_with(guides, some) < ENOUGH_EDGES:
            choices = (guides, coarser(guides))
            self._guides = max(choices, key=lambda each: self._edges_with(each, some))

    def learn_mode(self, examples: Integers) -> LearntMode:
        """The faulty cycles get their say in `with_variants`."""
        return self._learn(thinned(self._typical(examples), ENOUGH_CYCLES))

    def learn_modes(self) -> list[LearntMode]:
        """With no tag: splits the cycles at each gap between them, until none is left."""
        everything = thinned(self._typical(np.arange(len(self._examples))), ENOUGH_WINDOWS)
        waiting = [everything]
        modes: list[LearntMode] = []
        while waiting:
            mode = self._learn(waiting.pop())
            chosen = mode.chosen
            labels = self._examples.labels[chosen]
            cycles = self._guided(chosen)
            beyond = split_in_two(self._guides, cycles, mode.learnt.phases, labels, len(everything))
            if beyond is None or len(modes) + len(waiting) + 2 > MAX_FOUND_MODES:
                modes.append(mode)
            else:
                waiting += [chosen[beyond], chosen[~beyond]]
        return sorted(modes, key=lambda mode: mode.chosen[0])

    def with_variants(self, modes: list[LearntMode], examples: Integers) -> list[LearntMode]:
        """Those of the examples that would hardly be found get patterns of their own."""
        examples = thinned(examples, ENOUGH_FOR_VARIANTS)
        cycles = self._guided(examples)
        patterns = [mode.learnt.pattern for mode in modes]
        costs = np.array([match_costs(self._guides, p, cycles, self._seconds) for p in patterns])
        is_odd = costs.min(0) > HARDLY_FOUND
        return [
            self._with_variants(mode, examples[is_odd & (costs.argmin(0) == number)])
            for number, mode in enumerate(modes)
        ]

    def have_one_length(self) -> bool:
        lengths = np.quantile(self._recording.cycle_seconds()[self._rows], [OFTEN, 1 - OFTEN])
        return bool(np.abs(lengths / self._seconds - 1).max() < 1 - NEARLY_WHOLE)

    def is_fixed(self, mode: LearntMode) -> bool:
        """Whether the cycles all last `seconds`, and only faults move their edges."""
        seconds = self._seconds
        if np.quantile(self._recording.durations()[self._rows], 0.25) < NEARLY_WHOLE * seconds:
            return False
        times = np.array(
            [with_pauses(each.actual[1:-1], each.pauses) for each in mode.learnt.phases]
        )
        fits = mode.learnt.costs <= HARDLY_FOUND  # The edges of the others may lie anywhere.
        times = times[fits]
        if not times.size:
            # Without edges, only the time from mark to mark can tell.
            lengths = np.quantile(self._recording.cycle_seconds()[self._rows], [OFTEN, 1 - OFTEN])
            return bool(np.ptp(lengths) < BETWEEN * seconds or mode.learnt.pattern.limit <= 0)
        if np.median(times[:, -1]) > seconds:
            return False
        for states in self._examples.labels[mode.chosen[fits]].T:
            for state in np.unique(states):
                times[states == state] -= np.median(times[states == state], axis=0)
        tolerance = max(LEAST_VARIATION * seconds, LEAST_STEPS * self._guides.step)
        # A phase of another length moves every later edge, and so always the last.
        is_off = np.abs(times) > tolerance
        return bool((is_off[:, -1] | (is_off.mean(1) > 0.5)).mean() <= OFTEN)

    def patterns(self, modes: list[LearntMode]) -> Patterns:
        rows = np.concatenate([self._rows[mode.chosen] for mode in modes])
        ends = np.array([phases.end for mode in modes for phases in mode.learnt.phases])
        sent = np.array([self._sent(row) for row in rows])
        until_next = np.diff(self._times, append=math.inf)[rows]
        pause = BETWEEN * self._seconds
        is_file_per_cycle = self._recording.starts is None and self._recording.lasted is not None
        holes = [np.diff(holes_of(c[0])).max(initial=0) for c in self._guided(modes[0].chosen)]
        habits = Habits(
            longest=float(np.quantile(ends, LONGEST_QUANTILE)),
            falls_silent=is_file_per_cycle or bool((until_next > sent + pause).mean() > 0.5),
            waits_between=bool((sent > ends + pause).mean() > OFTEN),
            usual_hole=float(np.quantile(holes, HOLE_QUANTILE)),
            is_regular=len(modes) == 1 and self.is_fixed(modes[0]),
        )
        known = [mode.learnt.pattern._replace(mode=n) for n, mode in enumerate(modes)]
        known += [each._replace(mode=n) for n, mode in enumerate(modes) for each in mode.variants]
        return Patterns(self._guides, known, habits)

    def _learn(self, chosen: Integers, length: float = 0.0) -> LearntMode:
        healthy = healthiest(self._examples.labels[chosen])
        cycles = self._guided(chosen)
        learnt = learn_pattern(self._guides, cycles, healthy, self._seconds, self._period, length)
        return LearntMode(chosen, learnt)

    def _edges_with(self, guides: Guides, chosen: Integers) -> int:
        cycles = [self._cycle(example, guides.sensors) for example in chosen]
        healthy = healthiest(self._examples.labels[chosen])
        learnt = learn_pattern(guides, cycles, healthy, self._seconds, self._period)
        return len(learnt.pattern.edges.times)

    def _typical(self, examples: Integers) -> Integers:
        """The healthy ones, unless they are too few to show how the machine varies."""
        healthy = examples[~self._examples.labels[examples].any(1)]
        return (
            healthy
            if len(healthy) >= max(TYPICAL_SHARE * len(examples), LEAST_WINDOWS)
            else examples
        )

    def _with_variants(self, mode: LearntMode, odd: Integers) -> LearntMode:
        is_odd = mode.learnt.costs > HARDLY_FOUND
        if is_odd.mean() > MOST_ODD:
            pattern = mode.learnt.pattern._replace(limit=NO_LIMIT, slope_limit=NO_LIMIT)
            return mode._replace(learnt=mode.learnt._replace(pattern=pattern))
        if is_odd.sum() >= LEAST_IN_VARIANT:
            mode = self._learn(mode.chosen[~is_odd])
        odd = thinned(odd, ENOUGH_CYCLES)
        variants: list[Pattern] = []
        while len(odd) >= LEAST_IN_VARIANT and len(variants) < MAX_VARIANTS:
            variant = self._learn(odd, mode.learnt.pattern.seconds).learnt
            is_odd = variant.costs > HARDLY_FOUND
            if np.count_nonzero(~is_odd) < LEAST_IN_VARIANT:
                break
            variants.append(variant.pattern)
            odd = odd[is_odd]
        return mode._replace(variants=tuple(variants))

    def _guided(self, chosen: Integers) -> list[Cycle]:
        return [self._cycle(example, self._guides.sensors) for example in chosen]

    def _sent(self, row: int) -> float:
        """For how many seconds samples went on after the row's mark."""
        fastest = self._sensors[0]
        return len(self._recording.cycle(row)[fastest]) / self._recording.hz(fastest)

    def _cycle(self, example: int, sensors: Iterable[int]) -> Cycle:
        """It begins a little before its mark, if the cycle before it leads up to that."""
        recording = self._recording
        row = self._rows[example]
        own = recording.cycle(row)
        gap = self._times[row] - self._times[row - 1] - self._sent(row - 1) if row else math.inf
        before = recording.cycle(row - 1) if abs(gap) < self._period / 2 else None
        signals = []
        for name in (self._sensors[sensor] for sensor in sensors):
            hz = recording.hz(name)
            margin = (
                before[name][-math.ceil(MARGIN * self._seconds * hz) :] if before else own[name][:0]
            )
            values = own[name][: math.ceil(LONGEST_CYCLE * self._seconds * hz)]
            signals.append(
                Signal(
                    np.concatenate([margin, values]),
                    hz,
                    self._offsets[name][row] - len(margin) / hz,
                )
            )
        return signals
