"""The press at work: its shifts, its recipes, its operator, and what its sensors read."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.simulation.circuit import BAR, LITRES_PER_MINUTE, MILLIMETRE
from edge_monitor.simulation.physics import Oil
from edge_monitor.simulation.plant import Degradation, Simulator
from edge_monitor.simulation.press.heat import Tank
from edge_monitor.simulation.press.hydraulics import Hydraulics, Job, Recipe
from edge_monitor.simulation.scenario import Fault, random_faults
from edge_monitor.simulation.solver import HZ

RECIPES = {
    1: Recipe(bar=160, contact=280, depth=55, hold=4.0),
    2: Recipe(bar=110, contact=200, depth=40, hold=2.5),
    3: Recipe(bar=210, contact=320, depth=65, hold=6.0),
    4: Recipe(bar=185, contact=160, depth=80, hold=3.0),  # This one runs only when asked for.
}

HOUR = 3600
DAY = 24 * HOUR
FIRST_SHIFT = 1_767_592_800  # This is Monday, 5 January 2026, at 06:00 UTC.
SHIFT = 8 * HOUR
WORKING_DAYS = 5
REST_SECONDS = 60  # The time at rest comes in periods of this length.
ROOM = (18, 22)  # Each day has a temperature in this range.
BATCH_SECONDS = (600, 1800)  # A recipe runs for this long.

PACE = (0.8, 1.2)
MIN_WAIT = 2.0
MAX_WAIT = 30.0
USUAL_WAIT = 4.0  # This is the median of what a wait lasts beyond the shortest.
WAIT_SPREAD = 0.9  # This is the deviation of its logarithm.
PAUSED_SHARE = 0.1  # The operator also waits in the middle of this share of the cycles.
HARDNESS_DEVIATION = 0.01
MEAN_PERIOD = 21.0  # Cycles follow one another after about this many seconds.
MEAN_POWER = 650.0  # The pump then delivers about this many watts.

# Each sensor reads in steps of one over this number.
STEPS_PER_UNIT = {
    "PumpPressure": 10,
    "FilterPressure": 10,
    "RamPressure": 10,
    "Position": 20,
    "Flow": 20,
    "OilTemp": 10,
    "CoolerTemp": 10,
}


class Variation(NamedTuple):
    """What differs from cycle to cycle. The workpieces and the sensors' noise always do."""

    recipes: tuple[int, ...] = (1, 2, 3)
    pace: bool = True
    waits: bool = True  # Without waits, a timer starts the cycles at the description's interval.
    pauses: bool = True  # These are the waits within a cycle.
    warming: bool = True  # Without warming, the oil is held at 50 °C and the room at 20.
    shifts: bool = True  # Without shifts, the press works day and night.


VARIED = Variation()
FIXED = Variation((1,), pace=False, waits=False, pauses=False, warming=False, shifts=False)


class Period(NamedTuple):
    """Whole seconds of samples: a cycle and the wait after it, or a time at rest."""

    first: int  # Every sensor has its first sample at this epoch time.
    seconds: int
    streams: dict[str, Floats]
    sizes: dict[str, float]
    labels: list[int]
    start: float | None  # The cycle starts at this time in the first second. At rest it is None.
    ends: dict[str, float]  # Each phase ends this many seconds after the start.

    def moved(self, seconds: int) -> "Period":
        start = None if self.start is None else self.start + seconds
        return self._replace(first=self.first + seconds, start=start)


