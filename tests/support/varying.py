"""A made-up clamp whose cycles vary: it has two recipes, a changing pace, and an operator."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from edge_monitor.config.machine import MARK, Machine, Sensor, Windowing
from edge_monitor.recordings.read import read_recording
from edge_monitor.training.healthy import train_on_healthy
from support.press import START

HZ = 50
USUAL_SECONDS = 10
SENSORS = {
    "P": Sensor(HZ, "bar"),
    "X": Sensor(HZ, "mm"),
    "F": Sensor(HZ, "l/min"),
    "T": Sensor(1, "C"),
    "Recipe": Sensor(1),
}
NOISE = {"P": 0.5, "X": 0.2, "F": 0.1, "T": 0.1, "Recipe": 0}
HOME = (5, 0, 0)  # This is the pressure, position and flow between cycles.
LEAD = 0.5  # The mark comes so many seconds before the first movement,
TAIL = 1.5  # and the next mark at least so many after the last.
RISE = 0.2  # Pressure and flow reach each step's level in so many seconds.
JITTER = 0.005  # Each step's seconds scatter by this much, whatever the pace.
# Each step has its seconds, and the pressure, position and flow that it goes to.
RECIPES = {
    1: {
        "advance": (2, 50, 100, 20),
        "clamp": (2, 200, 110, 5),
        "wait": (1, 110, 110, 0),
        "return": (2, 40, 0, 30),
    },
    2: {
        "advance": (1.5, 45, 60, 15),
        "clamp": (1.5, 130, 65, 4),
        "wait": (1, 80, 65, 0),
        "return": (1.5, 35, 0, 24),
    },
}


class Shift:
    """Each method adds what the machine does next. Times are seconds from the shift's start."""

    def __init__(self, seed=100):
        self.now = 0.0
        self.starts = []
        self.ends = []  # Each cycle's last movement ends here.
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._corners = [(0.0, *HOME)]
        self._recipes = [(0.0, 1)]

    def step(self, seconds, pressure, position, flow):
        before = self._corners[-1][2]
        risen = before + (position - before) * RISE / seconds
        self._corners.append((self.now + RISE, pressure, risen, flow))
        self.now += seconds
        self._corners.append((self.now, pressure, position, flow))
        return self

    def rest(self, seconds):
        """It ends at the instant of a sample."""
        return self.step(round((self.now + seconds) * HZ) / HZ - self.now, *HOME)

    def cycle(self, recipe=1, pace=None, tag=None, steps=None, **longer):
        """With `steps`, only so many are run. The other keywords add seconds to those steps."""
        pace = pace or self._rng.uniform(0.85, 1.15)
        longer = {"wait": self._rng.uniform(0, 3)} | longer
        self.starts.append(self.now)
        self._recipes.append((self.now, tag or recipe))
        self.rest(LEAD)
        for name, (seconds, *levels) in [*RECIPES[recipe].items()][:steps]:
            self.step(seconds * pace + self._rng.normal(0, JITTER) + longer.get(name, 0), *levels)
        self.ends.append(self.now)
        return self if steps else self.rest(TAIL)

    def work(self, recipes):
        for recipe in recipes:
            self.cycle(recipe).rest(self._rng.uniform(0.3, 4))
        return self

    def signals(self):
        times, *levels = np.transpose(self._corners)
        changes, tags = np.transpose(self._recipes)
        seconds = np.arange(int(self.now))
        ticks = np.arange(len(seconds) * HZ) / HZ
        clean = {name: np.interp(ticks, times, x) for name, x in zip("PXF", levels, strict=True)}
        clean["T"] = np.full(len(seconds), 40)
        clean["Recipe"] = tags[np.searchsorted(changes, seconds, "right") - 1]
        rng = np.random.default_rng(self._seed)
        return {
            name: (x + rng.normal(0, NOISE[name], len(x))).round(2) for name, x in clean.items()
        }

    def by_second(self, marks=(), at=0, singly=False, signals=None):
        """(due time, sensor, payload) of each second's messages. A NaN is not sent singly."""
        seconds = [[] for _ in range(int(self.now))]
        for t in marks:
            seconds[int(t)].append(_message(MARK, START + at + t))
        for name, values in (signals or self.signals()).items():
            hz = SENSORS[name].hz
            for second, block in enumerate(values.reshape(-1, hz).tolist()):
                t = START + at + second
                if singly:
                    known = [(n, v) for n, v in enumerate(block) if not np.isnan(v)]
                    seconds[second] += [_message(name, t + n / hz, v=v) for n, v in known]
                elif not np.isnan(block).all():
                    seconds[second].append(_message(name, t, v=block))
        return [sorted(messages, key=lambda message: message[0]) for messages in seconds]

    def recording(self, machine, signals=None):
        """As it is read from a logger's table."""
        signals = signals or self.signals()
        rows = int(self.now) * HZ
        columns = {"time": START + np.arange(rows) / HZ, MARK: np.full(rows, np.nan)}
        columns[MARK][np.rint(np.array(self.starts) * HZ).astype(int)] = range(len(self.starts))
        for name, sensor in machine.sensors.items():
            columns[name] = np.full(rows, np.nan)
            columns[name][:: HZ // sensor.hz] = signals[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "shift.csv")
            table = np.column_stack([*columns.values()])
            np.savetxt(path, table, "%.2f", ",", header=",".join(columns), comments="")
            path.write_text(path.read_text().replace("nan", ""))
            return read_recording(path, machine)


def _message(sensor, t, **fields):
    return t, sensor, json.dumps({"t": t, **fields}).replace("NaN", "null").encode()


def describe(tagged=True, hop=None):
    sensors = {name: each for name, each in SENSORS.items() if tagged or name != "Recipe"}
    return Machine("clamp", Windowing(USUAL_SECONDS, hop), sensors)


def between_cycles(shift):
    """The signals of a source that sends nothing from a cycle's end until the next one's start."""
    signals = shift.signals()
    for name, values in signals.items():
        times = np.arange(len(values)) / SENSORS[name].hz
        cycle = np.searchsorted(shift.starts, times + 1e-6) - 1
        values[(cycle < 0) | (times > np.array(shift.ends)[cycle] + LEAD)] = np.nan
    return signals


@cache
def trained(tagged=True):
    machine = describe(tagged)
    shift = Shift(101).work(([1] * 10 + [2] * 10) * 5)
    return train_on_healthy(shift.recording(machine), machine, 0)


@cache
def trained_on_bursts():
    """Its source falls silent between cycles."""
    machine = describe(tagged=False)
    shift = Shift(102)
    for _ in range(40):
        shift.cycle().rest(15)
    return train_on_healthy(shift.recording(machine, between_cycles(shift)), machine, 0)
