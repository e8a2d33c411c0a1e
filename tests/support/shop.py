"""Made-up machines that send no marks, each with the true starts of its cycles."""

from dataclasses import dataclass

import numpy as np

from edge_monitor.config.machine import Machine, Sensor, Windowing

HZ = 20
# A step has its seconds, and the pressure and position that it goes to. A cycle ends idle.
PRESS = [(2, 40, 100), (1, 200, 110), (4, 200, 110), (0.5, 30, 110), (2.5, 30, 0), (2, 5, 0)]
LIGHT_PRESS = [(1.5, 30, 60), (0.7, 80, 65), (1.5, 80, 65), (0.5, 25, 65), (1.5, 25, 0), (2, 5, 0)]
STROKE = [(0.6, 150, 50), (0.8, 150, 50), (0.6, 5, 0), (0.7, 5, 0)]
THREE_STROKES = [*STROKE * 3, (4, 5, 0)]
PRESSURE_RISE = 0.3  # The pressure reaches each step's level in this many seconds.


@dataclass
class Shift:
    columns: dict
    starts: np.ndarray

    def write(self, path, keep=slice(None)):
        rows = np.column_stack(list(self.columns.values()))[keep]
        np.savetxt(path, rows, "%.3f", ",", header=",".join(self.columns), comments="")
        return path


def describe(seconds, sensors=("P", "X", "T")):
    return Machine("shop", Windowing(seconds), {name: Sensor(HZ) for name in sensors})


def work(recipes, seed=100, pace=0.0, wait=0.0, inner_wait=0.0, rests=(), noise=1.0, warming=0.0):
    """One cycle of each recipe given. A long rest comes before the cycles numbered in `rests`."""
    rng = np.random.default_rng(seed)
    now = 1.0
    starts = []
    pressure = [(0, 5), (now, 5)]
    position = [(0, 0), (now, 0)]
    for number, steps in enumerate(recipes):
        now += 600 * (number in rests)
        pressure.append((now, pressure[-1][1]))
        position.append((now, position[-1][1]))
        starts.append(now)
        speed = 1 + rng.uniform(-pace, pace)
        for step, (seconds, bar, place) in enumerate(steps):
            seconds *= speed
            if step == 2 and rng.random() < 0.15:
                seconds += rng.uniform(0, inner_wait)
            if step == len(steps) - 1:
                seconds += rng.uniform(0, wait)
            pressure.append((now + min(seconds, PRESSURE_RISE), bar))
            now += round(seconds * HZ) / HZ
            pressure.append((now, bar))
            position.append((now, place))
    time = np.arange(round(now * HZ) + 3) / HZ
    oil = 50 - 30 * np.exp(-3 * time / now)
    columns = {
        "time [s]": time,
        "P": np.interp(time, *np.transpose(pressure)) + warming * (50 - oil),
        "X": np.interp(time, *np.transpose(position)),
        "T": oil,
    }
    for name, size in (("P", 1), ("X", 0.2), ("T", 0.05)):
        columns[name] = columns[name] + rng.normal(0, size * noise, len(time))
    return Shift(columns, np.array(starts))
