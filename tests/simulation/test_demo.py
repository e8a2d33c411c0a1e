"""The shipped simulation models, in the demonstration and in a daemon of their own."""

import os
import re
import signal
import subprocess
import sys
import urllib.request

import pytest
from lab.parts import Amqtt, Client, Daemon, until

from edge_monitor.simulation.demo.broker import is_listening


def test_the_demo_alerts_on_both_machines_and_leaves_nothing_behind(tmp_path):
    # With no Mosquitto on the path, it must fall back on amqtt.
    env = os.environ | {"PATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, "-m", "edge_monitor", "demo", "--duration", "60"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes) as demo:
        output = ""
        while output.count("ALERT cleared") < 2 and (line := demo.stdout.readline()):
            output += line
        address = re.search(r"Dashboard: (\S+)", output)[1]
        assert b"valve: small lag" in urllib.request.urlopen(f"{address}alerts").read()
        os.killpg(demo.pid, signal.SIGINT)  # as Ctrl-C does
        output += demo.stdout.read()
    assert demo.returncode == 0, output
    assert "through amqtt" in output and "Traceback" not in output

    def story(asset):
        return re.findall(rf" {asset} +((?:injected|ALERT).*?) \(", output)

    assert story("aircraft")[:2] == ["injected actuator_leak", "ALERT raised: system actuator_leak"]
    assert story("rig")[:2] == ["injected valve small_lag", "ALERT raised: valve small_lag"]
    assert not is_listening(int(re.search(r"mosquitto_sub .* -p (\d+)", output)[1]))
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


def test_the_fallback_broker_sends_a_client_only_what_it_subscribed_to(tmp_path):
    with Amqtt(tmp_path) as broker, Client(broker.port) as other:
        other.paho.subscribe("private")
        other.publish("private", "1", retain=True)
        other.publish("edge-monitor/a/health", "2", retain=True)
        other.expect("a/health", 1)
        heard = []

        def listen(client):
            client.on_message = lambda _, __, message: heard.append(message.topic)

        with Client(broker.port, listen):
            assert until(lambda: heard) == ["edge-monitor/a/health"]


def test_one_daemon_serves_cycles_and_sliding_windows(broker, cli, tmp_path):
    assets = {"rig": "sim-rig", "jet": "sim-aircraft"}
    with Daemon(tmp_path, broker.port, assets) as daemon, Client(broker.port) as client:
        client.await_status("online")
        live = ["--config", daemon.config, "--speed", "max"]
        grows = ["--fault", "pump_outlet_leak=0.2..2@1:3", "--cycles", 4]
        assert cli("simulate", "sim-aircraft", "--asset", "jet", *grows, *live)[0] == 0
        recording = ["--fault", "pump=weak_leakage@1", "--cycles", 3, "--out", tmp_path / "leak"]
        assert cli("simulate", "sim-rig", *recording)[0] == 0
        status, table, _ = cli("replay", tmp_path / "leak", "--asset", "rig", *live)
        assert (status, "12 of 12 states right" in table) == (0, True)

        assert client.expect("rig/alerts/pump", 1)[0]["state"] == "weak_leakage"
        events = [(a["event"], a["state"]) for a in client.expect("jet/alerts/system", 2)]
        assert events == [("raised", "pump_outlet_leak"), ("cleared", "normal")]
        until(lambda: len(client.on("jet/diagnosis")) == 4 * 18 - 5)

        status, _, errors = cli("simulate", "sim-rig", "--asset", "jet", *live)
        assert (status, "expects the sensors of sim-aircraft" in errors) == (2, True)


def test_every_architecture_trains_and_runs_in_the_daemon_at_another_window_and_hop(
    broker, cli, tmp_path
):
    architectures = ["ma-ms1dcnn", "cnn-lstm-attention", "1dffcnn", "stacked-lstm"]
    cli("simulate", "sim-aircraft", "--runs", 12, "--cycles", 1, "--out", tmp_path / "runs")
    for name in architectures:
        options = ["--arch", name, "--window", 4, "--epochs", 1, "--out", tmp_path / name]
        assert cli("train", tmp_path / "runs", "--machine", "sim-aircraft", *options)[0] == 0
    assets = {name: name for name in architectures}
    with (
        Daemon(tmp_path, broker.port, assets, each="hop = 2") as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        for name in architectures:
            options = ["--config", daemon.config, "--asset", name, "--speed", "max", "--start", 0]
            status, table, _ = cli("replay", tmp_path / "runs", *options, "--cycles", "0:1")
            assert (status, "8 of 8 diagnosed" in table) == (0, True)
            assert client.expect(f"{name}/diagnosis", 8)[1]["end"] == "1970-01-01T00:00:06.000Z"
