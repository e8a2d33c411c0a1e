"""From a plant's own traffic to its own model, with the commands alone."""

import json
import shutil
import threading
import time

import numpy as np
import pandas as pd
import pytest
from lab import gateways
from lab.parts import Client, Daemon
from lab.plant import play
from support.line import Line
from support.press import DESCRIPTION, MACHINE, START, cycles, make_recording

from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.uci import write_recording
from edge_monitor.store.recorder import Recorded, Recorder, find_windows


def from_the_gateway(wear, after, seed):
    """Kepware, with a counter of cycles."""
    for cycle, state in enumerate(wear, after):
        t = START + 20 * cycle
        counter = {"id": "Line.PLC.Count", "v": cycle + 1, "q": True, "t": int(t * 1000)}
        yield "plant/a", json.dumps({"values": [counter]}).encode()
        yield from gateways.publish_as("kepware", "a", make_recording([state], seed + cycle), t)


def test_record_export_label_train_reload_and_alert(broker, cli, tmp_path):
    daemon = Daemon(tmp_path, broker.port, {})
    head, config = daemon.config.read_text(), ["--config", daemon.config]
    table = f"[assets.a]\n{gateways.settings('kepware')}tags.Count = 'cycle'\n"
    (tmp_path / "press.toml").write_text(DESCRIPTION)
    daemon.config.write_text(f"{head}{table}machine = 'press.toml'")
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        play(broker.port, "a", from_the_gateway([0] * 30 + [1] * 30 + [2] * 30, 0, seed=100))
        assert not client.on("a/diagnosis")

        assert cli("export", "a", "--out", tmp_path / "day.parquet", *config)[0] == 0
        (tmp_path / "day.labels.csv").write_text(
            "start;end;component;state\n01.01.2026 01:00;01.01.2026 01:30;;\n"
            "01.01.2026 01:10;01.01.2026 01:20;seal;worn\n01.01.2026 01:20;;seal;blown\n"
        )
        options = [
            "--machine",
            tmp_path / "press.toml",
            "--timezone",
            "Europe/Berlin",
            "--epochs",
            25,
        ]
        status, said, _ = cli(
            "train", tmp_path / "day.parquet", "--out", tmp_path / "press.bundle", *options
        )
        assert status == 0
        assert [line.split()[-1] for line in said.splitlines()[2:4]] == ["100.00", "100.00"], said

        daemon.config.write_text(f"{head}{table}model = 'press.bundle'")
        daemon.reload()
        time.sleep(1.6)  # or `play` would take its own earlier messages for a live machine
        play(broker.port, "a", from_the_gateway([0, 0, 2, 2, 2, 2, 2], 90, seed=500))
        (alert,) = client.expect("a/alerts/seal", 1)
        assert (alert["state"], alert["advice"]) == ("blown", "Replace the seal.")

        evidence = tmp_path / "evidence.csv"
        assert cli("export", "a", "--alert", alert["id"], "--out", evidence, *config)[0] == 0
        table = pd.read_csv(evidence, parse_dates=["time"])
        assert table["time"][0] == pd.Timestamp(START + 20 * 91, unit="s", tz="UTC")
        assert table[["cycle", "P", "F", "T"]].count().tolist() == [5, 10_000, 1000, 100]
        lines = cli("diagnose", evidence, "--model", tmp_path / "press.bundle")[1].splitlines()
        assert [json.loads(line)["components"]["seal"]["state"] for line in lines] == ["tight"] + [
            "blown"
        ] * 4
        status, said, _ = cli(
            "replay", evidence, "--asset", "a", "--speed", "max", "--start", "now", *config
        )
        assert (status, said.splitlines()[-1]) == (0, "5 of 5 diagnosed")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_an_exported_time_range_holds_the_very_samples(press, cli, tmp_path, suffix):
    config = Daemon(tmp_path, 1883, {"a": press / "press.bundle"}).config
    Line(tmp_path / "state", press / "press.bundle", record="all").send(cycles(0, 0, 0, 0))
    out, span = tmp_path / f"part.{suffix}", ["--from", "2026-01-01T00:00:20Z", "--to", START + 60]
    assert cli("export", "a", *span, "--out", out, "--config", config)[0] == 0
    recording = read_recording(out, MACHINE)
    np.testing.assert_equal(recording.streams, make_recording([0] * 4).take(slice(1, 3)).streams)
    assert (recording.starts - START).tolist() == [20, 40]
    assert (
        "they go from 2026-01-01T00:00:00"
        in cli("export", "a", "--to", "5", "--out", out, "--config", config)[2]
    )


