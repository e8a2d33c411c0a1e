"""Whatever a recording holds is diagnosed as the daemon would, or is said to be left out."""

import json
import re
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab.parts import Client, Daemon, Mosquitto, until
from support.press import MACHINE, SECONDS, START, make_recording

from edge_monitor.config.bundle import read_bundle, write_bundle
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.recordings.uci import write_recording
from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.scenario import run_cycles

RATES = {"P": 100, "F": 10, "T": 1}
# Each part is (what the machine does, seconds).
MIXED = [("hum", 7), ("cycle", 20), ("cycle", 12), ("cycle", 20), ("cycle", 20), ("hum", 41)]
MIXED += [("cycle", 20), ("rest", 40), ("cycle", 20), ("cycle", 9)]


def table(parts):
    """A press whose cycles are marked, and are cut off or go on at their last values."""
    healthy = make_recording([0] * len(parts), seed=7)
    rng = np.random.default_rng(0)
    streams = {sensor: [] for sensor in RATES}
    marks = []
    elapsed = 0
    for number, (activity, seconds) in enumerate(parts):
        for sensor, hz in RATES.items():
            cycle = healthy.streams[sensor][number]
            if activity == "cycle":
                samples = np.concatenate([cycle, np.resize(cycle[-3 * hz :], 60 * hz)])
            elif activity == "hum":
                samples = cycle.mean() * (1 + rng.normal(0, 0.2, 60 * hz))
            else:
                samples = np.zeros(60 * hz)
            streams[sensor].append(samples[: seconds * hz].astype(np.float32))
        if activity == "cycle":
            marks.append(1000 * elapsed)
        elapsed += seconds
    columns = {"cycle": pd.Series(range(1, len(marks) + 1), marks)}
    for sensor, hz in RATES.items():
        samples = np.concatenate(streams[sensor])
        columns[sensor] = pd.Series(samples, np.arange(len(samples)) * 1000 // hz)
    frame = pd.DataFrame(columns)
    frame.index = pd.to_datetime(int(1000 * START) + frame.index, unit="ms", utc=True)
    return frame.rename_axis("time")


def write(folder, parts):
    table(parts).to_parquet(folder / "press.parquet")
    return folder / "press.parquet"


@pytest.fixture(scope="module")
def model(press, tmp_path_factory):
    """The press's model without its cycle lock, so that the marks alone say what a cycle is."""
    bundle = read_bundle(str(press / "press.bundle"))
    learnt = {key: value for key, value in bundle.learnt.items() if not key.startswith("template/")}
    path = tmp_path_factory.mktemp("model") / "by-marks.bundle"
    write_bundle(bundle._replace(learnt=learnt), path)
    return path


def diagnose(cli, model, recording):
    status, output, errors = cli("diagnose", recording, "--model", model)
    assert status == 0, errors
    return [json.loads(line) for line in output.splitlines()], errors


def gist(diagnoses):
    return [(each["start"], each["end"], each["status"], each["reasons"]) for each in diagnoses]


@given(
    st.lists(st.tuples(st.sampled_from(["cycle", "hum"]), st.integers(1, 50)), max_size=5),
    st.integers(0, 5),
)
def test_a_replay_sends_each_sample_and_mark_once(tmp_path_factory, parts, position):
    parts.insert(position, ("cycle", 20))
    parts.append(("cycle", 5))
    path = write(tmp_path_factory.mktemp("table"), parts)
    recording = read_recording(path, MACHINE, Options(every_sample=True))
    sent = {name: [] for name in ("cycle", *RATES)}
    for row, start in enumerate(recording.starts.tolist()):
        for _, name, payload in cycle_messages(recording, row, start, MACHINE):
            message = json.loads(payload)
            for index, value in enumerate(message.get("v", [0])):
                sent[name].append((message["t"] - START + index / RATES.get(name, 1), value))
    for name, column in table(parts).items():
        times, values = np.transpose(sent[name])
        expected = column.dropna()
        seconds = (expected.index - pd.Timestamp(START, unit="s", tz="UTC")).total_seconds()
        np.testing.assert_allclose(times, seconds, atol=1e-4)
        if name != "cycle":
            np.testing.assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize("seconds", [10, 17, 19])
def test_each_short_cycle_gets_a_diagnosis_with_no_verdict(
    cli, press, model, tmp_path, seconds, locked
):
    path = write(tmp_path, [("cycle", 20)] * 6 + [("cycle", seconds)] * 40)
    diagnoses, said = diagnose(cli, press / "press.bundle" if locked else model, path)
    assert [each["status"] for each in diagnoses] == ["ok"] * 6 + ["no_verdict"] * 40
    assert all(each["reasons"] for each in diagnoses[6:])
    assert said.splitlines()[-1] == "46 of 46 diagnosed, 40 of them with no verdict"


def test_what_lies_between_the_cycles_is_shown(cli, model, tmp_path):
    diagnoses, said = diagnose(cli, model, write(tmp_path, MIXED))
    assert len(diagnoses) == 9
    assert re.search(r"^2 after 3 +- +no_verdict \(no cycle", said, re.MULTILINE)
    assert re.search(r"^2 after 4 +- +at rest", said, re.MULTILINE)
    assert said.splitlines()[-1] == (
        "7 of 7 diagnosed, 2 of them with no verdict; 2 more outside the marked cycles"
    )


def test_a_file_per_cycle_keeps_each_files_length(cli, model, tmp_path):
    for number, seconds in enumerate([20, 15, 24, 20]):
        frame = table([("cycle", seconds)]).drop(columns="cycle").reset_index(drop=True)
        frame.rename_axis("time").to_csv(tmp_path / f"{number}.csv")
    diagnoses, said = diagnose(cli, model, tmp_path)
    assert [each["start"][14:19] for each in diagnoses] == ["00:00", "00:20", "00:35", "00:59"]
    assert said.splitlines()[-1] == "4 of 4 diagnosed, 1 of them with no verdict"


def short_rows(folder, seconds):
    streams = make_recording([0] * 5).streams
    rows = {sensor: streams[sensor][:, : round(seconds * hz)] for sensor, hz in RATES.items()}
    write_recording([Recording(seconds, rows, np.zeros((5, 1), int))], folder, MACHINE)


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("seconds", [12, 18, 18.4])
def test_short_rows_of_the_uci_layout_are_short_cycles(cli, model, tmp_path, seconds, stated):
    short_rows(tmp_path, seconds)
    if not stated:
        (tmp_path / "recording.toml").unlink()
    diagnoses, said = diagnose(cli, model, tmp_path)
    assert [each["status"] for each in diagnoses[:4]] == ["no_verdict"] * 4
    assert "5 of 5 diagnosed" in said
    status, _, errors = cli("evaluate", tmp_path, "--model", model)
    assert (status, f"5 cycles last {seconds} s, but those of press last 20" in errors) == (2, True)


def test_long_rows_of_the_uci_layout_are_not_squeezed(tmp_path):
    rows = {sensor: np.ones((3, 23 * hz), np.float32) for sensor, hz in RATES.items()}
    write_recording([Recording(23, rows)], tmp_path, MACHINE)
    (tmp_path / "recording.toml").unlink()
    assert read_recording(tmp_path, MACHINE).seconds == 23


def test_train_and_evaluate_say_what_they_leave_out(cli, press, tmp_path):
    parts = [("cycle", 20)] * 30 + [("cycle", 17), ("cycle", 12), ("cycle", 25)]
    path = write(tmp_path, parts + [("cycle", 20)] * 2)
    (tmp_path / "press.labels.csv").write_text("start,end,seal\n2026-01-01T00:01:00Z,,tight\n")
    bundle = tmp_path / "own.bundle"
    train = ["train", path, "--machine", press / "press.toml", "--out", bundle, "--no-score"]
    evaluate = ["evaluate", path, "--model", press / "press.bundle", "--out", tmp_path / "report"]
    for command in (train, evaluate):
        status, _, errors = cli(*command)
        assert status == 0, errors
        assert "left out 2 of 35 cycles as too short" in errors and "after 12 to 17 s" in errors
        assert "left out 5 s of samples beside 1 of 35 cycles" in errors
        assert "left out 3 of 33 whole cycles that no label covers" in errors

    write(tmp_path, [("cycle", 17)] * 5)
    status, _, errors = cli(*train)
    assert (status, "none of the recording's 5 cycles is whole" in errors) == (2, True)


@pytest.fixture(scope="module")
def plant(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replays")
    assets = dict.fromkeys(["mixed", "alternate", "apart"], model)
    assets |= dict.fromkeys(["jet", "rest", "logged"], "sim-aircraft")
    with (
        Mosquitto(folder) as broker,
        Daemon(folder, broker.port, assets) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        yield client, ["--config", daemon.config, "--speed", "max"]


def test_replay_and_diagnose_agree(cli, model, plant, tmp_path):
    client, options = plant
    path = write(tmp_path, [("cycle", 17)] * 4 + MIXED[1:-1] + [("cycle", SECONDS)])
    diagnoses, said = diagnose(cli, model, path)
    status, replayed, errors = cli("replay", path, "--asset", "mixed", *options)
    assert status == 0, errors
    assert replayed.splitlines()[-1] == said.splitlines()[-1]
    assert "11 of 11 diagnosed, 5 of them with no verdict; 2 more" in replayed
    assert gist(client.expect("mixed/diagnosis", len(diagnoses))) == gist(diagnoses)


def test_windows_at_rest_are_counted_and_are_not_missing(cli, plant, tmp_path):
    _, options = plant
    cli("simulate", "sim-aircraft", "--cycles", 1, "--out", tmp_path)
    (tmp_path / "profile.txt").unlink()
    for file in tmp_path.glob("*.txt"):
        file.write_text("\t".join(["0"] * 1800) + "\n")
    status, replayed, _ = cli("replay", tmp_path, "--asset", "rest", *options)
    assert (status, replayed.splitlines()[-1]) == (0, "0 of 13 diagnosed; 13 at rest")
    assert cli("diagnose", tmp_path, "--model", "sim-aircraft")[2] == replayed


def test_the_pauses_of_a_replay_raise_no_data_alert(cli, plant, tmp_path):
    client, options = plant
    faults = [f"--fault=actuator_leak@{cycle}:{cycle + 1}" for cycle in range(1, 14, 2)]
    cli("simulate", "sim-aircraft", "--cycles", 15, *faults, "--out", tmp_path)
    healthy = ["--where", "system=normal"]
    status, replayed, _ = cli("replay", tmp_path, "--asset", "jet", *healthy, *options)
    assert (status, "104 of 104 diagnosed" in replayed) == (0, True)
    until(lambda: len(client.on("jet/diagnosis")) == 104)
    assert client.on("jet/alerts/#") == []


def write_shifts(path, seconds, shifts, state):
    """Labels each stretch of that many seconds as healthy, and with its letter as the shift."""
    lines = [f"start,end,{state},shift"]
    for number, shift in enumerate(shifts):
        start = START + number * seconds
        lines.append(f"{start},{start + seconds},,{shift}")
    path.with_suffix(".labels.csv").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("asset", "shifts", "starts"),
    [("alternate", "AB" * 8, range(8)), ("apart", "AABBBBBBBAA", [0, 1, 9, 10])],
)
def test_cycles_that_are_not_chosen_are_not_lost_data(cli, plant, tmp_path, asset, shifts, starts):
    client, options = plant
    path = write(tmp_path, [("cycle", SECONDS)] * len(shifts))
    write_shifts(path, SECONDS, shifts, "seal")
    status, _, errors = cli("replay", path, "--asset", asset, "--where", "shift=A", *options)
    assert (status, "get new times" in errors) == (0, asset == "alternate")
    diagnoses = client.expect(f"{asset}/diagnosis", len(starts))
    sent_at = [pd.Timestamp(each["start"]).timestamp() for each in diagnoses]
    assert sent_at == [START + SECONDS * number for number in starts]
    assert client.on(f"{asset}/alerts/#") == []


def test_seconds_that_are_not_chosen_are_not_lost_data(cli, plant, tmp_path):
    client, options = plant
    cycles = Recording.join([*islice(run_cycles(Aircraft(3), []), 16)])
    frame = pd.DataFrame({sensor: stream.ravel() for sensor, stream in cycles.streams.items()})
    frame.index = pd.to_datetime(int(1000 * START) + 10 * frame.index, unit="ms", utc=True)
    path = tmp_path / "jet.parquet"
    frame.rename_axis("time").to_parquet(path)
    write_shifts(path, 18, "AB" * 8, "system")
    status, replayed, _ = cli("replay", path, "--asset", "logged", "--where", "shift=A", *options)
    assert (status, "104 of 104 diagnosed;" in replayed) == (0, True)
    assert len(client.expect("logged/diagnosis", 104)) == 104
    assert client.on("logged/alerts/#") == []
