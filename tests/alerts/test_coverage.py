"""A running machine is judged, or the data alert says that it is not.

A timeline has a character per window, as in `WINDOWS`. A space is a window that never came.
"""

import itertools
import random
from typing import NamedTuple

import msgspec
import pytest
from support.verdicts import RIG, seconds_of

from edge_monitor.alerts.asset import Alerts
from edge_monitor.alerts.coverage import CoverageState, LiveWindow
from edge_monitor.alerts.observation import Observation
from edge_monitor.base.now import Now
from edge_monitor.config.machine import Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.protocol.messages import (
    Command,
    Diagnosis,
    Health,
    SensorHealth,
    Verdict,
    format_time,
)
from edge_monitor.windows.schedule import Span

SLIDING = msgspec.structs.replace(RIG, window=Windowing(6, 1))
ALL = tuple(RIG.components)


class Kind(NamedTuple):
    finding: str = ""
    unknown: tuple[str, ...] | None = None  # None stands for no verdict at all.
    stuck: str = ""
    span: str = "whole"
    length: float = 1.0


WINDOWS = {
    ".": Kind(unknown=()),
    "r": Kind("idle", span="unclaimed"),
    "m": Kind("no_cycle", span="unclaimed"),  # The machine moves, without a cycle or a mark.
    "j": Kind("no_cycle", span="doubtful"),  # It is jammed, and marks go on.
    "a": Kind("aborted", span="aborted", length=58 / 60),
    "b": Kind("aborted", span="aborted", length=0.1),
    "p": Kind("changed_timing"),
    "t": Kind("two_sources"),
    "f": Kind("too_few_sensors", stuck="PS1"),
    "e": Kind("error"),
    "x": Kind("a_finding_of_the_future"),
    "?": Kind(unknown=ALL),
    "u": Kind("unlike_training", unknown=ALL),
    "v": Kind(unknown=("valve",)),
    "S": Kind(unknown=ALL, stuck="PS1"),
    **{str(n): Kind(unknown=(), stuck=f"PS{n}") for n in range(1, 10)},
}
UNJUDGED = "mjaptfex?uS"


def window_of(kind, start, seconds):
    span = Span(start, start + kind.length * seconds, kind.span)
    end = format_time(span.end)
    verdicts = {}
    if kind.unknown is not None:
        verdicts = {n: Verdict(c.states[0].name, "ok", 1) for n, c in RIG.components.items()}
        verdicts |= dict.fromkeys(kind.unknown, Verdict("unknown", None, 0))
    diagnosis = Diagnosis("", "a", "", format_time(start), end, "ok", ["the reason"], verdicts)
    sensors = {kind.stuck: SensorHealth("failure", "stuck")} if kind.stuck else {}
    return LiveWindow(span, kind.finding, diagnosis, Health("a", end, "good", "", sensors))


def restarted(alerts, machine):
    stored = msgspec.json.encode((alerts.observations, alerts.coverage.save()))
    shape = tuple[dict[str, list[Observation]], CoverageState]
    observations, coverage = msgspec.json.decode(stored, type=shape)
    latest = [each.latest for each in alerts.lifecycles.values() if each.latest]
    again = Alerts("a", machine, Asset(""))
    again.resume(latest, observations, Now(0, 0))
    again.coverage.restore(coverage)
    return again


def steps(timeline, machine=RIG, restarts=()):
    """The events of each character. `_` is a pause of half a cycle, and `$` shelves."""
    alerts = Alerts("a", machine, Asset(""))
    start = 0.0
    for at, mark in enumerate(timeline):
        if at in restarts:
            alerts = restarted(alerts, machine)
        if mark in WINDOWS:
            yield alerts.on_window(window_of(WINDOWS[mark], start, machine.window.seconds))
            start += WINDOWS[mark].length * machine.window.period
        elif mark == "$":
            yield alerts.on_command(Command("r", "shelve", "data", "kim", 9999), Now(start, 0))
        else:
            yield []
            start += machine.window.period * (0.5 if mark == "_" else 1)


def watch(timeline, **options):
    return [*itertools.chain.from_iterable(steps(timeline, **options))]