class Press(Simulator):
    name = "sim-press"
    degradations: ClassVar = {
        "seal": Degradation(
            "seal",
            "ml/min",
            limits=(0, 1000),
            healthy=(2, 3),
            states={"leaking": 30, "worn_out": 150},
        ),
        "pump": Degradation(
            "pump", "l/min", limits=(0, 8), healthy=(0.8, 1.2), states={"worn": 2.5, "worn_out": 5}
        ),
        "valve": Degradation(
            "valve", "s", limits=(0, 0.6), healthy=(0, 0.02), states={"slow": 0.1, "sticking": 0.3}
        ),
        "filter": Degradation(
            "filter",
            "bar",
            limits=(0.5, 25),
            healthy=(0.9, 1.1),
            states={"loaded": 3, "clogged": 8},
        ),
        "cooler": Degradation(
            "cooler", "%", limits=(0, 80), healthy=(0, 5), states={"fouled": 30, "blocked": 60}
        ),
    }
    noise: ClassVar = {
        "PumpPressure": 0.2,
        "FilterPressure": 0.2,
        "RamPressure": 0.2,
        "Position": 0.04,
        "Flow": 0.08,
        "OilTemp": 0.05,
        "CoolerTemp": 0.05,
    }

    def __init__(
        self, seed: int | list[int], variation: Variation = VARIED, sends_at_rest: bool = False
    ) -> None:
        """Unless it `sends_at_rest`, the sensors are silent for all but the ends of each stop."""
        super().__init__(seed)
        self.variation = variation
        self.now = FIRST_SHIFT  # The next period begins at this time.
        self.cycles = 0  # It has made this many, and the times of faults are counted in them.
        self._sends_at_rest = sends_at_rest
        oil = Oil(870.0, self.rng.uniform(1.3e9, 1.6e9), gas=0.001, transition=2e4)
        self._hydraulics = Hydraulics(oil)
        self._tank = Tank(self._draw_room(), is_held_warm=not variation.warming)
        self._delay = self.rng.uniform()  # The next cycle starts this long after `now`.
        self._batches: list[int] = []
        self._recipe = variation.recipes[0]
        self._batch_end = 0.0
        self._last_day_at_rest = -1
        # The circuit settles in a cycle that is not shown.
        self._hydraulics.set_condition(self.healthy_sizes, self._tank.fluidity)
        ends = self._hydraulics.work(Job(RECIPES[self._recipe], 1.0, 0.0, 1.0), start=0.0)
        self._hydraulics.finish(math.ceil(ends["return"] + MIN_WAIT))

    def run(self, faults: Sequence[Fault] = (), cycles: int | None = None) -> Iterator[Period]:
        """Goes on for so many more cycles, or without end."""
        for _ in itertools.count() if cycles is None else range(cycles):
            sizes = self._sizes(faults)
            while stop := self._seconds_to_shift():
                yield from self._stop(stop, sizes)
            yield self._cycle(sizes)

    def skip(self, seconds: float, faults: Sequence[Fault] = ()) -> None:
        """Lets time pass unseen, at next to no cost. The oil warms as in average work."""
        end = self.now + round(seconds)
        while (left := end - self.now) > 0:
            if stop := self._seconds_to_shift():
                self._rest(min(left, stop))
                continue
            to_shift_end = SHIFT - (self.now - FIRST_SHIFT) % DAY
            worked = min(left, to_shift_end if self.variation.shifts else SHIFT)
            self._tank.run(worked, MEAN_POWER, self._sizes(faults)["cooler"])
            self.now += worked
            self.cycles += round(worked / MEAN_PERIOD)

    def _sizes(self, faults: Sequence[Fault]) -> dict[str, float]:
        sizes = dict(self.healthy_sizes)
        half_way = np.array([self.cycles + 0.5])
        for fault in faults:
            sizes[fault.name] = float(fault.sizes(half_way, np.array([sizes[fault.name]]))[0])
        return sizes

    def _cycle(self, sizes: dict[str, float]) -> Period:
        hydraulics = self._hydraulics
        hydraulics.set_condition(sizes, self._tank.fluidity)
        delay = self._delay
        began = round(hydraulics.now)
        start = began + delay
        ends = {phase: end - start for phase, end in hydraulics.work(self._job(), start).items()}
        if self.variation.waits:
            length = ends["return"] + self._draw_wait()
        else:
            length = max(self.machine().window.seconds, ends["return"] + MIN_WAIT)
        seconds = int(delay + length)
        self._delay = delay + length - seconds
        *signals, power = hydraulics.finish(began + seconds)
        temperatures = self._tank.run(seconds, power.mean(), sizes["cooler"])
        streams = self._read(*signals, *temperatures)
        first = self.now
        self.now += seconds
        self.cycles += 1
        return Period(first, seconds, streams, sizes, self.labels(sizes), first + delay, ends)

    def _job(self) -> Job:
        variation = self.variation
        if self.now >= self._batch_end or self._recipe not in variation.recipes:
            # Every recipe has its turn before any has another.
            self._batches = [number for number in self._batches if number in variation.recipes]
            self._batches = self._batches or self.rng.permutation(variation.recipes).tolist()
            self._recipe = self._batches.pop()
            self._batch_end = self.now + self.rng.uniform(*BATCH_SECONDS)
        is_paused = variation.pauses and self.rng.uniform() < PAUSED_SHARE
        return Job(
            RECIPES[self._recipe],
            pace=self.rng.uniform(*PACE) if variation.pace else 1.0,
            pause=self._draw_wait() if is_paused else 0.0,
            hardness=self.rng.normal(1, HARDNESS_DEVIATION),
        )

    def _draw_wait(self) -> float:
        while (wait := MIN_WAIT + USUAL_WAIT * self.rng.lognormal(0, WAIT_SPREAD)) > MAX_WAIT:
            pass
        return wait

    def _draw_room(self) -> float:
        return self.rng.uniform(*ROOM) if self.variation.warming else sum(ROOM) / 2

    def _seconds_to_shift(self) -> int:
        """It is zero during a shift."""
        day, second = divmod(self.now - FIRST_SHIFT, DAY)
        weekday = day % 7
        if not self.variation.shifts or (weekday < WORKING_DAYS and second < SHIFT):
            return 0
        days = 1 if weekday + 1 < WORKING_DAYS else 7 - weekday
        return days * DAY - second

    def _stop(self, seconds: int, sizes: dict[str, float]) -> Iterator[Period]:
        """The motor is off, and a lock holds the ram at the top."""
        for passed in range(0, seconds, REST_SECONDS):
            length = min(REST_SECONDS, seconds - passed)
            first = self.now
            oil = self._rest(length)
            if self._sends_at_rest or not 0 < passed < seconds - 2 * REST_SECONDS:
                nothing = np.zeros(length * HZ)
                position = nothing + self._hydraulics.circuit.position
                streams = self._read(nothing, nothing, nothing, position, nothing, oil, oil)
                yield Period(first, length, streams, sizes, self.labels(sizes), None, {})

    def _rest(self, seconds: int) -> Doubles:
        if (day := (self.now - FIRST_SHIFT) // DAY) != self._last_day_at_rest:
            self._last_day_at_rest = day
            self._tank.room = self._draw_room()
        self.now += seconds
        return self._tank.rest(seconds)

    def _read(self, *signals: Doubles) -> dict[str, Floats]:
        pump, after_filter, ram, position, flow, oil, cooled = signals
        flow_hz = round(self.machine().sensors["Flow"].hz)
        true = {
            "PumpPressure": pump / BAR,
            "FilterPressure": after_filter / BAR,
            "RamPressure": ram / BAR,
            "Position": position / MILLIMETRE,
            "Flow": flow.reshape(-1, HZ // flow_hz).mean(1) / LITRES_PER_MINUTE,
            "OilTemp": oil,
            "CoolerTemp": cooled,
        }
        streams = {}
        for sensor, steps in STEPS_PER_UNIT.items():
            reading = np.rint(self.measure(sensor, true[sensor]) * steps) / steps
            streams[sensor] = reading.astype(np.float32)
        streams["Recipe"] = np.full(len(oil), self._recipe, np.float32)
        return streams


def press_runs(runs: int, cycles: int, seed: int) -> Iterator[Period]:
    """Independent presses that cover every state, each seen at some time of its shift."""
    rng = np.random.default_rng(seed)
    begins = FIRST_SHIFT
    for run in range(runs):
        faults = [Fault(name, size, size) for name, size in random_faults(Press, rng).items()]
        press = Press([seed, run + 1])
        press.skip(rng.uniform(0, SHIFT - HOUR), faults)
        later = begins - press.now
        for period in press.run(faults, cycles):
            yield period.moved(later)
        begins = press.now + later + HOUR
