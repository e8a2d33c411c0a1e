"""News about the machine is never blamed on a sensor, nor a sensor's error on the machine.

The cycles are real ones, and go through a real broker and daemon.
"""

import itertools

import numpy as np
import pytest
import torch
from lab.parts import Client, Daemon, Mosquitto
from support.line import HEALTHY, alter
from support.press import START
from support.troubles import repeating, retimed, step_changed_by

from edge_monitor.config.bundle import write_bundle
from edge_monitor.config.machine import load_machine
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train

RIG = load_machine("uci-rig")
HEALTHY_ROWS = slice(1787, 1791)
LEAKING_ROWS = slice(1705, 1711)
LOADED = ["PS1", "PS2", "PS3", "EPS1", "FS1", "SE"]


@pytest.fixture(scope="module")
def rig(data):
    return read_recording(data / "uci-hydraulic", RIG)


@pytest.fixture(scope="module")
def healthy_at_full_rate(data):
    return read_recording(data / "uci-hydraulic-100hz", RIG).take(np.array([0, 1, 2, 0]))


@pytest.fixture(scope="module")
def plant(rig, tmp_path_factory):
    """A client of a daemon with many rigs, and the names of those that no test has used yet."""
    folder = tmp_path_factory.mktemp("news")
    mild = (rig.labels[:, 1] <= 1) & (np.arange(len(rig)) % 2 == 0)
    examples = cut_examples(rig, RIG).within(mild)
    write_bundle(train(examples, Plan.make(RIG, epochs=4), 0, torch.device("cpu")), folder / "mild")
    rigs = [f"rig{number}" for number in range(30)]
    assets = dict.fromkeys(rigs, "uci-rig") | {"mild": folder / "mild"}
    with (
        Mosquitto(folder, "allow_anonymous true\nmax_queued_messages 0") as broker,
        Daemon(folder, broker.port, assets),
        Client(broker.port) as client,
    ):
        client.await_status("online")
        yield client, iter(rigs)


class Watched:
    def __init__(self, client, name):
        self._client = client
        self._name = name
        self._cycles = itertools.count()

    def send(self, messages):
        for _, sensor, payload in messages:
            self._client.paho.publish(f"sensors/{self._name}/{sensor}", payload, qos=0)
        self._client.settle(self._name)
        return self

    def play(self, recording):
        for row in range(len(recording)):
            self.send(cycle_messages(recording, row, START + 60 * next(self._cycles), RIG))
        return self

    def on(self, topic):
        return self._client.on(f"{self._name}/{topic}")

    @property
    def alerts(self):
        return [(each["component"], each["event"], each["state"]) for each in self.on("alerts/+")]

    @property
    def states(self):
        diagnoses = self.on("diagnosis")
        return [[verdict["state"] for verdict in each["components"].values()] for each in diagnoses]

    @property
    def blamed(self):
        return {
            name
            for health in self.on("health")
            for name, sensor in health["sensors"].items()
            if sensor["status"] != "good"
        }


@pytest.fixture
def asset(plant):
    client, unused = plant
    return Watched(client, next(unused))


def test_a_jammed_valve_is_not_a_machine_at_rest(asset, rig):
    asset.play(alter(rig.take(HEALTHY_ROWS), **dict.fromkeys(LOADED, repeating(3, 9))))
    assert asset.alerts == [("data", "raised", "lost")]
    assert "stands still at working levels" in asset.on("alerts/data")[0]["message"]
    assert asset.on("health")[-1]["status"] == "failure"


def test_a_dead_pump_is_not_at_rest_while_cycles_are_marked(asset, rig):
    rng = np.random.default_rng(0)
    dead = dict.fromkeys(LOADED, lambda s: rng.normal(0, 0.01, s.shape).astype("f"))
    asset.play(alter(rig.take(HEALTHY_ROWS), **dead))
    assert asset.alerts == [("data", "raised", "lost")]
    assert "a cycle was marked, but" in asset.on("alerts/data")[0]["message"]


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize(
    ("moved", "way"),
    [
        ({60: 59.7}, "shorter"),
        ({60: 59.4}, "shorter"),
        ({60: 58.8}, "shorter"),
        ({60: 60.6}, "longer"),
        (step_changed_by(-2), "shorter"),
        (step_changed_by(-2, at=54), "shorter"),
        (step_changed_by(4), "longer"),
    ],
)
def test_a_changed_timing_is_no_fault_of_a_part_or_sensor(
    asset, healthy_at_full_rate, moved, way, marks
):
    asset.send(retimed(healthy_at_full_rate, RIG, moved, marks))
    assert {component for component, _, _ in asset.alerts} == {"data"}
    assert way in asset.on("alerts/data")[0]["message"]
    assert not any(asset.states)
    assert not asset.blamed


@pytest.mark.parametrize(
    ("sensor", "error"), [("FS1", lambda s: s * 0.97), ("PS1", lambda s: s - 2)]
)
def test_a_sensor_that_reads_a_little_low_is_no_leak(asset, rig, sensor, error):
    asset.play(alter(rig.take(HEALTHY_ROWS), **{sensor: error}))
    assert len(asset.states) == 4
    assert {states[2] for states in asset.states} <= {"no_leakage", "unknown"}
    assert {component for component, _, _ in asset.alerts} <= {"data"}
    assert asset.blamed == {sensor}


def test_a_sensor_that_reads_a_little_high_does_not_clear_a_leak(asset, rig):
    asset.play(rig.take(LEAKING_ROWS).take(slice(2)))
    asset.play(alter(rig.take(LEAKING_ROWS), FS1=lambda s: s * 1.05))
    assert [alert for alert in asset.alerts if alert[0] != "data"] == [
        ("pump", "raised", "severe_leakage")
    ]
    assert asset.blamed == {"FS1"}


def test_values_rounded_by_a_plc_get_verdicts(asset, rig):
    healthy = rig.take(HEALTHY_ROWS)
    streams = {
        name: stream.round(2 if name == "VS1" else 1) for name, stream in healthy.streams.items()
    }
    assert asset.play(Recording(60, streams)).states == [HEALTHY] * 4
    assert (asset.alerts, asset.blamed) == ([], set())


def test_a_fault_beyond_training_is_called_so(plant, rig):
    asset = Watched(plant[0], "mild")
    asset.play(rig.take(slice(1757, 1761))).play(rig.take(slice(1767, 1771)))
    (alert,) = asset.on("alerts/valve")
    assert (alert["state"], alert["severity"]) == ("severe_lag", "warning")
    assert "worse than anything in training" in alert["message"]
    assert [states[1] for states in asset.states] == ["severe_lag"] * 8
    assert not asset.blamed
    assert asset.play(rig.take(slice(1777, 1779))).states[-1][1] == "small_lag"