def test_by_default_a_healthy_machine_leaves_nothing_on_disk(press, tmp_path):
    Line(tmp_path, press / "press.bundle").send(cycles(0, 1, 0, 0))
    assert not (tmp_path / "recordings").exists()


def test_recordings_stay_within_their_share_and_evidence_outlasts_the_rest(tmp_path):
    def record(recorder, numbers):
        for n in numbers:
            recorder.add("a", Recorded(n, 1, 0, True, {"P": bytes(10_000)}), 0, True, False)
            if n == 3:
                recorder.keep_around("a", "abc")

    record(Recorder(tmp_path, 300_000), range(50))
    record(Recorder(tmp_path, 300_000), range(50, 100))
    assert sum(file.stat().st_blocks * 512 for file in tmp_path.glob("*/a/*")) <= 300_000
    starts = [int(file.name[:12]) for file in find_windows(tmp_path, "a")]
    assert starts[:3] == [3, 4, 5] and starts[3:] == [*range(starts[3], 100)]
    assert find_windows(tmp_path, "a", "abc") == find_windows(tmp_path, "a")[:3]


def test_from_healthy_data_alone_an_anomaly_model_names_the_deviating_sensor(cli, tmp_path):
    write_recording(
        [make_recording([0] * 80, seed=3).without_labels()], tmp_path / "sound", MACHINE
    )
    status, said, _ = cli("train", tmp_path / "sound", "--out", tmp_path / "own.bundle")
    assert status == 0
    assert "Drafted" in said and "0 of 16 healthy windows are called anomalous" in said

    later = make_recording([0] * 6, seed=4)
    later.streams["F"][3:] += 0.5
    line = Line(tmp_path / "state", tmp_path / "own.bundle").play(later, marks=True)
    assert [d.components["machine"].score > 1 for d in line.diagnoses] == [False] * 3 + [True] * 3
    (alert,) = line.on("alerts")
    assert (alert.state, alert.evidence.sensors) == ("anomaly", ["F"])


def test_an_anomaly_model_is_scored_on_the_faults_that_it_never_saw(press, cli, tmp_path):
    options = [
        "--machine",
        press / "press.toml",
        "--arch",
        "anomaly",
        "--out",
        tmp_path / "a.bundle",
    ]
    assert cli("train", press / "training", *options, "--no-score")[0] == 0
    said = cli("evaluate", press / "wear", "--model", tmp_path / "a.bundle")[1]
    assert "0 of 4 healthy" in said and "4 of 4 faulty" in said and "ROC area: 1.0000" in said


def test_check_live_says_what_to_change(broker, press, cli, tmp_path):
    config = Daemon(
        tmp_path,
        broker.port,
        dict.fromkeys(["good", "odd", "typo", "foreign"], press / "press.bundle"),
    ).config
    with config.open("a") as file:
        file.write(f'[assets.gw]\nmodel = "{press}/press.bundle"\n{gateways.settings("kepware")}')
    done = threading.Event()

    def machines(client):
        while not done.wait(0.1):
            t = round(time.time(), 1)
            messages = {
                "sensors/good/P": {"t": t, "v": [150] * 10},
                "sensors/good/F": {"t": t, "v": 8},
                "sensors/good/T": {"t": int(t), "v": 40},
                "sensors/odd/P": {"t": t, "v": [2175] * 10},
                "sensors/odd/F": {"t": int(t), "v": 8},
                "sensors/odd/T": {"t": int(t) + 60, "v": 40},
                "sensor/typo/P": {"t": t, "v": 1},
                "sensors/foreign/P": {"timestamp_ms": t * 1000, "value": 1},
                "plant/gw": {"values": [{"id": "Line.PLC.Oil_T", "v": 1, "t": t * 1000}]},
            }
            for topic, message in messages.items():
                client.publish(topic, json.dumps(message))

    with Client(broker.port) as client:
        thread = threading.Thread(target=machines, args=[client])
        thread.start()
        status, said, _ = cli("check", "--config", config, "--live", "--seconds", 2.5)
        done.set()
        thread.join()
    _, good, odd, typo, foreign, gateway, strangers = said.split("\n\n")
    assert status == 2
    assert "150 to 150 bar" in good and "change" not in good
    assert (
        "give its tag a `scale`" in odd
        and "F comes at 1 Hz" in odd
        and "off the other sensors" in odd
    )
    assert "nothing came on sensors/typo/+" in typo
    assert 'try format = "umh"' in foreign
    assert 'T did not come; if the unread tag "Line.PLC.Oil_T" is it' in gateway
    assert strangers.splitlines()[1].split() == ["sensor/typo/P", "native", "sensors/typo/P"]


