"""The rules and the life cycle, on timelines as `support.verdicts.play` reads them."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.verdicts import RIG, SHELF, brief, play

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import Declined
from edge_monitor.base.now import Now
from edge_monitor.config.machine import Windowing, load_machine
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import Acknowledgement, Command, format_time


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
        ("a11aa", ["2 raised 1", "3 acknowledged 1*"]),
        ("11a22a", ["1 raised 1", "2 acknowledged 1*", "4 changed 2", "5 acknowledged 2*"]),
        ("22a1100", ["1 raised 2", "2 acknowledged 2*", "4 changed 1*", "6 cleared 0*"]),
        ("11a0011", ["1 raised 1", "2 acknowledged 1*", "4 cleared 0*", "6 raised 1"]),
        ("s33000000", ["0 shelved 0", "6 unshelved 0"]),
        ("s3333333", ["0 shelved 0", "6 unshelved 0", "6 raised 3"]),
        ("11s22uu", ["1 raised 1", "2 shelved 1", "4 unshelved 1", "4 changed 2"]),
        ("22s11uu", ["1 raised 2", "2 shelved 2", "5 unshelved 2", "5 changed 1"]),
        ("11s0033", ["1 raised 1", "2 shelved 1", "4 cleared 0", "6 unshelved 0", "6 raised 3"]),
        ("22s0022-", ["1 raised 2", "2 shelved 2", "4 cleared 0"]),
        ("33s0033-", ["1 raised 3", "2 shelved 3", "4 cleared 0"]),
        ("11s0011-", ["1 raised 1", "2 shelved 1", "4 cleared 0"]),
        ("11s33", ["1 raised 1", "2 shelved 1", "4 unshelved 1", "4 changed 3"]),
        ("s--s------", ["0 shelved 0", "3 shelved 0", "9 unshelved 0"]),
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


@given(st.text("0000112233!?-asuc", min_size=40, max_size=80))
def test_one_id_lasts_from_raised_to_cleared_and_seq_counts_every_event(timeline):
    events, ids = play(timeline), []
    assert [event.seq for event in events] == [*range(1, len(events) + 1)]
    for before, event in zip([None, *events], events, strict=False):
        assert (event.event == "raised") == (event.active and not (before and before.active))
        assert not (event.shelved and event.event in ("raised", "changed"))
        if event.event == "raised":
            assert event.id not in ids
            ids.append(event.id)
        assert not ids or event.id == ids[-1]


def test_an_event_says_who_caused_it_and_the_shelf_stays_on_later_ones():
    _, shelved, cleared = play("11s00")
    assert (shelved.by, shelved.reason, cleared.by) == ("kim", "new seal", None)
    assert cleared.shelf == shelved.shelf
    assert (shelved.shelf.by, shelved.shelf.until) == ("kim", format_time(2 + SHELF))


@pytest.mark.parametrize(("wall", "left"), [(1004, 2), (5000, 0), (0, SHELF)])
def test_a_shelf_runs_on_after_a_restart_and_never_longer_than_was_asked(wall, left):
    events = play("-" * 9, latest=play("s", wall=1000), wall=wall)
    assert brief(events) == [f"{wall + left} unshelved 0"]


@pytest.mark.parametrize(
    ("action", "component", "seq", "cause"),
    [
        ("acknowledge", "pump", None, "no active alert"),
        ("acknowledge", "valve", 1, "changed since event 1"),
        ("shelve", "valve", 1, "changed since event 1"),
        ("close", "valve", 1, "changed since event 1"),
        ("close", "pump", None, "no active alert"),
        ("unshelve", "valve", None, "not shelved"),
        ("acknowledge", "vlave", None, "did you mean 'valve'"),
    ],
)
def test_a_command_that_cannot_be_carried_out_says_why(action, component, seq, cause):
    alerts = Alerts("rig1", RIG, Asset(""))
    alerts.resume(play("1122")[-1:], {}, Now(0, 0))
    with pytest.raises(Declined, match=cause):
        alerts.on_command(Command("r", action, component, seconds=9, seq=seq), Now(0, 0))


def test_the_alert_of_a_component_that_a_new_model_lacks_is_cleared():
    (cleared,) = play("", load_machine("sim-aircraft"), latest=play("22"))
    assert (cleared.event, cleared.seq, cleared.active) == ("cleared", 2, False)
    assert "no longer watched" in cleared.message


def test_so_is_its_shelf():
    events = play("", load_machine("sim-aircraft"), latest=play("22s")[-1:])
    assert [(e.event, e.shelved) for e in events] == [("unshelved", False), ("cleared", False)]


def test_who_acknowledged_and_since_when_the_state_holds_stay_on_the_alert():
    raised, acknowledged, *later = play("22a11su33")
    assert [event.event for event in later] == ["changed", "shelved", "unshelved", "changed"]
    assert acknowledged.acknowledgement == Acknowledgement(format_time(2), "kim", "new seal")
    assert {event.acknowledgement for event in later} == {acknowledged.acknowledgement}
    assert [event.acknowledged for event in later] == [True, True, True, False]
    assert [event.state_since for event in later] == [*map(format_time, (4, 4, 4, 8))]
    assert {event.since for event in later} == {raised.time}


def test_a_new_alert_has_no_acknowledgement_of_the_old_one():
    assert play("11a0011")[-1].acknowledgement is None


def test_an_alert_whose_component_stays_unknown_says_so_once_and_stays_acknowledged():
    _, _, doubted = play("33a" + "?" * 30 + "3" + "?" * 30)
    assert (doubted.event, doubted.unconfirmed, doubted.acknowledged) == ("changed", True, True)
    assert "cannot be confirmed" in doubted.message
    assert doubted.state_since == format_time(1)


@pytest.mark.parametrize(("then", "event"), [("3333", "changed"), ("00", "cleared")])
def test_verdicts_end_the_doubt(then, event):
    _, _, last = play("33" + "?" * 9 + then)
    assert (last.event, last.unconfirmed) == (event, False)
    assert "confirmed" not in last.message


def test_a_closed_alert_claims_no_health_and_only_new_verdicts_raise_it_again():
    _, _, closed, raised = events = play("3333" + "?" * 9 + "c???3?3")
    assert brief(events)[2:] == ["13 cleared 0", "19 raised 3"]
    assert (closed.by, closed.reason, closed.active) == ("kim", "new seal", False)
    assert closed.message == "rig1 valve: closed (by kim)"
    assert raised.id != closed.id


def test_the_data_alert_cannot_be_closed():
    alerts = Alerts("rig1", RIG, Asset(""))
    alerts.on_silence(format_time(0))
    with pytest.raises(Declined, match="shelve it"):
        alerts.on_command(Command("r", "close", "data"), Now(0, 0))


def test_an_acknowledgement_stored_by_an_earlier_release_stays_too():
    old = msgspec.structs.replace(play("22a")[-1], acknowledgement=None, state_since=None)
    (changed,) = play("11", latest=[old])
    assert changed.acknowledgement == Acknowledgement(old.time, "kim", "new seal")
