import pytest
from rich.console import Console
from rich.text import Text
from support.verdicts import play

from edge_monitor.protocol.messages import DaemonStatus, Diagnosis, Verdict, format_time
from edge_monitor.views.fleet import FleetState
from edge_monitor.views.terminal import render

WELL, UNKNOWN, WORN = (
    Verdict("optimal", "ok", 1),
    Verdict("unknown", None, 0),
    Verdict("worn", "warning", 1),
)


def seen(*minutes_and_verdicts, events=()):
    fleet = FleetState()
    for minute, verdict in minutes_and_verdicts:
        times = format_time(60 * minute), format_time(60 * minute + 60)
        diagnosis = Diagnosis("", "rig1", "m", *times, "ok", [], {"valve": verdict})
        fleet.hear("edge-monitor/rig1/diagnosis", diagnosis.encode(), 1)
    for event in events:
        fleet.hear("edge-monitor/rig1/alerts/valve", event.encode(), 1)
    return fleet


@pytest.mark.parametrize(
    ("verdict", "timeline", "all_well"),
    [
        (WELL, "", True),
        (WELL, "s", True),
        (UNKNOWN, "", False),
        (WORN, "", False),
        (WELL, "33s", False),
    ],
)
def test_all_is_well_only_when_that_is_known(verdict, timeline, all_well):
    assert seen((0, verdict), events=play(timeline)).assets["rig1"].all_well == all_well


def test_a_long_pause_is_a_gap_between_verdicts():
    runs = seen((0, WELL), (1.5, WELL), (60, WELL), (61, WORN)).assets["rig1"].verdict_runs["valve"]
    assert [(s.state, s.start[11:19], s.end[11:19]) for s in runs] == [
        ("optimal", "00:00:00", "00:02:30"),
        ("optimal", "01:00:00", "01:01:00"),
        ("worn", "01:01:00", "01:02:00"),
    ]


def test_another_model_starts_with_no_verdicts():
    fleet = seen((0, WELL))
    fleet.note_daemon(DaemonStatus("d", "online", "", "cpu", {"rig1": "other"}))
    assert fleet.assets["rig1"].components == []


def test_an_asset_that_is_deleted_from_the_broker_leaves_the_fleet():
    fleet = seen(events=play("33"))
    fleet.hear("edge-monitor/rig1/alerts/valve", b"", 2)
    fleet.hear("edge-monitor/rig1/health", b"", 2)
    assert fleet.assets == {}


def test_the_terminal_says_that_an_alert_is_unconfirmed():
    console = Console(width=100, record=True)
    console.print(render(seen(events=play("33a" + "?" * 9)), [], Text(), 20))
    assert "valve: near failure (critical, acknowledged, unconfirmed)" in console.export_text()
