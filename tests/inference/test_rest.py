"""Rest is only what looks like rest, also on machines in which few sensors move."""

import msgspec
import numpy as np
import pytest
from support.line import Line, alter

from edge_monitor.config.machine import Machine, Sensor, Windowing
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.healthy import train_on_healthy

ROW = 10  # seconds
SENSORS = {"P": Sensor(20), "Q": Sensor(10), "Rpm": Sensor(10), "Kw": Sensor(10), "T": Sensor(1)}
NOISE = {"P": 0.5, "Q": 0.2, "Rpm": 1.5, "Kw": 0.06, "T": 0.05}
CONVEYOR = Machine("conveyor", Windowing(8, 1), SENSORS)
PRESS = msgspec.structs.replace(CONVEYOR, window=Windowing(ROW))
OFF = {"P": 0, "Q": 0, "Rpm": 0, "Kw": 0}
PUMP_RUNNING = {"P": 12, "Q": 0, "Rpm": 0, "Kw": 4}


def conveying(t):
    """Only the pressure moves."""
    return {"P": 120 + 12 * np.sin(1.2 * t), "Q": 58, "Rpm": 560, "Kw": 14, "T": 42}


def pressing(t):
    load = np.interp(t % ROW, [0, 1, 1.2, 4, 4.2, 7, 7.2, 10], [0, 0, 0.5, 0.5, 1, 1, 0, 0])
    flow = np.interp(t % ROW, [0, 1, 1.2, 4, 4.2, 7, 7.2, 9, 9.2], [0, 0, 1, 1, 0, 0, 1, 1, 0])
    return {"P": 12 + 150 * load, "Q": 60 * flow, "Rpm": 500 * flow, "Kw": 4 + 20 * load, "T": 42}


def record(work, rows, noise=1, **levels):
    rng = np.random.default_rng(rows)
    streams = {}
    for name, sensor in SENSORS.items():
        t = np.arange(rows * ROW * sensor.hz) / sensor.hz
        values = (work(t) | levels)[name] + rng.normal(0, noise * NOISE[name], len(t))
        streams[name] = values.astype(np.float32).reshape(rows, -1)
    return Recording(ROW, streams)


@pytest.fixture(scope="module")
def conveyor():
    return open_model(train_on_healthy(record(conveying, 60), CONVEYOR, 0))


@pytest.fixture(scope="module")
def press():
    return open_model(train_on_healthy(record(pressing, 60), PRESS, 0))


def outcome(tmp_path, model, work, noise=1, **levels):
    line = Line(tmp_path, model).play(record(work, 3))
    line.play(record(work, 8, noise, **levels), at=3 * ROW)
    return line.on("health")[-1].reason == "idle", bool(line.alerts)


@pytest.mark.parametrize("levels", [OFF, OFF | {"P": 120}, OFF | {"P": 15, "Q": 58, "Kw": 3}])
def test_a_conveyor_at_rest_raises_nothing(conveyor, tmp_path, levels):
    assert outcome(tmp_path, conveyor, conveying, **levels) == (True, False)


def test_a_conveyor_whose_only_moving_sensor_dies_is_not_at_rest(conveyor, tmp_path):
    assert outcome(tmp_path, conveyor, conveying, P=0) == (False, True)


@pytest.mark.parametrize(("levels", "expected"), [(OFF, (True, False)), ({"Q": 0}, (False, True))])
def test_a_machine_at_constant_load_rests_when_most_sensors_are_off(tmp_path, levels, expected):
    def steady(t):
        return conveying(t) | {"P": 120}

    model = open_model(train_on_healthy(record(steady, 60), CONVEYOR, 0))
    assert outcome(tmp_path, model, steady, **levels) == expected


def test_a_small_steady_reading_in_tenths_is_not_stuck(tmp_path):
    model = open_model(train_on_healthy(record(conveying, 60, Kw=1), CONVEYOR, 0))
    rounded = alter(record(conveying, 8, noise=0.5, Kw=1), Kw=lambda s: s.round(1))
    assert {each.status for each in Line(tmp_path, model).play(rounded).diagnoses} == {"ok"}


def test_a_conveyor_that_runs_down_slowly_raises_nothing(conveyor, tmp_path):
    def stopping(t):
        speed = np.clip((33 - t) / 3, 0, 1)
        return {name: value * speed for name, value in conveying(t).items()} | {"T": 42}

    assert Line(tmp_path, conveyor).play(record(stopping, 8)).alerts == []


@pytest.mark.parametrize("noise", [1, 0], ids=["flickering", "rounded"])
@pytest.mark.parametrize("levels", [OFF, OFF | {"P": 160}, PUMP_RUNNING])
def test_a_press_at_rest_raises_nothing(press, tmp_path, levels, noise):
    assert outcome(tmp_path, press, pressing, noise, **levels) == (True, False)


@pytest.mark.parametrize("dead", [{}, {"Kw": 0, "Q": 60}, {"P": 0, "Q": 60}])
def test_a_jammed_press_is_not_at_rest_although_a_sensor_is_dead(press, tmp_path, dead):
    jammed = {"P": 160, "Q": 0, "Rpm": 0, "Kw": 24} | dead
    assert outcome(tmp_path, press, pressing, **jammed) == (False, True)


def test_a_sensor_whose_deviation_happens_to_be_one_is_no_switch(tmp_path):
    def with_direction(rows):
        recording = record(pressing, rows)
        direction = np.tile(np.float32([1, -1]).repeat(ROW // 2), (rows, 1))
        return Recording(ROW, recording.streams | {"Direction": direction})

    machine = msgspec.structs.replace(PRESS, sensors=SENSORS | {"Direction": Sensor(1)})
    line = Line(tmp_path, open_model(train_on_healthy(with_direction(60), machine, 0)))
    assert [each.status for each in line.play(with_direction(4)).diagnoses] == ["ok"] * 4
    assert line.alerts == []
