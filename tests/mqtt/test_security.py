"""TLS, logins and refusals, against a real Mosquitto."""

import json
import re
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
from lab.parts import Client, Daemon, Mosquitto, need, until
from support.press import cycles

SECRET = "correct horse"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates for the broker, the daemon and a stranger, and a password."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("broker", "daemon", "stranger"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        options = f"{request} {names} -keyout {name}.key -out {name}.crt".split()
        subprocess.run([need("openssl"), *options], cwd=folder, check=True, capture_output=True)
    (folder / "password").write_text(f"{SECRET}\r\n")
    (folder / "wrong").write_text("battery staple")
    (folder / "passwords").write_text(f"kim:{SECRET}\n")
    subprocess.run([need("mosquitto_passwd"), "-U", folder / "passwords"], check=True)
    return folder


@pytest.fixture
def locked(keys, tmp_path):
    settings = f"""
cafile {keys}/daemon.crt
certfile {keys}/broker.crt
keyfile {keys}/broker.key
require_certificate true
password_file {keys}/passwords"""
    with Mosquitto(tmp_path, settings) as broker:
        yield broker


def table(keys, **changes):
    files = {
        "ca_file": "broker.crt",
        "cert_file": "daemon.crt",
        "key_file": "daemon.key",
        "password_file": "password",
    }
    return 'username = "kim"\n' + "".join(
        f'{key} = "{name if key == "host" else keys / name}"\n'
        for key, name in (files | changes).items()
        if name
    )


@pytest.mark.parametrize("subscriber", ["auto", "aiomqtt"])
def test_tls_a_client_certificate_and_a_systemd_credential(
    locked, keys, press, tmp_path, subscriber
):
    def prepare(client):
        client.tls_set(
            keys / "broker.crt", keys / "daemon.crt", keys / "daemon.key", ssl.CERT_REQUIRED
        )
        client.username_pw_set("kim", SECRET)

    lines = table(keys, password_file="roots-own/password") + f'subscriber = "{subscriber}"'
    assets, env = {"a": press / "press.bundle"}, {"CREDENTIALS_DIRECTORY": str(keys)}
    with (
        Daemon(tmp_path, locked.port, assets, broker=lines, env=env) as daemon,
        Client(locked.port, prepare) as client,
    ):
        client.await_status("online")
        client.send("a", cycles(2))
        assert client.expect("a/diagnosis", 1)[0]["status"] == "ok"
    assert not daemon.said(SECRET)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password_file": "wrong"}, "the broker refused the login"),
        ({"password_file": "absent"}, "absent: No such file"),
        ({"ca_file": "stranger.crt"}, "certificate is not trusted"),
        ({"host": "localhost"}, "not valid for 'localhost'"),
        ({"ca_file": "password"}, "give PEM files"),
        ({"key_file": "stranger.key"}, "belongs to the certificate"),
        ({"cert_file": "", "key_file": ""}, "certificate"),
        ({"cert_file": "stranger.crt", "key_file": "stranger.key"}, "TLS failed|certificate"),
    ],
)
def test_what_is_wrong_with_access_is_named(locked, keys, cli, tmp_path, changes, cause):
    config = Daemon(tmp_path, locked.port, {}, broker=table(keys, **changes)).config
    status, _, errors = cli("ack", "a", "seal", "--config", config)
    assert status and re.search(cause, errors), errors
    assert "battery" not in errors


def test_a_password_does_not_cross_the_network_in_clear_by_default(keys, cli, tmp_path):
    lines = f'host = "plant.example"\nusername = "kim"\npassword_file = "{keys}/password"'
    config = Daemon(tmp_path, 1883, {"a": "uci-rig"}, broker=lines).config
    assert "unencrypted" in cli("check", "--config", config)[2]
    config = Daemon(tmp_path, 1883, {"a": "uci-rig"}, broker=f"{lines}\ntls = true").config
    assert cli("check", "--config", config)[0] == 0


def test_a_refused_alert_waits_its_turn_and_holds_up_no_other(press, tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic readwrite #\ntopic deny edge-monitor/a/alerts/#\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker,
        Daemon(tmp_path, broker.port, dict.fromkeys("ab", press / "press.bundle")) as daemon,
        Client(broker.port) as client,
    ):
        client.await_status("online")
        for asset in "ab":
            client.send(asset, cycles(1, 1, 2, 2))
        client.expect("b/alerts/seal", 2)
        client.await_problem("the broker refuses a publish: edge-monitor/a/alerts/seal")
        assert daemon.said("the broker refused a publish") == 1
        acl.write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        assert [event["seq"] for event in client.expect("a/alerts/seal", 2)] == [1, 2]
        until(lambda: not client.status["problems"])


def test_a_refused_subscription_is_named(press, tmp_path):
    # An ACL file lets any subscription through and then sends nothing; this plugin says no.
    if not (plugin := next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)):
        pytest.skip("needs Mosquitto's dynamic security plugin")
    allowed = {"acltype": "subscribePattern", "topic": "edge-monitor/#", "allow": True}
    rules = {
        "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True},
        "roles": [{"rolename": "r", "acls": [allowed]}],
        "groups": [{"groupname": "g", "roles": [{"rolename": "r"}]}],
        "clients": [],
        "anonymousGroup": "g",
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    settings = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file rules.json"
    with (
        Mosquitto(tmp_path, settings) as broker,
        Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}) as daemon,
        Client(broker.port) as client,
    ):
        client.await_problem("the broker refuses a subscription: sensors/a/+")
        assert daemon.said("the broker refused a subscription")
