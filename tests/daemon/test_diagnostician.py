"""Backlog is only history, and an exception costs only the item that caused it."""

import pytest
from support.line import Aligned, Line
from support.press import cycles

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import AlertLifecycle
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Received
from edge_monitor.protocol.messages import Command, Verdict
from edge_monitor.store.recorder import Recorder, find_windows
from edge_monitor.views.fleet import FleetState

RAISED = [("seal", "raised", "blown")]


@pytest.fixture
def line(press, tmp_path):
    return Line(tmp_path, press / "press.bundle", record="all")


def fail(*arguments, **options):
    raise RuntimeError("made by the test")


def command(line, action, request="1"):
    payload = Command(request, action, "seal", seconds=5).encode()
    line.receive([Received("edge-monitor/a/command", payload)])
    return line.on("reply")[-1]


def send_as_backlog(line, messages):
    aligned = Aligned({"a": (line.model.bundle, Asset(""))})
    aligned.receive([(f"sensors/a/{sensor}", payload) for _, sensor, payload in messages])
    work = [("a", window._replace(backlog=True)) for window in aligned.out["a"]]
    line.published += line.pipeline.process(work, line.now)


def test_backlog_is_published_and_recorded_and_changes_nothing_live(line, tmp_path):
    line.send(cycles(2, 2))
    latest = line.pipeline.latest_window("a")
    without_a_sensor = [m for m in cycles(0, 0, 0, 0, after=-99) if m[1] != "T"]
    send_as_backlog(line, cycles(0, 0, 0, after=-180) + without_a_sensor)

    assert [d.backlog for d in line.diagnoses[:6]] == [False] * 2 + [True] * 4
    assert line.diagnoses[2].components["seal"].state == "tight"
    assert len(find_windows(tmp_path, "a")) == len(line.diagnoses)
    assert line.alerts == RAISED
    assert len(line.on("health")) == 1
    assert line.pipeline.latest_window("a") is latest
    assert len(find_windows(tmp_path, "a", line.on("alerts")[0].id)) == 2

    fleet = FleetState()
    for message in line.published:
        fleet.hear(message.topic, message.payload, 1)
    assert fleet.assets["a"].diagnosis == line.diagnoses[1]
    assert [run.state for run in fleet.assets["a"].verdict_runs["seal"]] == ["blown"]


def test_a_failing_backlog_raises_nothing(line):
    send_as_backlog(line.send(cycles(0)), cycles(2, 2, 2, after=-180))
    assert line.send(cycles(0, after=1)).alerts == []


def test_a_window_that_the_model_cannot_judge_costs_no_other_of_its_batch(line, monkeypatch):
    judge = Model.judge
    spoilt = cycles(0, after=1)[0][0]

    def failing(model, windows):
        if any(abs(window.span.start - spoilt) < 1 for window in windows):
            fail()
        return judge(model, windows)

    monkeypatch.setattr(Model, "judge", failing)
    line.send(cycles(2, 2, 2))
    assert [d.status for d in line.diagnoses] == ["ok", "no_verdict", "ok"]
    assert line.alerts == RAISED


def test_verdicts_that_cannot_be_acted_on_count_as_not_judged(line, monkeypatch):
    judge = Model.judge
    strange = {"seal": Verdict("no_such_state", "critical", 1)}

    def mistaken(model, windows):
        return [each._replace(verdicts=strange) for each in judge(model, windows)]

    with monkeypatch.context() as patch:
        patch.setattr(Model, "judge", mistaken)
        line.send(cycles(2, 2, 2))
    assert [(alert.state, alert.cause) for alert in line.on("alerts")] == [("lost", "error")]
    assert RAISED[0] in line.send(cycles(2, 2, after=3)).alerts


@pytest.mark.parametrize("method", ["add", "keep_around"])
def test_a_failing_recorder_costs_no_alert(line, monkeypatch, method):
    monkeypatch.setattr(Recorder, method, fail)
    assert line.send(cycles(2, 2)).alerts == RAISED


def test_a_failing_command_is_declined(line, monkeypatch):
    monkeypatch.setattr(Alerts, "on_command", fail)
    reply = command(line, "shelve")
    assert not reply.done
    assert "the daemon's log has the cause" in reply.message
    assert line.send(cycles(2, 2)).alerts == RAISED


def test_a_failing_tick_costs_no_alert(line, monkeypatch):
    monkeypatch.setattr(AlertLifecycle, "tick", fail)
    assert line.wait(2).send(cycles(2, 2)).alerts == RAISED


def test_an_asset_that_cannot_be_resumed_is_still_watched(press, tmp_path, monkeypatch):
    monkeypatch.setattr(Alerts, "resume", fail)
    assert Line(tmp_path, press / "press.bundle").send(cycles(2, 2)).alerts == RAISED


def test_lost_cycles_are_counted_across_restarts(press, tmp_path):
    heard = []
    for cycle in range(0, 12, 2):
        line = Line(tmp_path, press / "press.bundle").send(cycles(0, after=cycle)).wait(1)
        heard += line.alerts
        line.close()
    assert heard == [("data", "raised", "lost")]


def test_what_a_shelf_held_back_is_evidence_after_a_restart(press, tmp_path):
    line = Line(tmp_path, press / "press.bundle")
    command(line, "shelve")
    line.send(cycles(0, 2, 2)).close()
    raised = Line(tmp_path, press / "press.bundle").wait(6).on("alerts")[-1]
    assert raised.event == "raised"
    assert len(find_windows(tmp_path, "a", raised.id)) == 2
    assert not [*tmp_path.glob("recordings/a/shelved*")]
