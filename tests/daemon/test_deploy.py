"""The files in deploy/, and the daemon as systemd runs it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lab.parts import Client, Daemon, Mosquitto, need, until
from support.press import cycles

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
UNIT = (DEPLOY / "edge-monitor.service").read_text()


def analyze(*arguments):
    command = [need("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize("name", ["edge-monitor.service", "edge-monitor@line-a.service"])
def test_the_units_are_valid_and_hardened(tmp_path, name, gpu):
    text = (DEPLOY / name.replace("line-a", "")).read_text()
    text += (DEPLOY / "gpu.conf").read_text() * gpu
    (tmp_path / name).write_text(text.replace("/opt/edge-monitor", sys.prefix))
    verified = analyze("verify", "--recursive-errors=no", tmp_path / name)
    assert (verified.returncode, verified.stderr) == (0, "")
    exposure = analyze("security", "--offline=true", "--threshold=20", tmp_path / name)
    assert exposure.returncode == 0, exposure.stdout


def test_the_template_differs_from_the_unit_only_in_its_names():
    template = (DEPLOY / "edge-monitor@.service").read_text()
    for theirs, ours in (("-%i", ""), (" %i", ""), ("%i.toml", "monitor.toml")):
        template = template.replace(theirs, ours)
    assert template.splitlines()[1:] == UNIT.replace("User=edge-monitor\n", "").splitlines()[1:]


class Systemd:
    """Its end of the notification socket."""

    def __init__(self):
        self.address = f"@edge-monitor-test-{os.getpid()}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(f"\0{self.address[1:]}")
        self.env = {"NOTIFY_SOCKET": self.address, "WATCHDOG_USEC": "60000000"}

    def hears(self, state, seconds=60):
        self.socket.settimeout(seconds)
        try:
            while self.socket.recv(100).decode() != state:
                pass
        except TimeoutError:
            return False
        return True


@pytest.fixture
def systemd():
    listener = Systemd()
    with listener.socket:
        yield listener


def test_the_units_command_runs_unprivileged_from_a_read_only_install(broker, systemd, tmp_path):
    if os.geteuid():
        pytest.skip("needs root, to become another user")
    # In a mount namespace of its own, with the folders and the variables that the unit asks for.
    daemon = Daemon(tmp_path, broker.port, {"a": "uci-rig"})
    daemon.config.write_text(daemon.config.read_text().replace('state_dir = "state"', ""))
    (command,) = re.findall("^ExecStart=(.*)", UNIT, re.M)
    (cache,) = re.findall("^Environment=(.*)", UNIT.replace("%C", "/run/cache"), re.M)
    script = f"""
        mount -t tmpfs none /opt && mount -t tmpfs none /run && mkdir -p /opt/edge-monitor/bin
        cp {daemon.config} /opt/monitor.toml
        mount --bind {sys.base_prefix} {sys.base_prefix} && mkdir /opt/python /opt/lib /opt/source
        mount --bind -o ro {sys.base_prefix} /opt/python
        mount --bind -o ro {Path(pytest.__file__).parent.parent} /opt/lib
        mount --bind -o ro {ROOT} /opt/source
        printf '#!/bin/sh\\nexec /opt/python/bin/python3 -m edge_monitor "$@"' >{command.split()[0]}
        chmod +x {command.split()[0]} && mount -o remount,ro /opt
        install -d -o 65534 /run/state /run/runtime /run/cache/edge-monitor && cd /
        export STATE_DIRECTORY=/run/state RUNTIME_DIRECTORY=/run/runtime {cache} HOME=/
        export PYTHONPATH=/opt/source:/opt/lib LD_LIBRARY_PATH=/opt/python/lib
        exec setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs \
            {command.replace("/etc/edge-monitor", "/opt")}
    """
    daemon.command = [need("unshare"), "--mount", "sh", "-ec", script]
    daemon.log.touch()
    journal = daemon.log.stat()
    daemon.options["env"] |= systemd.env | {"JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}"}
    with daemon, Client(broker.port) as client:
        assert systemd.hears("READY=1"), daemon.log.read_text()
        assert daemon.said("model loaded")
        assert Path(f"/proc/{daemon.process.pid}").stat().st_uid == 65534
        assert systemd.hears("WATCHDOG=1")
        client.await_status("online")
        assert client.status["problems"] == []
        assert daemon.stop() == 0
        assert systemd.hears("STOPPING=1")
    lines = daemon.log.read_text().splitlines()
    assert {line[:3] for line in lines} == {"<6>"}
    assert "ready" in [json.loads(line[3:])["event"] for line in lines]


STUCK = """
import sys, threading
from edge_monitor.cli import main
from edge_monitor.inference.model import Model
Model.judge = lambda *_: threading.Event().wait()
sys.exit(main())
"""


def test_a_stuck_pipeline_starves_the_watchdog_and_loses_no_window(
    broker, systemd, press, tmp_path
):
    daemon = Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}, env=systemd.env)
    sound, daemon.command = daemon.command, [sys.executable, "-c", STUCK, *daemon.command[3:]]
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        assert systemd.hears("WATCHDOG=1")
        client.send("a", cycles(1))
        until(lambda: not systemd.hears("WATCHDOG=1", 2.5))
        assert daemon.stop() == 0
        daemon.command = sound
        daemon.start()
        assert client.expect("a/diagnosis", 1)[0]["components"]["seal"]["state"] == "worn"


def test_the_brokers_configuration_keeps_each_user_to_their_part(press, cli, tmp_path):
    users, passwords = ["edge-monitor", "gateway", "operator"], tmp_path / "edge-monitor.passwords"
    passwords.write_text("".join(f"{user}:{user}-secret\n" for user in users))
    subprocess.run([need("mosquitto_passwd"), "-U", passwords], check=True)
    shutil.copy(DEPLOY / "mosquitto.acl", tmp_path / "edge-monitor.acl")
    settings = (DEPLOY / "mosquitto.conf").read_text().replace("listener 1883 127.0.0.1", "")

    def login(user):
        (tmp_path / f"{user}.password").write_text(f"{user}-secret\n")
        lines = f'username = "{user}"\npassword_file = "../{user}.password"'
        return Daemon(tmp_path / user, broker.port, {"a": press / "press.bundle"}, broker=lines)

    def client(user):
        return Client(broker.port, lambda paho: paho.username_pw_set(user, f"{user}-secret"))

    with (
        Mosquitto(tmp_path, settings.replace("/etc/mosquitto", str(tmp_path))) as broker,
        login("edge-monitor") as daemon,
        client("gateway") as gateway,
        client("operator") as operator,
    ):
        operator.await_status("online")
        gateway.send("a", cycles(1, 1))
        assert operator.expect("a/alerts/seal", 1)[0]["state"] == "worn"
        status, _, errors = cli("ack", "a", "seal", "--config", login("gateway").config)
        assert status == 2
        assert "refused a publish to edge-monitor/a/ping: not authorized" in errors
        assert cli("ack", "a", "seal", "--config", login("operator").config)[0] == 0
        assert not gateway.on("#")
    assert "secret" not in daemon.log.read_text()


def test_the_installer_refuses_an_unknown_option():
    result = subprocess.run([DEPLOY / "install.sh", "--gpus"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "unknown option --gpus" in result.stderr
