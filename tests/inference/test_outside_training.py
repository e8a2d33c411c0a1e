"""Temperatures, switches and dead sensors, on simulated machines."""

import itertools

import msgspec
import numpy as np
import pytest
import torch
from support.line import Line, alter, states
from support.press import MACHINE, SECONDS, make_recording

from edge_monitor.config.machine import Sensor
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.scenario import run_cycles
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import train_on_healthy
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train

WITH_SWITCH = msgspec.structs.replace(MACHINE, sensors=MACHINE.sensors | {"FilterOK": Sensor(1)})


def with_oil_at(degrees, seed):
    """A healthy cycle for each temperature. Warmer oil lowers the pressure a little."""
    rng = np.random.default_rng(seed)
    oil = np.array(degrees, float)[:, None]
    return alter(
        make_recording([0] * len(oil), seed),
        T=lambda s: (oil + rng.normal(0, 0.05, s.shape)).astype("f"),
        P=lambda s: (s * (1 - 0.001 * (oil - 30))).astype("f"),
    )


def with_switch(recording, value):
    switch = np.full((len(recording), SECONDS), value, np.float32)
    return Recording(SECONDS, recording.streams | {"FilterOK": switch}, recording.labels)


@pytest.fixture(scope="module")
def warming():
    return open_model(train_on_healthy(with_oil_at(np.linspace(20, 45, 200), 1), MACHINE, 0))


@pytest.mark.parametrize("degrees", [5, 55, 70, 90])
def test_oil_outside_the_range_of_training_is_an_anomaly(warming, tmp_path, degrees):
    line = Line(tmp_path, warming).play(with_oil_at([degrees] * 3, 2))
    (alert,) = line.on("alerts")
    assert (alert.component, alert.state, alert.evidence.sensors[0]) == ("seal", "anomaly", "T")


def test_oil_within_or_just_beyond_that_range_is_none(warming, tmp_path):
    line = Line(tmp_path, warming).play(with_oil_at([19, 20, 30, 40, 45, 46, 47], 2))
    assert [states(diagnosis) for diagnosis in line.diagnoses] == [["tight"]] * 7


def test_a_classifier_calls_hot_oil_news_and_no_wrong_scale(press, tmp_path):
    hot = alter(make_recording([0] * 3), T=lambda s: s * 0 + 75 + s % 0.5)
    line = Line(tmp_path, press / "press.bundle").play(hot)
    assert {component for component, _, _ in line.alerts} == {"data"}
    assert "wrong scale" not in line.on("alerts")[0].message


@pytest.mark.parametrize("decimals", [1, 0])
def test_rounding_that_hides_all_noise_is_no_stuck_sensor(tmp_path, decimals):
    def rounded(recording):
        return alter(recording, **dict.fromkeys("PFT", lambda s: s.round(decimals)))

    model = open_model(train_on_healthy(with_oil_at(np.linspace(40, 45, 100), 1), MACHINE, 0))
    line = Line(tmp_path, model).play(rounded(with_oil_at([42] * 4, 2)))
    assert [(each.status, states(each)) for each in line.diagnoses] == [("ok", ["tight"])] * 4
    frozen = alter(rounded(with_oil_at([42] * 2, 3)), P=lambda s: s * 0 + 150)
    assert line.play(frozen, at=80, marks=True).on("health")[-1].sensors["P"].reason == "stuck"


@pytest.mark.parametrize("gain", [0.9, 1.1])
def test_an_odd_sensor_is_no_change_of_timing_whatever_the_number_of_points(press, tmp_path, gain):
    odd = alter(make_recording([0] * 3), F=lambda s: s * np.float32(gain))
    line = Line(tmp_path, press / "press.bundle").play(odd)
    assert all(diagnosis.components for diagnosis in line.diagnoses)


def test_a_tripped_switch_is_an_anomaly(tmp_path):
    model = open_model(train_on_healthy(with_switch(make_recording([0] * 60), 1), WITH_SWITCH, 0))
    cycles = make_recording([0] * 3, seed=2)
    line = Line(tmp_path, model).play(with_switch(cycles, 1)).play(with_switch(cycles, 0), at=60)
    assert line.alerts == [("seal", "raised", "anomaly")]
    assert line.on("alerts")[0].evidence.sensors == ["FilterOK"]


def test_under_a_classifier_a_switch_is_a_component_of_its_own(tmp_path):
    examples = cut_examples(with_switch(make_recording([0, 1, 2] * 30), 1), WITH_SWITCH)
    bundle = train(examples, Plan.make(WITH_SWITCH, epochs=15), 0, torch.device("cpu"))
    cycles = make_recording([1] * 3, seed=2)
    line = Line(tmp_path, open_model(bundle)).play(with_switch(cycles, 0))
    assert line.play(with_switch(cycles, 1), at=60).alerts == [
        ("seal", "raised", "worn"),
        ("FilterOK", "raised", "tripped"),
        ("FilterOK", "cleared", "normal"),
    ]


@pytest.mark.parametrize("death", [np.nan, 0], ids=["silent", "zero"])
@pytest.mark.parametrize("sensor", ["P6", "Q1"])
def test_a_dead_sensor_is_no_leak_of_the_aircraft(tmp_path, sensor, death):
    healthy = Recording.join(list(itertools.islice(run_cycles(Aircraft(0), []), 12)))
    line = Line(tmp_path, "sim-aircraft").play(alter(healthy, **{sensor: lambda s: s * death}))
    assert len(line.diagnoses) > 200
    assert {state for each in line.diagnoses for state in states(each)} <= {"normal", "unknown"}
    assert {(component, state) for component, _, state in line.alerts} == {("data", "sensor_fault")}
