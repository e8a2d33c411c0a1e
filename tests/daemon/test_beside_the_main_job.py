"""The log, a reload and the dashboard fail, and a real daemon's alerts still go out."""

import contextlib
import fcntl
import os
import resource
import signal
import socket
import sqlite3
import urllib.request
from pathlib import Path

import pytest
from lab.parts import PATIENCE, Client, Daemon, until
from support.press import cycles

from edge_monitor.store.history import read_history

pytestmark = pytest.mark.field


def expect_an_alert(client):
    client.send("a", cycles(2, 2))
    assert client.expect("a/alerts/seal", 1)[0]["state"] == "blown"


@contextlib.contextmanager
def broken_stream(how):
    if how == "a full file":
        with Path("/dev/full").open("w") as full:
            yield full
        return
    reader, writer = os.pipe()
    with os.fdopen(reader) as reading, os.fdopen(writer, "w") as writing:
        if how == "a closed pipe":
            reading.close()
        else:
            os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        yield writing


@pytest.mark.parametrize(
    ("how", "problem"),
    [
        ("a full file", "cannot write the log: No space left"),
        ("a closed pipe", "cannot write the log: Broken pipe"),
        ("a pipe that nobody reads", None),
        ("closed", None),
    ],
)
def test_an_alert_is_published_whatever_standard_error_is(broker, press, tmp_path, how, problem):
    daemon = Daemon(tmp_path, broker.port, {"a": press / "press.bundle"})
    if how == "closed":
        daemon.command = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *daemon.command]
    with broken_stream(how) as stream, Client(broker.port) as client:
        daemon.options["stderr"] = stream
        with daemon:
            client.await_status("online")
            expect_an_alert(client)
            if problem:
                client.await_problem(problem)
            assert daemon.stop() == 0


# A part fails once when the file named after it appears.
FAILING_PARTS = """
import os, pathlib
from edge_monitor.daemon import diagnostician, intake, service
from edge_monitor.views import fleet
from edge_monitor.views.web import connections, pages

def may_fail(owner, name):
    sound = getattr(owner, name)
    switch = pathlib.Path(os.environ["SWITCHES"], name)
    def part(*arguments, **options):
        if switch.exists():
            switch.unlink()
            raise KeyError(f"a bug in {name}")
        return sound(*arguments, **options)
    setattr(owner, name, part)

may_fail(service, "load_config")
may_fail(intake, "Source")
may_fail(diagnostician, "WatchedAsset")
may_fail(fleet.FleetState, "hear")
may_fail(pages.Pages, "alerts")
may_fail(connections.Connections, "_forget_closed")
service.DASHBOARD_RETRY_SECONDS = 2
"""


def failing_daemon(folder, port, press):
    env = {"SWITCHES": str(folder)}
    return Daemon(folder, port, {"a": press / "press.bundle"}, env=env, prelude=FAILING_PARTS)


def test_a_reload_that_fails_at_any_stage_changes_nothing(broker, press, tmp_path):
    with failing_daemon(tmp_path, broker.port, press) as daemon, Client(broker.port) as client:
        client.await_status("online")
        added = f'raise_after = 999\n[assets.b]\nmodel = "{press}/press.bundle"\n'
        daemon.config.write_text(daemon.config.read_text() + added)
        messages = cycles(2, 2)
        for number, part in enumerate(["load_config", "Source", "WatchedAsset"]):
            client.send("a", messages[30 * number : 30 * (number + 1)])
            (tmp_path / part).touch()
            daemon.reload()
            client.await_problem(f"not reloaded: 'a bug in {part}'")
            assert [*client.status["models"]] == ["a"]
        client.send("a", messages[90:])
        assert client.expect("a/alerts/seal", 1)[0]["state"] == "blown"
        assert [diagnosis["status"] for diagnosis in client.on("a/diagnosis")] == ["ok", "ok"]

        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: [*client.status["models"]] == ["a", "b"] and not client.status["problems"])


def status_of(url):
    try:
        with urllib.request.urlopen(url, timeout=PATIENCE) as response:
            return response.status
    except OSError as error:
        return getattr(error, "code", None)


def test_an_exception_in_the_dashboard_costs_only_the_dashboard(broker, press, tmp_path):
    with failing_daemon(tmp_path, broker.port, press) as daemon, Client(broker.port) as client:
        client.await_status("online")
        (tmp_path / "alerts").touch()
        assert status_of(f"{daemon.url}/alerts") == 500
        (tmp_path / "_forget_closed").touch()
        until(lambda: daemon.said("cannot serve HTTP"))
        (tmp_path / "hear").touch()
        expect_an_alert(client)
        client.await_problem("the dashboard has missed a message")
        until(lambda: status_of(f"{daemon.url}/alerts") == 200)


FEW_FILES = """
import resource
from edge_monitor.views.web import connections
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
connections.IDLE_SECONDS = 5
"""


@pytest.fixture
def many_files():
    before = _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def connect_idly(address):
    """Its file number is high, since the MQTT client can use only the low ones."""
    with socket.create_connection(address) as connection:
        return socket.socket(fileno=fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, 1024))


def has_ended(connection):
    try:
        return connection.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionResetError:
        return True


def test_idle_connections_end_and_cost_the_main_job_nothing(broker, press, tmp_path, many_files):
    assets = {"a": press / "press.bundle"}
    with (
        Daemon(tmp_path, broker.port, assets, prelude=FEW_FILES) as daemon,
        contextlib.ExitStack() as stack,
    ):
        until(lambda: status_of(f"{daemon.url}/healthz") == 200)
        address = ("127.0.0.1", daemon.http)
        idle = [stack.enter_context(connect_idly(address)) for _ in range(1100)]
        idle[-1].sendall(b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n")
        idle[-2].sendall(b"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\n{")
        broker.kill()
        broker.start()
        with Client(broker.port) as client:
            client.await_status("online")
            expect_an_alert(client)
            assert client.status["problems"] == []
        assert [event.state for event in read_history(daemon.state)] == ["blown"]
        until(lambda: all(map(has_ended, idle)))
        until(lambda: status_of(f"{daemon.url}/healthz") == 200)
    assert daemon.log.stat().st_size < 20_000


def test_an_unreadable_row_is_named_and_the_alerts_go_on(broker, press, tmp_path):
    assets = {"a": press / "press.bundle"}
    with Daemon(tmp_path, broker.port, assets) as daemon, Client(broker.port) as client:
        client.await_status("online")
        expect_an_alert(client)
        daemon.kill()
        row = ("unsent", f"{99:016} edge-monitor/a/forecast/seal", b'{"status": "steady"}')
        for file in ("state.sqlite", "run/progress.sqlite"):
            with contextlib.closing(sqlite3.connect(daemon.state / file)) as db, db:
                db.execute("INSERT INTO state VALUES (?, ?, ?)", row)
        daemon.start()
        client.await_problem("edge-monitor/a/forecast/seal")
        client.send("a", cycles(0, 0, after=2))
        until(lambda: client.on("a/alerts/seal")[-1]["event"] == "cleared")
    assert [(e.event, e.seq) for e in read_history(daemon.state)] == [("raised", 1), ("cleared", 2)]
    assert not [*daemon.state.rglob("*damaged*")]
