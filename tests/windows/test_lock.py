"""Finding cycles in the signals, with the shipped sim-rig on a run that it has not seen."""

import itertools
import json

import numpy as np
import pytest
from support.line import HEALTHY, Line, alter, simulate, states
from support.press import START, message, restamp

from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording

LAGGING = ["full_efficiency", "small_lag", "no_leakage", "optimal"]


@pytest.fixture
def line(tmp_path):
    return Line(tmp_path)


def near(*starts):
    return pytest.approx(list(starts), abs=0.011)


def assert_no_wrong_state(line, recording):
    accumulator = line.machine.components["accumulator"].states
    for diagnosis, label in zip(line.diagnoses, recording.labels[:, 3], strict=True):
        assert states(diagnosis)[:3] == HEALTHY[:3]
        assert states(diagnosis)[3] in (accumulator[label].name, "unknown")


def test_a_cycle_with_no_mark_is_diagnosed_with_its_last_sample(line):
    *most, last = line.messages(simulate(1))
    assert not line.send(most).diagnoses
    assert [states(d) for d in line.send([last]).diagnoses] == [HEALTHY]


@pytest.mark.parametrize("skipped", [5, 20, 57])
def test_a_start_in_mid_cycle(line, skipped):
    line.send([m for m in line.messages(simulate(3), at=0.37) if m[0] > START + skipped]).wait()
    assert line.starts == near(60.37, 120.37)


@pytest.mark.parametrize("fault", ["valve=small_lag", "valve=near_failure", "accumulator", "pump"])
def test_no_fault_moves_the_lock(line, fault):
    assert line.play(simulate(2, fault)).wait().starts == near(0, 60)


@pytest.mark.parametrize("error", [-2, -0.1, 0.1, 2, 20])
def test_wrong_marks_are_corrected(line, error):
    marks = [message("cycle", START + 60 * cycle + error) for cycle in range(2)]
    line.send(sorted(marks + line.messages(simulate(3, "valve=small_lag")))).wait()
    assert line.starts == near(0, 60, 120)
    assert [states(d) for d in line.diagnoses] == [LAGGING] * 3


@pytest.mark.parametrize("pause", [0.7, 4.2, 35, 5000])
def test_pauses_in_which_nothing_is_sent(line, pause):
    line.play(simulate(3), period=60 + pause).wait()
    assert line.starts == near(0, 60 + pause, 120 + 2 * pause)
    assert [d.status for d in line.diagnoses] == ["ok"] * 3


def test_a_machine_at_rest_is_idle(line):
    working, rng = simulate(2, "pump"), np.random.default_rng(0)
    resting = {
        sensor: rng.normal(30 * sensor.startswith("TS"), 0.05, (4, stream.shape[1])).astype("f")
        for sensor, stream in working.streams.items()
    }
    line.play(working).play(Recording(60, resting), at=120)
    assert (line.on("health")[-1].status, line.on("health")[-1].reason) == ("good", "idle")
    line.play(working, at=360).wait()
    assert line.starts == near(0, 60, 360, 420)
    assert line.alerts == [("pump", "raised", "severe_leakage")]


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize("after", [4, 25, 44])
def test_an_aborted_cycle_gets_no_state_and_the_next_is_found(line, after, marks):
    aborted = [m for m in line.messages(simulate(1), marks=marks) if m[0] <= START + after]
    line.send(aborted).play(simulate(2), at=after, marks=marks).wait()
    judged = [start for start, d in zip(line.starts, line.diagnoses, strict=True) if d.components]
    assert judged == near(after, after + 60)


def test_a_cycle_aborted_in_its_last_seconds_is_not_taken_for_sound(line):
    line.send([m for m in line.messages(simulate(1)) if m[0] <= START + 55])
    assert line.play(simulate(2), at=55).wait().starts == near(0, 55, 115)
    assert [d.status for d in line.diagnoses] == ["degraded", "ok", "ok"]
    assert set(states(line.diagnoses[0])) <= {*HEALTHY, "unknown"}


@pytest.mark.field
@pytest.mark.parametrize("block", [1, 60])
@pytest.mark.parametrize("faster", [False, True])
@pytest.mark.parametrize("length", [58, 51, 30])
def test_every_marked_cycle_that_is_too_short_is_reported(line, length, faster, block):
    """Each is either cut off, or runs through all its steps at a faster pace."""
    recording = simulate(6)
    messages = [message("cycle", START + cycle * length) for cycle in range(7)]
    for sensor, stream in recording.streams.items():
        hz = round(recording.hz(sensor))
        kept = np.arange(length * hz) * (60 if faster else length) // length
        for cycle, second in itertools.product(range(6), range(0, length, block)):
            values = stream[cycle, kept][second * hz :][: block * hz]
            t = START + cycle * length + second
            _, _, payload = message(sensor, t, v=values.tolist(), hz=hz)
            messages.append((t + 0.5, sensor, payload))
    line.send(sorted(messages)).wait(75)
    assert line.starts == pytest.approx([cycle * length for cycle in range(6)], abs=3)
    assert all("shorter" in diagnosis.reasons[0] for diagnosis in line.diagnoses)
    assert {(component, state) for component, _, state in line.alerts} == {("data", "unfamiliar")}