@pytest.mark.parametrize(
    ("mark", "state", "cause"),
    [
        ("a", "unfamiliar", "aborted"),
        ("p", "unfamiliar", "changed_timing"),
        ("?", "unfamiliar", "unknown"),
        ("u", "unfamiliar", "unlike_training"),
        ("j", "lost", "no_cycle"),
        ("m", "lost", "no_cycle"),
        ("t", "lost", "two_sources"),
        ("f", "lost", "too_few_sensors"),
        ("e", "lost", "error"),
        ("x", "lost", "a_finding_of_the_future"),
    ],
)
@pytest.mark.parametrize("pattern", ["#", "#.", "#...", "#r"])
def test_any_reason_raises_one_alert_that_names_it(mark, state, cause, pattern):
    raised, cleared = watch("..." + pattern.replace("#", mark) * 30 + "." * 20)
    assert (raised.component, raised.state, raised.cause) == ("data", state, cause)
    assert "the reason" in raised.message
    assert (cleared.event, cleared.cause) == ("cleared", "")


def test_two_cycles_raise_it_and_two_clear_it():
    assert [(e.event, seconds_of(e) / 60) for e in watch("..jjjj..")] == [
        ("raised", 4),
        ("cleared", 8),
    ]


@pytest.mark.parametrize("pattern", [". ", ".  ", ".. ", ".     "])
def test_cycles_that_never_arrive_raise_it(pattern):
    (raised,) = watch(pattern * 30)
    assert (raised.state, raised.cause) == ("lost", "gaps")


@pytest.mark.parametrize(("seconds", "needed"), [(60, 4), (15, 4), (10, 6), (5, 12)])
@pytest.mark.parametrize("mark", " j")
def test_every_other_cycle_raises_it_as_soon_whether_lost_or_unjudged(mark, seconds, needed):
    machine = msgspec.structs.replace(RIG, window=Windowing(seconds))
    assert watch("." * 20 + f"{mark}." * (needed - 1), machine=machine) == []
    (raised,) = watch("." * 20 + f"{mark}." * needed, machine=machine)
    assert raised.state == "lost"


def test_gaps_between_sliding_windows_raise_it():
    (raised,) = watch(("." * 15 + " " * 20) * 20, machine=SLIDING)
    assert (raised.state, raised.cause) == ("lost", "gaps")
    assert watch("." * 99 + " " * 100 + "." * 99, machine=SLIDING) == []


@pytest.mark.parametrize(
    "timeline",
    [
        "r" * 99,
        ".r" * 50,
        "r r  " * 20,
        "._ " * 30,  # The gateway sends nothing in the pauses.
        ("." + " " * 60) * 9,
        ".....mrrrrm" * 20,  # The pump is stopped and started again.
        ".b" * 50,  # False starts take little of the running time.
        "...j" + "." * 20 + " ..." + "." * 20 + "?",
        "vvvvvv" + "." * 20,
    ],
)
def test_rest_pauses_and_single_mishaps_raise_nothing(timeline):
    assert watch(timeline) == []


def with_anomalies(timeline):
    """The events of sliding windows, in which `!` is a verdict that faults the valve."""
    alerts = Alerts("a", SLIDING, Asset(""))
    events = []
    for start, mark in enumerate(timeline):
        window = window_of(WINDOWS[mark.replace("!", ".")], start, SLIDING.window.seconds)
        if mark == "!":
            window.diagnosis.components["valve"] = Verdict("small_lag", "advisory", 1)
        events += alerts.on_window(window)
    return [(event.component, event.event, event.cause) for event in events]


@pytest.mark.parametrize("mixed", "!fu")
@pytest.mark.parametrize(("whole", "stopping"), [(1, 6), (10, 6), (100, 6), (2, 2), (5, 0)])
def test_windows_that_hold_a_start_or_a_stop_raise_nothing(mixed, whole, stopping):
    assert with_anomalies(("r" * 9 + mixed * 6 + "." * whole + mixed * stopping) * 30) == []


@pytest.mark.parametrize("mixed", "!f")
@pytest.mark.parametrize("windows", [3, 6, 9])
def test_runs_too_short_to_judge_raise_the_data_alert(mixed, windows):
    assert with_anomalies(("r" * 9 + mixed * windows) * 40) == [("data", "raised", "short_runs")]


@pytest.mark.parametrize("mixed", "!f")
@pytest.mark.parametrize(("faulty", "stopping"), [(2, 6), (4, 0), (3, 2)])
def test_a_fault_is_found_between_starts_and_stops(mixed, faulty, stopping):
    timeline = ("r" * 9 + mixed * 6 + "!" * faulty + mixed * stopping) * 30
    assert with_anomalies(timeline)[0] == ("valve", "raised", "")