def test_train_does_not_guess_which_state_is_the_healthy_one(press, cli, tmp_path):
    shutil.copytree(press / "wear", tmp_path / "odd")
    (tmp_path / "odd/profile.txt").write_text("3\n100\n" * 4)
    status, _, errors = cli("train", tmp_path / "odd", "--out", tmp_path / "m.bundle")
    assert status == 2 and "put each component's healthy state first" in errors
    assert "state_100" in (tmp_path / "m.toml").read_text()


def test_an_anomaly_outlasts_its_getting_worse_and_the_loss_of_its_sensor(cli, tmp_path):
    sound = make_recording([0] * 80, seed=3).without_labels()
    write_recording([sound], tmp_path / "sound", MACHINE)
    assert cli("train", tmp_path / "sound", "--out", tmp_path / "own.bundle", "--no-score")[0] == 0
    later = make_recording([0] * 9, seed=4)
    later.streams["T"][:3] += 10
    later.streams["T"][3:6] += 5000
    later.streams["T"][6:] = 120  # the end of its scale
    line = Line(tmp_path / "state", tmp_path / "own.bundle").play(later, marks=True)
    states = [d.components["machine"].state for d in line.diagnoses]
    assert states == ["anomaly"] * 6 + ["unknown"] * 3
    events = [(alert.component, alert.event) for alert in line.on("alerts")]
    assert events == [("machine", "raised"), ("data", "raised")]


def export_day(press, cli, folder, messages):
    config = Daemon(folder, 1883, {"a": press / "press.bundle"}).config
    Line(folder / "state", press / "press.bundle", record="all").send(messages)
    assert cli("export", "a", "--out", folder / "day.csv", "--config", config)[0] == 0


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            ["2025-12-31,2026-01-02,,", "2025-12-31 23:00,2025-12-31 23:02,seal,worn"],
            "line 3: this fault covers no window of the recording, which runs from 2026-01-01T00",
        ),
        (["2026-03-01,2026-03-02,,"], "no label covers a window"),
        (["2026-01-01,2026-01-02,seal,worn"], "no part of the recording is labelled healthy"),
    ],
)
def test_train_refuses_labels_that_would_give_a_useless_model(press, cli, tmp_path, rows, cause):
    export_day(press, cli, tmp_path, cycles(*[1] * 10))
    text = "\n".join(["start,end,component,state", *rows])
    (tmp_path / "day.labels.csv").write_text(text)
    options = ["--machine", press / "press.toml", "--timezone", "UTC", "--out", tmp_path / "m"]
    status, _, errors = cli("train", tmp_path / "day.csv", *options)
    assert status == 2 and cause in errors and not (tmp_path / "m").exists()


def test_labels_with_no_components_say_which_part_was_healthy(press, cli, tmp_path):
    export_day(press, cli, tmp_path, cycles(*[0] * 60, 2, 2))
    (tmp_path / "day.labels.csv").write_text("start,end\n2026-01-01T00:00Z,2026-01-01T00:20Z")
    (tmp_path / "m.toml").write_text(DESCRIPTION.partition("[components")[0])
    options = ["--no-score", "--out", tmp_path / "m.bundle"]
    assert cli("train", tmp_path / "day.csv", *options)[0] == 0
    lines = cli("diagnose", tmp_path / "day.csv", "--model", tmp_path / "m.bundle")[1].splitlines()
    seen = [json.loads(line)["components"]["machine"]["state"] for line in lines]
    assert (seen[0], seen[-1]) == ("normal", "anomaly")


def test_train_refuses_when_one_component_of_several_is_never_healthy(cli, tmp_path):
    faults = ["--fault", "cooler=near_failure", "--fault", "pump=weak_leakage@1"]
    assert cli("simulate", "sim-rig", *faults, "--cycles", 2, "--out", tmp_path / "hot")[0] == 0
    options = ["--machine", "sim-rig", "--out", tmp_path / "m"]
    status, _, errors = cli("train", tmp_path / "hot", *options)
    assert "labelled healthy for cooler, so" in errors
    assert status == 2 and not (tmp_path / "m").exists()
