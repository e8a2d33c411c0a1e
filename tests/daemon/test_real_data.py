"""The shipped `uci-rig` on real cycles. It was trained on them: these test the path, not skill."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lab.parts import Client, Daemon, need

from edge_monitor.config.bundle import read_bundle

REPLAY = Path(__file__).parents[2] / "tools/replay.py"


@pytest.mark.parametrize("options", [[], ["--samples"]], ids=["blocks", "samples"])
def test_ten_full_rate_cycles_through_the_broker(data, broker, tmp_path, options):
    with (
        Daemon(tmp_path, broker.port, {"rig1": "uci-rig"}) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        command = [sys.executable, REPLAY, data / "uci-hydraulic-100hz", "--config", daemon.config]
        table = subprocess.check_output([*command, "--asset", "rig1", "--speed", "max", *options])
        assert b"10 of 10 diagnosed; 40 of 40 states right" in table
        assert {diagnosis["status"] for diagnosis in client.on("rig1/diagnosis")} == {"ok"}
    listen = [need("mosquitto_sub"), "-p", str(broker.port), "-C", "1", "-W", "10"]
    alert = json.loads(subprocess.check_output([*listen, "-t", "edge-monitor/rig1/alerts/+"]))
    assert (alert["component"], alert["state"]) == ("accumulator", "near_failure")
    assert (alert["seq"], alert["severity"]) == (3, "critical")


def test_full_rate_streams_are_judged_as_their_one_second_means(data, cli):
    def verdicts(*recording):
        output = cli("diagnose", *recording, "--model", "uci-rig")[1]
        return json.loads(output)["components"]

    full = verdicts(data / "uci-hydraulic-100hz", "--cycles", "3:4")
    for component, verdict in verdicts(data / "uci-hydraulic", "--cycles", "1921:1922").items():
        assert full[component]["state"] == verdict["state"]
        assert full[component]["confidence"] == pytest.approx(verdict["confidence"], abs=1e-3)


def test_the_geometry_follows_the_data(data, cli, tmp_path):
    def rates(bundle):
        return sorted({each.points / 60 for each in read_bundle(str(bundle)).manifest.inputs})

    options = ["--machine", "uci-rig", "--out", tmp_path / "full", "--epochs", "1"]
    assert cli("train", data / "uci-hydraulic-100hz", *options)[0] == 0
    assert (rates(tmp_path / "full"), rates("uci-rig")) == ([1, 10, 100], [1, 10])
