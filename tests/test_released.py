"""What released versions stored opens whole, through the real commands and a real daemon."""

import json
import shutil
from datetime import datetime

import pandas as pd
import pytest
from lab.parts import Client, Daemon, until

ALERT = "bca0ee00bbb3fa066117"


@pytest.fixture
def released(data, tmp_path):
    """A writable copy of what commit 230fd7c stored."""
    original = data.parent / "released" / "230fd7c"
    if not original.is_dir():
        pytest.skip("needs the folder `released` beside EDGE_MONITOR_DATA (docs/development.md)")
    copy = shutil.copytree(original, tmp_path / "released")
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o700)
    return copy


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def released_fields(message, sample):
    """Messages may gain fields, so only those of the released sample are compared."""
    if isinstance(message, dict) and isinstance(sample, dict):
        return {key: released_fields(message[key], sample[key]) for key in sample}
    return message


def states(diagnosis):
    return {name: verdict["state"] for name, verdict in diagnosis["components"].items()}


def assert_history_begins_as_released(cli, folder):
    status, output, _ = cli("history", "--config", folder / "monitor.toml")
    samples = json_lines((folder / "history.jsonl").read_text())
    events = json_lines(output)
    assert status == 0
    assert [*map(released_fields, events, samples)] == samples
    return events[len(samples) :]


@pytest.mark.parametrize("model", ["press", "anomaly"])
def test_a_bundle_gives_the_same_states(released, cli, model):
    bundle = released / f"{model}.bundle"
    status, output, _ = cli("diagnose", released / "recording", "--model", bundle)
    samples = json_lines((released / f"{model}.diagnoses.jsonl").read_text())
    assert status == 0
    assert [(d["start"], states(d)) for d in json_lines(output)] == [
        (d["start"], states(d)) for d in samples
    ]


def test_the_machine_description_opens(released, cli):
    config = released / "record.toml"
    config.write_text('[assets.press1]\nmachine = "press.toml"\n')
    assert cli("check", "--config", config)[0] == 0


def test_the_history_is_the_same(released, cli):
    assert assert_history_begins_as_released(cli, released) == []


@pytest.mark.parametrize(
    ("name", "options", "read"),
    [("evidence.csv", ["--alert", ALERT], pd.read_csv), ("all.parquet", [], pd.read_parquet)],
)
def test_an_export_holds_the_same_samples(released, cli, tmp_path, name, options, read):
    config = ["--config", released / "monitor.toml"]
    assert cli("export", "press1", *options, "--out", tmp_path / name, *config)[0] == 0
    sample = read(released / name)
    pd.testing.assert_frame_equal(read(tmp_path / name)[sample.columns], sample)


def test_a_killed_daemon_carries_on_in_the_middle_of_its_cycle(released, broker, cli):
    _, acknowledged, shelved = json_lines((released / "history.jsonl").read_text())
    # The daemon's clock is set to a minute after the shelf began, so today's date does not matter.
    then = datetime.fromisoformat(shelved["time"]).timestamp() + 60
    prelude = f"import time; start = time.monotonic() - {then}\n"
    prelude += "time.time = lambda: time.monotonic() - start"
    settings = (released / "monitor.toml").read_text()
    daemon = Daemon(released, broker.port, {}, prelude=prelude)
    daemon.config.write_text(f"http.port = {daemon.http}\nbroker.port = {broker.port}\n{settings}")

    with Client(broker.port) as client, daemon:
        until(lambda: client.on("_daemon/released"))
        for sample in (acknowledged, shelved):
            restored = client.expect(f"press1/alerts/{sample['component']}", 1)[0]
            assert released_fields(restored, sample) == sample
        for message in json_lines((released / "rest.jsonl").read_text()):
            client.publish(message["topic"], json.dumps(message["payload"]))
        diagnoses = client.expect("press1/diagnosis", 3)
        cleared = client.expect("press1/alerts/seal", 2)[1]
        assert daemon.stop() == 0
        assert client.on("_daemon/released")[-1]["problems"] == []

    assert [(d["start"][11:19], d["status"], states(d)["seal"]) for d in diagnoses] == [
        ("00:01:10", "ok", "worn"),
        ("00:01:20", "ok", "tight"),
        ("00:01:30", "ok", "tight"),
    ]
    assert (cleared["id"], cleared["event"], cleared["seq"]) == (ALERT, "cleared", 3)
    assert assert_history_begins_as_released(cli, released) == [cleared]
