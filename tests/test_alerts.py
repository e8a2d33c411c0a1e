"""Each timeline has a character per window: a state's number, `?` unknown, `-` no verdict."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_monitor.alerts import Alerts
from edge_monitor.config import Asset
from edge_monitor.machine import Windowing, load_machine
from edge_monitor.messages import Diagnosis, Verdict

RIG = load_machine("uci-rig")
STATES = RIG.components["valve"].states
NAMES = [state.name for state in STATES]


def play(timeline, machine=RIG, latest=(), **settings):
    alerts, events = Alerts("rig1", machine, Asset("", **settings), latest), []
    for at, mark in enumerate(timeline):
        verdicts = {"valve": Verdict("unknown", None, 0)} if mark == "?" else {}
        if mark.isdigit():
            verdicts = {"valve": Verdict(NAMES[int(mark)], STATES[int(mark)].severity, 0.99)}
        events += alerts.on_diagnosis(
            Diagnosis(str(at), "rig1", "", "", str(at), "ok", [], verdicts)
        )
    return events


def brief(events):
    return [f"{event.time} {event.event} {NAMES.index(event.state)}" for event in events]


@pytest.mark.parametrize(
    ("timeline", "events"),
    [
        ("0000", []),
        ("0101030", []),
        ("01111", ["2 raised 1"]),
        ("1133200", ["1 raised 1", "3 changed 3", "6 cleared 0"]),
        ("3303322", ["1 raised 3", "6 changed 2"]),
        ("031", ["2 raised 1"]),
        ("0133", ["2 raised 1", "3 changed 3"]),
        ("112323", ["1 raised 1", "3 changed 2"]),
        ("331212", ["1 raised 3"]),
        ("1?-1-0??0", ["3 raised 1", "8 cleared 0"]),
    ],
)
def test_timelines(timeline, events):
    assert brief(play(timeline)) == events


def test_delays_are_set_in_seconds():
    assert brief(play("10000", raise_after=0, clear_after=180)) == ["0 raised 1", "4 cleared 0"]


@pytest.mark.parametrize(("hop", "windows"), [(1, 7), (0.5, 13), (0.1, 61), (6, 2)])
def test_overlapping_windows_must_agree_for_a_windows_length(hop, windows):
    sliding = msgspec.structs.replace(RIG, window=Windowing(6, 1))
    assert brief(play("2" * 99, sliding, hop=hop)) == [f"{windows - 1} raised 2"]


def test_an_alert_goes_on_after_a_restart():
    (raised,) = play("22")
    (cleared,) = play("2200", latest=[raised])
    assert (cleared.event, cleared.id, cleared.seq) == ("cleared", raised.id, 2)
    assert (cleared.state, cleared.severity, cleared.active) == ("optimal", "ok", False)


@given(st.text("00123?-", min_size=40, max_size=80))
def test_one_id_lasts_from_raised_to_cleared_and_seq_counts_every_event(timeline):
    events, ids = play(timeline), []
    assert [event.seq for event in events] == [*range(1, len(events) + 1)]
    for before, event in zip([None, *events], events, strict=False):
        assert (event.event == "raised") == (before is None or not before.active)
        if event.event == "raised":
            assert event.id not in ids
            ids.append(event.id)
        assert event.id == ids[-1]
