"""Rows of the state: their destinations, an earlier format, and those that are unreadable."""

import contextlib
import shutil
import sqlite3

import pytest
from support.line import Line
from support.press import cycles
from support.verdicts import play

from edge_monitor.config.settings import Config
from edge_monitor.protocol.messages import Pong, Reply
from edge_monitor.protocol.topics import BROKER, MessageKind
from edge_monitor.store.database import FORMAT
from edge_monitor.store.history import read_history
from edge_monitor.store.state import Store

VALVE = "edge-monitor/rig1/alerts/valve"
FILES = ("state.sqlite", "run/progress.sqlite")
FORMAT_2 = """
    CREATE TABLE state (kind TEXT, key TEXT, value BLOB, PRIMARY KEY (kind, key)) WITHOUT ROWID;
    CREATE TABLE history (
        asset TEXT, component TEXT, id TEXT, seq INTEGER, event BLOB,
        UNIQUE (asset, component, id, seq)
    );
    PRAGMA user_version = 2;
"""


def store_in(folder, **options):
    return Store(Config(state_dir=str(folder), runtime_dir=str(folder / "run")), **options)


def execute(file, statement, values=()):
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement, values).fetchall()


def test_each_destination_is_owed_a_message_until_it_has_taken_it(tmp_path):
    destinations = {BROKER: tuple(MessageKind), "mail": [MessageKind.ALERT]}
    store = store_in(tmp_path, destinations=destinations)
    raised, cleared = (store.enqueue(VALVE, event) for event in play("1100"))
    pong = store.enqueue("edge-monitor/rig1/pong", Pong("1", False))
    store.mark_sent([raised.only_for(BROKER), cleared.only_for("mail")])
    store.close()
    store = store_in(tmp_path, destinations=destinations)
    assert store.unsent(BROKER) == [cleared.only_for(BROKER), pong]
    assert store.unsent("mail") == [raised.only_for("mail")]
    store.close()
    shutil.rmtree(tmp_path / "run")
    assert store_in(tmp_path, destinations=destinations).unsent("mail") == [raised.only_for("mail")]


def test_the_unsent_messages_of_format_2_get_their_kinds(tmp_path):
    (raised,) = play("11")
    unsent = [
        (1, VALVE, raised.encode(), MessageKind.ALERT),
        (2, "edge-monitor/rig1/health", b"{}", MessageKind.HEALTH),
        (3, "edge-monitor/rig1/diagnosis", b"{}", MessageKind.DIAGNOSIS),
        (4, "spBv1.0/G/NCMD/N", b"\x08\xff", MessageKind.GATEWAY_REQUEST),
    ]
    (tmp_path / "run").mkdir()
    for file, messages in zip(FILES, (unsent[:1], unsent), strict=True):
        rows = [("alert", "rig1/valve", raised.encode()), ("daemon", "number", b"1")]
        for number, topic, payload, kind in messages:
            section = "unsent" if kind is MessageKind.ALERT else "waiting"
            rows.append((section, f"{number:016} {topic}", payload))
        with contextlib.closing(sqlite3.connect(tmp_path / file)) as db, db:
            db.executescript(FORMAT_2)
            db.executemany("INSERT INTO state VALUES (?, ?, ?)", rows)
    for _ in range(2):
        store = store_in(tmp_path)
        assert [message[:4] for message in store.unsent()] == unsent
        assert (store.alerts(), store.problems, store.resumes) == ([raised], [], True)
        store.close()
        assert {execute(tmp_path / f, "PRAGMA user_version")[0][0] for f in FILES} == {FORMAT}


@pytest.mark.parametrize("files", [FILES, FILES[:1], FILES[1:]])
@pytest.mark.parametrize(
    "row",
    [
        ("unsent", f"{9:016} edge-monitor/rig1/forecast/valve", b'{"status": "steady"}'),
        ("outbox:broker:forecast", f"{9:016} edge-monitor/rig1/forecast/valve", b"{}"),
        ("outbox:broker:pong", "no number", b"{}"),
        ("outbox:broker:pong", f"{9:016} edge-monitor/#", b"{}"),
        ("alert", "rig1/pump", b"[" * 100_000),
        ("alert", "rig1/pump", None),
        ("progress", "rig1", b"\xff"),
        ("request", "rig1/1", b'"one"'),
        ("daemon", "filters", 7),
        ("unheard of", b"\xff", b"{}"),
    ],
    ids=lambda row: row[0],
)
def test_an_unreadable_row_is_set_aside_and_all_else_is_kept(tmp_path, row, files):
    store = store_in(tmp_path)
    events = play("1100")
    messages = [store.enqueue(VALVE, event) for event in events]
    store.close()
    for file in files:
        execute(tmp_path / file, "REPLACE INTO state VALUES (?, ?, ?)", row)
    for expected_problems in (1, 0):
        store = store_in(tmp_path)
        assert (store.alerts(), store.unsent()) == (events[-1:], messages)
        assert len(store.problems) == expected_problems
        store.close()
    assert read_history(tmp_path) == events
    kept = execute(tmp_path / FILES[0], "SELECT key FROM state WHERE kind = 'set_aside'")
    assert len(kept) == len(files)


def test_the_other_files_copy_stands_in_for_an_unreadable_alert(tmp_path):
    store = store_in(tmp_path)
    raised, cleared = play("1100")
    store.mark_sent([store.enqueue(VALVE, raised), store.enqueue(VALVE, cleared)])
    store.close()
    execute(tmp_path / FILES[1], "UPDATE state SET value = '{' WHERE kind = 'alert'")
    execute(tmp_path / FILES[0], "UPDATE history SET event = '{' WHERE seq = 1")
    assert read_history(tmp_path) == [cleared]
    store = store_in(tmp_path)
    assert store.alerts() == [cleared]
    assert "history 1 of state.sqlite, and 1 more" in store.problems[0]


def test_after_an_unreadable_bookmark_no_window_is_judged_again(press, tmp_path):
    line = Line(tmp_path, press / "press.bundle").send(cycles(1, 1, 0, 0)).wait(1)
    line.close()
    execute(tmp_path / FILES[1], "UPDATE state SET value = '{' WHERE kind = 'progress'")
    line = Line(tmp_path, press / "press.bundle").send(cycles(0, after=4))
    assert (line.starts, line.alerts) == ([80], [])


def test_a_reply_is_remembered_across_a_power_cut(tmp_path):
    store = store_in(tmp_path)
    reply = Reply("1", True, "rig1 valve: acknowledged")
    store.enqueue("edge-monitor/rig1/reply", reply)
    store.close()
    shutil.rmtree(tmp_path / "run")
    store = store_in(tmp_path)
    assert (store.reply_to("rig1", "1"), store.reply_to("rig2", "1")) == (reply, None)


def test_the_state_file_syncs_the_deletion_that_commits(tmp_path, monkeypatch):
    """With a rollback journal, SQLite promises a durable commit only at EXTRA."""
    opened = {}
    connect = sqlite3.connect

    def noting(path, **options):
        opened[path.name] = connect(path, **options)
        return opened[path.name]

    monkeypatch.setattr("sqlite3.connect", noting)
    store = store_in(tmp_path)
    extra = 3
    assert opened["state.sqlite"].execute("PRAGMA synchronous").fetchone() == (extra,)
    store.close()
