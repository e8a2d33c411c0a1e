"""Only a network needs torch, which takes seconds to import and most of the memory."""

import subprocess
import sys

import pytest
from lab.parts import RUN_MAIN, Client, Daemon
from support.press import DESCRIPTION, MACHINE, cycles, make_recording

from edge_monitor.recordings.uci import write_recording

NO_TORCH = """
import sys
def forbid(event, arguments):
    if event == "import" and arguments[0] == "torch":
        raise SystemExit("torch was imported")
sys.addaudithook(forbid)
"""


def run(*arguments):
    command = [sys.executable, "-c", f"{NO_TORCH}\n{RUN_MAIN}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("healthy")
    (folder / "press.toml").write_text(DESCRIPTION)
    write_recording([make_recording([0] * 40)], folder / "healthy", MACHINE)
    options = ["--machine", folder / "press.toml", "--out", folder / "press.bundle"]
    result = run("train", folder / "healthy", *options)
    assert result.returncode == 0, result.stderr
    return folder


def test_diagnose_with_an_anomaly_model(folder):
    result = run("diagnose", folder / "healthy", "--model", folder / "press.bundle")
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 40)


def test_a_network_does_import_it(folder, press):
    result = run("diagnose", folder / "healthy", "--model", press / "press.bundle")
    assert "torch was imported" in result.stderr


def test_a_daemon_with_an_anomaly_model_and_a_recorded_machine(folder, broker, tmp_path):
    recorded = f'[assets.b]\nmachine = "{folder / "press.toml"}"'
    assets = {"a": folder / "press.bundle"}
    with (
        Daemon(tmp_path, broker.port, assets, each=recorded, prelude=NO_TORCH) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        client.send("a", cycles(2, 2))
        assert client.expect("a/alerts/seal", 1)[0]["state"] == "anomaly"
        assert run("check", "--config", daemon.config).returncode == 0
