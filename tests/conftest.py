import os
from pathlib import Path

import pytest
import structlog
from hypothesis import settings
from lab.parts import PATIENCE, Missing, Mosquitto
from support.press import DESCRIPTION, make_recording

from edge_monitor.cli import main
from edge_monitor.config.machine import load_machine
from edge_monitor.recordings.uci import write_recording

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail on any skip but a GPU test's")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Missing):
        report.outcome, report.longrepr = "skipped", (*item.location[:2], str(call.excinfo.value))
    if report.skipped and item.config.getoption("no_skips") and "GPU" not in report.longrepr[2]:
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def patient_commands(monkeypatch):
    """On a busy machine, the broker or the daemon may answer later than a command would wait."""
    monkeypatch.setattr("edge_monitor.mqtt.commands.PATIENCE", PATIENCE)
    monkeypatch.setattr("edge_monitor.mqtt.feeder.PATIENCE", PATIENCE)
    monkeypatch.setattr("edge_monitor.mqtt.mqtt5_link.ANSWER_SECONDS", PATIENCE)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("EDGE_MONITOR_DATA", "/nonexistent")).absolute()
    if not (folder / "uci-hydraulic").is_dir():
        pytest.skip("needs the real recordings: set EDGE_MONITOR_DATA (docs/development.md)")
    return folder


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def press(tmp_path_factory):
    """A folder with press.toml, press.bundle trained by the real command, and a recording."""
    folder = tmp_path_factory.mktemp("press")
    (folder / "press.toml").write_text(DESCRIPTION)
    machine = load_machine(str(folder / "press.toml"))
    write_recording([make_recording([0, 1, 2] * 40, seed=1)], folder / "training", machine)
    write_recording([make_recording([0, 0, 1, 1, 2, 2, 0, 0], seed=2)], folder / "wear", machine)
    options = ["--machine", str(folder / "press.toml"), "--out", str(folder / "press.bundle")]
    assert main(["train", str(folder / "training"), *options, "--epochs", "25", "--no-score"]) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns (status, standard output, standard error)."""

    def run(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    yield run
    structlog.reset_defaults()  # a command may have pointed the log at this test's capture
