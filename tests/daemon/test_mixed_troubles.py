"""A healthy machine runs on, in real time, through random mixtures of troubles.

It never goes long with neither a verdict nor an alert, and no part of it is ever blamed.
Set MIXED_TROUBLES_SEEDS to try more mixtures.
"""

import itertools
import json
import os
from typing import NamedTuple

import numpy as np
import pytest
from support.line import Line, alter
from support.press import START, message, restamp
from support.troubles import retimed, step_changed_by

from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import run_cycles

SEEDS = int(os.environ.get("MIXED_TROUBLES_SEEDS", 4))
EPISODES = 3
TICK = 2  # seconds


class Subject(NamedTuple):
    model: str
    simulator: type
    rows: int  # An episode lasts so many.
    longest_unwatched: float  # seconds


RIG = Subject("sim-rig", Rig, rows=6, longest_unwatched=240)
AIRCRAFT = Subject("sim-aircraft", Aircraft, rows=10, longest_unwatched=150)


def damage_a_sensor(recording, rng):
    gain = rng.choice([0.95, 0.97, 1.03, 1.05])
    damages = {
        "dead": lambda s: s * np.nan,
        "zero": lambda s: s * 0,
        "stuck": lambda s: s * 0 + s[0, s.shape[1] // 2],
        f"gain {gain}": lambda s: s * np.float32(gain),
        "offset": lambda s: s + np.float32((gain - 1) * s.mean()),
        "other unit": lambda s: s * 14.5,
        "noisy": lambda s: s + rng.normal(0, 0.1 * abs(s.mean()), s.shape).astype("f"),
    }
    sensor = rng.choice(list(recording.streams))
    name = rng.choice(list(damages))
    print(f"  {sensor}: {name}")
    return alter(recording, **{sensor: damages[name]})


def choose_timing(rng):
    """Returns what `retimed` takes."""
    if rng.random() < 0.5:
        return {60: rng.choice([52, 58, 58.8, 59.4, 59.7, 60.4, 61, 64])}
    return step_changed_by(rng.choice([-2, -1, 1, 4]), at=rng.choice([14, 24, 34, 44]))


def duplicated(messages, rng):
    return messages + [(due + rng.uniform(0, 2), *rest) for due, *rest in messages]


def reordered(messages, rng):
    return [(due + rng.uniform(0, 2), *rest) for due, *rest in messages]


def lossy(messages, rng):
    share = rng.choice([0.002, 0.02, 0.3])
    return [each for each in messages if rng.random() > share]


def with_outages(messages, rng):
    seconds = rng.choice([4, 20, 60])
    return [each for each in messages if (each[0] - messages[0][0]) // seconds % 2 == 0]


def silent(messages, rng):
    return []


def held_up(messages, rng):
    seconds = rng.choice([5, 30])
    return [(seconds * (due // seconds + 1), *rest) for due, *rest in messages]


def with_backlog(messages, rng):
    old = [message(sensor, **_moved(payload, -3600)) for _, sensor, payload in messages]
    seconds = rng.choice([1, 5, 60])
    return messages + [(seconds * ((due + 3600) // seconds + 1), *rest) for due, *rest in old]


def with_a_second_source(messages, rng):
    offset = rng.choice([0.3, 25, -25])
    other = [(due, *message(sensor, **_moved(data, offset))[1:]) for due, sensor, data in messages]
    return messages + other


def with_a_wrong_clock(messages, rng):
    offset = rng.choice([-7200, 7200])
    return [(due, *message(sensor, **_moved(data, offset))[1:]) for due, sensor, data in messages]


def with_a_late_sensor(messages, rng):
    late = messages[rng.integers(len(messages))][1]
    seconds = rng.choice([-0.4, -0.1, 0.1, 0.4])
    return restamp(messages, lambda sensor: seconds * (sensor == late))


def _moved(payload, seconds):
    fields = json.loads(payload)
    return fields | {"t": fields["t"] + float(seconds)}


TRANSPORT = [
    duplicated,
    reordered,
    lossy,
    with_outages,
    silent,
    held_up,
    with_backlog,
    with_a_second_source,
    with_a_wrong_clock,
    with_a_late_sensor,
]


def episode(line, recording, at, rng):
    """Returns the messages, with the times at which they arrive, and how long it lasts."""
    print(f"from {at} s:")
    seconds = len(recording) * recording.seconds
    if rng.random() < 0.5:
        recording = damage_a_sensor(recording, rng)
    marks = rng.random() < 0.5
    if not line.machine.window.hop and rng.random() < 0.4:
        moved = choose_timing(rng)
        print(f"  timing {moved}, marks: {marks}")
        messages = retimed(recording, line.machine, moved, marks, START + at)
        seconds = round(len(recording) * moved[60])
    else:
        messages = line.messages(recording, at, marks)
    if rng.random() < 0.7:
        trouble = rng.choice(TRANSPORT)
        print(f"  {trouble.__name__}")
        messages = trouble(messages, rng)
    return messages, seconds


def has_a_state(diagnosis):
    states = {verdict["state"] for verdict in diagnosis["components"].values()}
    return not diagnosis.get("backlog") and bool(states - {"unknown"})


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("subject", [RIG, AIRCRAFT], ids=["cycles", "sliding"])
def test_a_healthy_machine_is_never_unwatched_in_silence_nor_blamed(subject, seed, tmp_path):
    rng = np.random.default_rng(seed)
    line = Line(tmp_path, subject.model)
    rows = run_cycles(subject.simulator(1000 + seed), [])
    arriving = []
    end = 0
    for _ in range(EPISODES):
        recording = Recording.join(list(itertools.islice(rows, subject.rows)))
        messages, seconds = episode(line, recording, end, rng)
        arriving += messages
        end += seconds
    arriving.sort(key=lambda each: each[0])
    by_tick = itertools.groupby(arriving, key=lambda each: max(0, (each[0] - START) // TICK))
    due = {tick: list(messages) for tick, messages in by_tick}

    watched_at = 0
    data_alert_is_active = False
    for tick in range(int(end // TICK)):
        heard = len(line.published)
        line.send(due.get(tick, [])).wait(1, TICK)
        for each in line.published[heard:]:
            fields = json.loads(each.payload)
            if "/alerts/" in each.topic:
                print(tick * TICK, fields["message"])
                assert fields["component"] == "data"
                data_alert_is_active = fields["active"]
            elif each.topic.endswith("/diagnosis") and has_a_state(fields):
                watched_at = tick * TICK
        if data_alert_is_active:
            watched_at = tick * TICK
        assert tick * TICK - watched_at <= subject.longest_unwatched