def test_a_component_that_stays_unknown_is_named():
    raised, cleared = watch("v" * 30 + ".v" + "v" * 30 + "." * 3)
    assert (raised.state, raised.components) == ("unfamiliar", ("valve",))
    assert "valve cannot be judged" in raised.message
    assert cleared.event == "cleared"


@pytest.mark.parametrize("trouble", "japtu?")
def test_rest_does_not_prove_that_the_machine_can_be_judged_again(trouble):
    assert [event.event for event in watch(trouble * 3 + "r" * 50)] == ["raised"]


@pytest.mark.parametrize("worse", "Su?j")
def test_a_shelved_sensor_does_not_hide_that_nothing_is_judged(worse):
    *_, unshelved, changed = watch("111$" + "1" * 20 + worse * 20)
    assert (unshelved.event, changed.event, changed.shelved) == ("unshelved", "changed", False)


@pytest.mark.parametrize(
    ("timeline", "reason", "cause"),
    [
        ("111$222", "it now concerns PS2", "sensor"),
        ("???$ppp", "it has another cause", "changed_timing"),
    ],
)
def test_a_shelved_trouble_does_not_hide_another_of_the_same_state(timeline, reason, cause):
    *_, unshelved, changed = watch(timeline)
    assert (unshelved.event, unshelved.reason) == ("unshelved", reason)
    assert (changed.event, changed.cause, changed.shelved) == ("changed", cause, False)


@pytest.mark.parametrize(
    ("timeline", "reason"),
    [("111$...222", "it now concerns PS2"), ("???$...ppp", "it has another cause")],
)
@pytest.mark.parametrize("restarts", [(), (7,)])
def test_a_shelf_knows_its_trouble_after_the_alert_has_cleared(timeline, reason, restarts):
    events = watch(timeline, restarts=restarts)
    assert [each.event for each in events[2:]] == ["cleared", "unshelved", "raised"]
    assert events[3].reason == reason


@pytest.mark.parametrize("timeline", ["111$...111", "ppp$aaaa", "???$uuuu", "ppp$...ppp"])
def test_a_shelved_trouble_stays_hidden_when_it_returns_or_is_worded_anew(timeline):
    assert watch(timeline)[-1].shelved


def test_a_switch_that_is_known_does_not_pass_for_a_judged_machine():
    alerts = Alerts("a", RIG, Asset(""), switches=set(ALL) - {"valve"})
    windows = [window_of(WINDOWS[mark], 60 * at, 60) for at, mark in enumerate("v." * 20)]
    (raised,) = [event for window in windows for event in alerts.on_window(window)]
    assert (raised.component, raised.cause) == ("data", "unknown")


def test_severity_falls_when_sensors_take_turns_to_fail():
    events = watch("jjj" + "1.2.3.4.5.6.7.8.9." * 4)
    assert [(event.event, event.state) for event in events] == [
        ("raised", "lost"),
        ("changed", "sensor_fault"),
    ]


def random_timeline(rng, scale):
    """Phases, each a mixture of a few kinds of window."""
    timeline = ""
    for _ in range(8):
        marks = rng.sample([*WINDOWS, *" " * 3, *"." * 9, *"r" * 3], rng.randint(1, 3))
        for mark in rng.choices(marks, k=rng.randint(1, 30)):
            timeline += mark * rng.randint(1, scale)
    return timeline


@pytest.mark.parametrize(("machine", "scale", "longest"), [(RIG, 1, 12), (SLIDING, 6, 120)])
@pytest.mark.parametrize("seed", range(25))
def test_no_component_runs_long_with_neither_a_verdict_nor_an_alert(seed, machine, scale, longest):
    timeline = random_timeline(random.Random(seed), scale)
    is_active = False
    unwatched = 0
    for mark, events in zip(timeline, steps(timeline, machine), strict=True):
        is_active = events[-1].active if events else is_active
        if is_active or mark in ".123456789":
            unwatched = 0
        elif mark in UNJUDGED + "v":
            unwatched += 1
        assert unwatched <= longest


@pytest.mark.parametrize(("machine", "scale"), [(RIG, 1), (SLIDING, 6)])
@pytest.mark.parametrize("seed", range(10))
def test_restarts_change_nothing_and_good_data_clears_any_alert(seed, machine, scale):
    rng = random.Random(seed)
    timeline = random_timeline(rng, scale) + "." * 55 * scale
    events = watch(timeline, machine=machine)
    assert watch(timeline, machine=machine, restarts=rng.sample(range(len(timeline)), 40)) == events
    assert not events[-1].active