@pytest.mark.field
def test_marks_that_go_on_without_samples_are_reported_as_they_come(line):
    line.play(simulate(2), marks=True)
    for cycle in range(2, 6):
        line.send([message("cycle", START + 60 * cycle)]).wait(60)
    assert line.starts == near(0, 60, 120, 180, 240)
    line.play(simulate(2), at=360, marks=True)
    assert line.starts == near(*range(0, 480, 60))
    assert [d.status for d in line.diagnoses] == ["ok"] * 2 + ["no_verdict"] * 4 + ["ok"] * 2
    assert line.alerts[0] == ("data", "raised", "lost")


@pytest.mark.parametrize("ppm", [200, -200])
def test_a_drifting_clock(line, ppm):
    drifting = []
    for due, sensor, payload in line.messages(simulate(4)):
        fields = json.loads(payload)
        fields["t"] += (fields["t"] - START) * ppm / 1e6
        drifting.append((due, sensor, json.dumps(fields).encode()))
    line.send(drifting).wait()
    assert line.starts == near(*(60 * cycle * (1 + ppm / 1e6) for cycle in range(4)))
    assert [states(d) for d in line.diagnoses] == [HEALTHY] * 4


def test_the_lock_outlives_its_best_sensors(line):
    model = line.model
    first, second = (model.sensors[i] for i in model.bundle.learnt["template/sensors"][:2])
    line.play(alter(simulate(2), **{first: lambda s: s * 0 + 5, second: lambda s: s * 14.5})).wait()
    assert line.starts == pytest.approx([0, 60], abs=0.05)


def test_signals_that_are_no_cycle_get_no_verdict_whatever_the_marks_say(line):
    backwards = alter(simulate(2), **dict.fromkeys(simulate(2).streams, np.fliplr))
    line.play(backwards, marks=True).wait()
    assert line.diagnoses[0].reasons == ["the signals do not show a cycle at its mark"]
    assert {state for d in line.diagnoses for state in states(d)} <= {"unknown"}
    assert [alert[:2] for alert in line.alerts] == [("data", "raised")]


@pytest.mark.parametrize("skew", [-0.5, -0.2, 0.1, 0.2, 0.5])
def test_skewed_flows_are_never_a_valve_fault(line, skew):
    line.send(restamp(line.messages(simulate(3)), lambda s: skew * s.startswith("FS"))).wait()
    assert [d.components["valve"].state for d in line.diagnoses] == ["optimal"] * 3
    assert abs(skew) < 0.2 or "FS1" in line.diagnoses[1].reasons[0]
    assert not line.alerts


def test_a_late_signal_is_named_as_such_though_its_last_samples_have_not_come(line):
    line.play(alter(simulate(3), PS1=lambda stream: np.roll(stream, 50, axis=1))).wait()
    assert line.diagnoses[1].reasons == ["PS1: 0.5 s late, corrected"]


@pytest.mark.parametrize("skew", [0, -0.5, -0.2, -0.1, 0.1, 0.3, 0.5])
def test_the_real_full_rate_cycles_with_no_marks(data, tmp_path, skew):
    line = Line(tmp_path, "uci-rig")
    recording = read_recording(data / "uci-hydraulic-100hz", line.machine)
    line.send(restamp(line.messages(recording), lambda s: skew * s.startswith("FS"))).wait()
    assert line.starts == pytest.approx([60 * cycle + skew for cycle in range(10)], abs=0.03)
    assert_no_wrong_state(line, recording)
    assert skew or {d.status for d in line.diagnoses} == {"ok"}


@pytest.mark.parametrize("sensor", ["PS1", "PS2", "PS3", "EPS1", "FS1"])
@pytest.mark.parametrize("skew", [-0.3, -0.1, 0.1, 0.3])
def test_one_real_sensor_skewed_by_itself_gives_no_wrong_state(data, tmp_path, sensor, skew):
    line = Line(tmp_path, "uci-rig")
    recording = read_recording(data / "uci-hydraulic-100hz", line.machine)
    line.send(restamp(line.messages(recording), lambda s: skew * (s == sensor))).wait()
    assert_no_wrong_state(line, recording)
