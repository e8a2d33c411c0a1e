"""What outlives the process and what outlives a power cut. A new Line on a folder is a restart."""

import re
import shutil
import sqlite3
import struct
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.line import Line
from support.press import START, cycles, make_recording, traffic
from support.verdicts import play

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.config.settings import Config
from edge_monitor.mqtt.link import Received
from edge_monitor.payloads.entries import CommandGiven, Loss, Mark, Memory, Samples
from edge_monitor.store.history import read_history
from edge_monitor.store.sample_log import SampleLog
from edge_monitor.store.state import Store


def store_in(folder, **settings):
    return Store(Config(state_dir=str(folder), runtime_dir=str(folder / "run"), **settings))


def once(messages):
    return [*dict.fromkeys((message.topic, message.payload) for message in messages)]


def restless():
    """A pause, a source that stops in mid-cycle, cycles without marks, and a reset clock."""
    unmarked = traffic(make_recording([2, 2, 0]), START + 500, marks=False)
    return cycles(0, 1, 1) + cycles(1, 2, after=9)[:-30] + unmarked + cycles(0, 0, 1, 1)


@settings(max_examples=12)
@given(rng=st.randoms(use_true_random=True))
def test_restarts_at_any_moment_change_nothing(press, tmp_path_factory, rng):
    def run(cuts):
        folder, messages, heard = tmp_path_factory.mktemp("state"), restless(), []
        for first, stop in zip([0, *cuts], [*cuts, None], strict=True):
            line = Line(folder, press / "press.bundle")
            unacknowledged = messages[max(0, first - rng.randrange(200)) : first]
            line.receive([Received(f"sensors/a/{s}", p, False, True) for _, s, p in unacknowledged])
            for message in messages[first:stop]:
                line.send([message])
            heard += line.wait(rng.randrange(2)).published
            line.close()
        return [re.sub(rb'"confidence":[\d.]+', b"", payload) for _, payload in once(heard)]

    assert run(sorted(rng.sample(range(len(restless())), 8))) == run([])


def test_the_sample_log_keeps_what_the_open_window_needs_and_little_more(
    press, tmp_path, monkeypatch
):
    monkeypatch.setattr("edge_monitor.store.sample_log.FILE_BYTES", 1000)
    line, messages, sizes = Line(tmp_path, press / "press.bundle"), cycles(*[1] * 10), []
    for at in range(0, len(messages) - 10, 3):
        line.send(messages[at : at + 3]).wait(1)
        sizes.append(sum(len(entries) for _, entries in SampleLog(tmp_path / "run", 10**7).read()))
    line.close()
    assert max(sizes) < len(cycles(1, 1))
    line = Line(tmp_path, press / "press.bundle").send(messages[at + 3 :])
    assert [(d.start[11:19], d.status) for d in line.diagnoses] == [("00:03:00", "ok")]
    line.wait(15)
    assert len([*(tmp_path / "run").glob("*.journal-2")]) == 2


def test_a_torn_sample_log_is_read_as_far_as_it_is_whole(tmp_path):
    sample_log = SampleLog(tmp_path, 10**7)
    entry = Samples("a", "P", 1.0, 100.0, bytes(8))
    for position in range(3):
        sample_log.append(position, [entry])
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    assert [*SampleLog(tmp_path, 10**7).read()] == [(0, [entry]), (1, [entry])]


def test_every_kind_of_entry_of_the_released_sample_log_is_read(tmp_path):
    rows = [
        ("a", "P", 1.0, 100.0, bytes(8)),
        ("a", "cycle", 2.0, 0.0, b""),
        ("a", "", 0.0, 0.0, b"{}"),
        ("a", "?", 0.0, 0.0, b""),
        ("a", "=mark", 0.0, 0.0, b"kept"),
    ]
    body = msgspec.msgpack.encode((7, rows))
    record = struct.pack("<II", len(body), zlib.crc32(body)) + body
    (tmp_path / "0000000000000007.journal-1").write_bytes(record)
    SampleLog(tmp_path, 10**7).append(12, [Loss("b")])
    entries = [Samples(*rows[0]), Mark("a", 2), CommandGiven("a", b"{}"), Loss("a")]
    entries.append(Memory("a", "=mark", b"kept"))
    assert [*SampleLog(tmp_path, 10**7).read()] == [(7, entries), (12, [Loss("b")])]


def test_a_power_cut_costs_the_open_window_but_no_alert(press, tmp_path):
    line = Line(tmp_path / "before", press / "press.bundle").send(cycles(1, 1, 1)[:-20])
    shutil.copytree(tmp_path / "before", tmp_path / "after", ignore=lambda *_: ["run"])
    after = Line(tmp_path / "after", press / "press.bundle")
    assert after.on("alerts") == line.on("alerts") != []
    after.send(cycles(1, 1, 1)[-20:] + cycles(0, 0))  # and the source's clock starts again
    after.wait(12)
    assert [(a.event, a.seq) for a in after.on("alerts/seal")] == [("raised", 1), ("cleared", 2)]
    assert not {d.id for d in after.diagnoses} & {d.id for d in line.diagnoses}
    assert {d.components["seal"].state for d in after.diagnoses if d.components} == {"tight"}


def test_nothing_is_written_to_flash_between_alerts(press, tmp_path):
    line = Line(tmp_path, press / "press.bundle").send(cycles(1, 1)).wait(1)
    before = (tmp_path / "state.sqlite").read_bytes()
    assert len(line.send(cycles(1, 1, 1, after=2)).wait(3).diagnoses) == 5
    assert (tmp_path / "state.sqlite").read_bytes() == before


def test_old_history_goes_first_and_an_unsent_alert_never(tmp_path):
    store = store_in(tmp_path, disk_cap_mb=20)
    events = play("10" * 4000, raise_after=0, clear_after=0)
    messages = [store.enqueue("edge-monitor/rig1/alerts/valve", event) for event in events]
    store.mark_sent(messages[1:])
    store.close()
    assert (tmp_path / "state.sqlite").stat().st_size < 2.1e6
    kept = read_history(tmp_path)
    assert 1000 < len(kept) < len(events) and kept == events[-len(kept) :]
    shutil.rmtree(tmp_path / "run")
    assert store_in(tmp_path).unsent() == messages[:1]


def test_a_request_is_remembered_across_a_power_cut(tmp_path):
    store = store_in(tmp_path)
    assert store.is_new_request("a", "r") and store.is_new_request("b", "r")
    store.close()
    shutil.rmtree(tmp_path / "run")
    assert not store_in(tmp_path).is_new_request("a", "r")


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "state.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="a later release"):
        store_in(tmp_path)
    assert not [*tmp_path.glob("*damaged*")]


def test_two_daemons_cannot_share_a_folder(tmp_path):
    first = store_in(tmp_path)
    with pytest.raises(UserError, match="another daemon uses"):
        store_in(tmp_path)
    first.close()


def test_a_state_file_that_is_locked_for_the_moment_is_left_alone(tmp_path):
    store_in(tmp_path).close()
    with (
        sqlite3.connect(tmp_path / "state.sqlite") as other,
        pytest.raises(Failure, match="locked"),
    ):
        other.execute("BEGIN EXCLUSIVE")
        store_in(tmp_path)
