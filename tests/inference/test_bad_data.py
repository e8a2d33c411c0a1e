"""Bad data is named, and never becomes a wrong verdict."""

import json

import numpy as np
import pytest
from support.line import HEALTHY, Line, alter, simulate, states
from support.press import START, message

from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording


@pytest.fixture
def line(tmp_path):
    return Line(tmp_path)


def lose(start, stop):
    def change(stream):
        hz = stream.shape[1] / 60
        stream[:, round(start * hz) : round(stop * hz)] = np.nan
        return stream

    return change


def freeze(stream):
    stream[:, stream.shape[1] // 3 :] = stream[:, [stream.shape[1] // 3]]
    return stream


def faults(line):
    sensors = line.on("health")[-1].sensors.items()
    return {name: (s.status, s.reason) for name, s in sensors if s.status != "good"}


def assert_nothing_wrong(diagnosis, truth=HEALTHY):
    assert diagnosis.status == "degraded"
    pairs = list(zip(states(diagnosis), truth, strict=True))
    assert all(state in (true, "unknown") for state, true in pairs)
    assert sum(state == true for state, true in pairs) >= 2


def test_clean_data_is_ok_and_its_health_is_published_once(line):
    line.play(simulate(3))
    assert [(d.status, d.reasons) for d in line.diagnoses] == [("ok", [])] * 3
    (health,) = line.on("health")
    assert json.loads(health.encode())["sensors"]["PS1"] == {"status": "good"}
    assert health.status == "good"


@pytest.mark.parametrize(
    ("sensor", "change", "status", "reason"),
    [
        ("TS3", lose(0, 60), "failure", "missing"),
        ("FS1", lose(20, 30), "failure", "missing"),
        ("FS1", lose(9, 10), "failure", "missing"),
        ("FS1", lose(14, 15), "maintenance_required", "gap"),
        ("TS1", lose(59, 60), "maintenance_required", "gap"),
        ("TS3", freeze, "failure", "stuck"),
        ("PS2", freeze, "failure", "stuck"),
        ("PS1", lambda s: s * 14.504, "out_of_specification", "wrong_scale"),
        ("PS5", lambda s: s / 10, "out_of_specification", "wrong_scale"),
        ("FS1", lambda s: s * 1.3, "out_of_specification", "wrong_scale"),
        ("PS3", lambda s: s - 500, "out_of_specification", "out_of_range"),
        ("VS1", lambda s: s * 1e30, "out_of_specification", "out_of_range"),
        ("TS1", lambda s: s + 5, "out_of_specification", "inconsistent"),
        ("FS1", lambda s: s[:, ::5], "failure", "wrong_rate"),
        ("PS1", lambda s: s[:, ::10], "failure", "wrong_rate"),
    ],
)
def test_one_bad_sensor_is_named(line, sensor, change, status, reason):
    (diagnosis,) = line.play(alter(simulate(1), **{sensor: change})).wait().diagnoses
    assert faults(line) == {sensor: (status, reason)}
    assert diagnosis.reasons[0].startswith(f"{sensor}: ")
    assert_nothing_wrong(diagnosis)


@pytest.mark.parametrize(("a", "b"), [("PS1", "PS2"), ("FS1", "FS2"), ("TS1", "TS2")])
def test_swapped_sensors(line, a, b):
    clean = simulate(1)
    line.play(alter(clean, **{a: lambda _: clean.streams[b], b: lambda _: clean.streams[a]})).wait()
    assert faults(line) == dict.fromkeys((a, b), ("out_of_specification", "swapped"))
    assert f"{a}: swapped with {b}" in line.diagnoses[0].reasons
    assert_nothing_wrong(line.diagnoses[0])


def test_blocks_at_a_higher_rate_than_they_declare(line):
    doubled = simulate(1).streams["FS2"].repeat(2).reshape(60, 20).tolist()
    blocks = [message("FS2", START + second, v=block) for second, block in enumerate(doubled)]
    line.send(sorted(blocks + [m for m in line.messages(simulate(1)) if m[1] != "FS2"])).wait()
    assert faults(line) == {"FS2": ("failure", "wrong_rate")}


def test_an_outage_that_hides_the_valves_edge_is_not_bridged(line):
    lagging = simulate(1, "valve=severe_lag")
    line.play(alter(lagging, **dict.fromkeys(lagging.streams, lose(9, 10)))).wait()
    assert [d.status for d in line.diagnoses] == ["no_verdict"]


def test_with_ts3_dead_a_valve_fault_is_still_raised_and_cleared(line):
    recording = simulate(6, "valve=severe_lag@2:4")
    line.send([m for m in line.messages(recording) if m[1] != "TS3"]).wait()
    assert line.alerts == [
        ("data", "raised", "sensor_fault"),
        ("valve", "raised", "severe_lag"),
        ("valve", "cleared", "optimal"),
    ]
    assert line.on("alerts/data")[0].message == "a data: sensor fault (TS3 missing)"
    assert line.on("health")[-1].status == "out_of_specification"
    assert line.play(simulate(2), at=360).alerts[-1] == ("data", "cleared", "good")


def test_lost_data_is_an_alert_of_its_own_and_clears_no_other(line):
    line.play(simulate(2, "cooler")).wait(125)
    assert line.alerts == [("cooler", "raised", "near_failure"), ("data", "raised", "lost")]
    assert line.on("health")[-1].status == "failure"
    half = dict.fromkeys(["TS1", "TS2", "TS3", "TS4", "CE", "CP"], lose(0, 60))
    line.play(alter(simulate(3), **half), at=600).wait()
    assert [d.status for d in line.diagnoses[2:]] == ["no_verdict"] * 3
    assert line.alerts[2:] == [("data", "changed", "lost")]


def test_data_unlike_any_in_training_is_unknown(line):
    rng, clean = np.random.default_rng(0), simulate(2)
    odd = ["PS1", "PS3", "EPS1", "FS1", "SE", "TS1", "CE"]
    shaken = {s: lambda x: x + rng.normal(0, x.mean() / 8, x.shape).astype("f") for s in odd}
    line.play(alter(clean, **shaken), marks=True).wait()
    for diagnosis in line.diagnoses:
        assert "the data is unlike the training data" in diagnosis.reasons
        assert set(states(diagnosis)) == {"unknown"}
    assert line.on("health")[-1].reason == "unlike_training"
    assert line.alerts == [("data", "raised", "unfamiliar")]


def test_an_alert_names_the_sensors_and_the_part_of_the_cycle(line):
    line.play(simulate(2, "valve=severe_lag", "cooler"))
    (valve,), (cooler,) = line.on("alerts/valve"), line.on("alerts/cooler")
    assert set(valve.evidence.sensors) <= {"PS1", "PS2", "PS3", "EPS1", "FS1", "SE"}
    assert valve.evidence.seconds[0] <= 9.5 <= valve.evidence.seconds[1] < 20
    assert str(valve.evidence) in valve.message
    assert cooler.evidence.sensors[0] in ("CE", "CP", "TS4")
    assert cooler.evidence.seconds == (0, 60)


def test_a_real_sensor_that_training_saw_flat_is_not_stuck(data, tmp_path):
    line = Line(tmp_path, "uci-rig")
    recording = read_recording(data / "uci-hydraulic", line.machine).take(slice(1000, 1002))
    assert not recording.streams["PS4"].any()
    assert [d.status for d in line.play(recording).diagnoses] == ["ok", "ok"]


@pytest.mark.parametrize("seed", range(12))
def test_no_mixture_of_damage_crashes_or_invents_a_fault(line, seed):
    rng, clean = np.random.default_rng(seed), simulate(3)
    damages = [
        freeze,
        lose(*sorted(rng.uniform(0, 60, 2))),
        lambda s: s * 0,
        lambda s: -s,
        lambda s: s * 1e34,
        lambda s: s[:, :: min(30, s.shape[1] // 2)],
        lambda s: s.repeat(3, 1),
        lambda s: rng.normal(0, 100, s.shape).astype("f"),
    ]
    hit = rng.choice(list(clean.streams), rng.integers(1, 7), replace=False)
    line.play(
        alter(clean, **{sensor: rng.choice(damages) for sensor in hit}), marks=seed % 2
    ).wait()
    assert line.diagnoses
    assert {component for component, _, _ in line.alerts} <= {"data"}
    assert not any(b"NaN" in message.payload for message in line.published)


def at_rest(recording):
    return alter(recording, **dict.fromkeys(recording.streams, lambda s: s * 0))


def test_a_frozen_gateway_is_not_a_machine_at_rest(line):
    held = dict.fromkeys(simulate(3).streams, lambda s: s * 0 + s[0, s.shape[1] // 2])
    line.play(alter(simulate(3), **held), marks=True).wait()
    assert line.alerts == [("data", "raised", "lost")]
    assert set(faults(line).values()) == {("failure", "stuck")}


def test_a_rest_does_not_clear_a_sensors_fault(line):
    line.play(alter(simulate(2), TS3=freeze)).play(at_rest(simulate(4)), at=120).wait()
    assert line.alerts == [("data", "raised", "sensor_fault")]
    assert (line.on("health")[-1].reason, faults(line)) == ("idle", {"TS3": ("failure", "stuck")})


def test_the_data_alert_follows_the_fault_to_another_sensor(line):
    line.play(alter(simulate(2), TS3=freeze)).play(alter(simulate(3), FS2=freeze), at=120)
    assert [(a.event, a.message[-11:]) for a in line.on("alerts/data")] == [
        ("raised", "(TS3 stuck)"),
        ("changed", "(FS2 stuck)"),
    ]


def test_an_aircraft_at_rest_is_idle(tmp_path):
    line, rng = Line(tmp_path, "sim-aircraft"), np.random.default_rng(0)
    streams = {s: rng.normal(0, 0.3, (4, 1800)).astype("f") for s in line.machine.sensors}
    line.play(Recording(18, streams))
    assert (line.diagnoses, line.alerts, line.on("health")[-1].reason) == ([], [], "idle")
