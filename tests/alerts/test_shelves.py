"""No shelf hides something worse than was shelved."""

import random

import pytest
from msgspec import structs
from support.verdicts import RIG, STATES, brief, play

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.lifecycle import Declined
from edge_monitor.base.now import Now
from edge_monitor.config.machine import Component
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import SEVERITIES, Command

LONG = 999


@pytest.mark.parametrize(
    ("timeline", "reason"),
    [
        ("11s0033", "it has turned critical"),
        ("22s0033", "it has turned critical"),
        ("11s0022", "it has turned warning"),
        ("11s" + "31" * 5, "it has turned critical"),
        ("22s1133", "it has turned critical"),
        ("11s!!", "it has become worse"),
    ],
)
def test_something_worse_comes_off_the_shelf(timeline, reason):
    *_, unshelved, shown = play(timeline, shelf=LONG)
    assert (unshelved.event, unshelved.reason) == ("unshelved", reason)
    assert (shown.active, shown.shelved, shown.acknowledged) == (True, False, False)


@pytest.mark.parametrize("timeline", ["s3333", "33s001133", "22s110022", "!!s11!!", "1100s33"])
def test_what_was_shelved_and_anything_milder_stays_hidden(timeline):
    assert play(timeline, shelf=LONG)[-1].shelved


def test_another_fault_of_the_same_severity_comes_off_the_shelf():
    states = [*STATES[:3], structs.replace(STATES[3], severity="warning")]
    machine = structs.replace(RIG, components={"valve": Component(states)})
    assert brief(play("22s33", machine))[2:] == ["4 unshelved 2", "4 changed 3"]


def test_only_its_owner_can_renew_a_shelf():
    alerts = Alerts("rig1", RIG, Asset(""))
    alerts.resume(play("22s")[-1:], {}, Now(2, 0))
    with pytest.raises(Declined, match="kim has shelved it until"):
        alerts.on_command(Command("r", "shelve", "valve", "lee", 60), Now(2, 0))
    (renewed,) = alerts.on_command(Command("r", "shelve", "valve", "kim", 60), Now(2, 0))
    assert renewed.event == "shelved"


@pytest.mark.parametrize(
    ("before", "after", "is_hidden"),
    [("11s", "11", True), ("11s", "0033", False), ("s", "33", True), ("11s00", "33", False)],
)
def test_a_shelf_of_an_earlier_release_hides_no_more(before, after, is_hidden):
    latest = play(before, shelf=LONG)[-1]
    old = structs.replace(latest, shelf=structs.replace(latest.shelf, up_to=None, state=None))
    assert [old, *play(after, latest=[old])][-1].shelved == is_hidden


@pytest.mark.parametrize("seed", range(40))
def test_a_shelf_never_delays_an_alert_that_is_worse_than_it(seed):
    rng = random.Random(seed)
    shelved = rng.choice("12")
    after = "".join(rng.choices("0001123?-", k=40))
    limit = SEVERITIES.index(STATES[int(shelved)].severity)

    def first_worse(command):
        events = play(shelved * 2 + command + after, shelf=LONG)
        return [event.time for event in events if SEVERITIES.index(event.severity) > limit][:1]

    assert first_worse("s") == first_worse("-")
