"""Backlog, reset clocks and second replays: which windows are live, and which are history."""

import random

import numpy as np
import pytest
from lab import gateways
from support.press import SLIDING, START, bundle, make_recording
from support.streams import (
    Receiver,
    alternate,
    as_sent,
    assert_cycles,
    by_second,
    flagged,
    settings_for,
    starts,
)

from edge_monitor.daemon.work import Silence

HOUR = 3600
LIVE = make_recording([2] * 7)
OLD = make_recording([0] * 4, seed=5)
REPLAY = ("edge-monitor/a/ping", b'{"request": "1", "replay": true}')


def receiver(format="native", model=None, epoch=0.0):
    return Receiver(model or bundle(), settings_for(format), epoch)


def mixed(format, seconds, old_at=-HOUR, after=27):
    live = by_second(format, LIVE, 0)
    return live[:after] + alternate(live[after:], by_second(format, OLD, old_at), seconds)


def assert_kept_apart(heard, old_at=-HOUR):
    assert_cycles(heard.live, LIVE, 0)
    assert_cycles(heard.backlog, OLD, old_at)
    assert heard.items == heard.windows


@pytest.mark.field
@pytest.mark.parametrize(
    ("format", "seconds"),
    [(format, 5) for format in gateways.FORMATS]
    + [(format, seconds) for format in ("native", "kepware") for seconds in (1, 60, 80)],
)
def test_backlog_between_live_messages_costs_no_cycle_and_is_history(format, seconds):
    heard = receiver(format).send(as_sent(mixed(format, seconds))).wait(13)
    assert_kept_apart(heard)
    assert heard.intake.drops.totals() == {}


@pytest.mark.parametrize("seconds", [1, 5, 60])
@pytest.mark.parametrize("old_at", [-80, -100, -365 * 24 * HOUR])
def test_backlog_of_any_age(seconds, old_at):
    heard = receiver().send(as_sent(mixed("native", seconds, old_at))).wait(13)
    assert_kept_apart(heard, old_at)


@pytest.mark.parametrize("format", ["native", "kepware", "sparkplug"])
@pytest.mark.parametrize("seconds", [1, 5, 60, None])
@pytest.mark.parametrize("back_at", [80, 87])
def test_the_backlog_of_an_outage_fills_it_without_a_seam(format, seconds, back_at):
    every = by_second(format, LIVE, 0)
    rest = alternate(every[back_at:], every[33:back_at], seconds or 1000)
    if seconds is None:  # One live second comes first, as a birth does, and then all in order.
        rest = [every[back_at], *every[33:back_at], *every[back_at + 1 :]]
    heard = receiver(format).send(as_sent(every[:33] + rest)).wait(13)
    cut = [window for window in heard.windows if window.span.kind == "whole"]
    whole = [w for w in cut if all(np.isfinite(s.samples()).all() for s in w.streams)]
    assert len(set(starts(heard.windows))) == len(heard.windows)
    assert {0, 40, 60, 100, 120} <= set(starts(whole)) <= set(range(0, 140, 20))
    assert {40, 60}.isdisjoint(starts(heard.live)) or seconds is None
    assert {100, 120} <= set(starts(heard.live))


@pytest.mark.parametrize("seconds", [1, 5, 60])
def test_backlog_between_sliding_windows(seconds):
    heard = receiver(model=SLIDING).send(as_sent(mixed("native", seconds))).wait(13)
    assert starts(heard.live) == [*range(135)]
    assert starts(heard.backlog) == [*range(-HOUR, -HOUR + 75)]
    for windows, recording in ((heard.live, LIVE), (heard.backlog, OLD)):
        pressure = recording.streams["P"].ravel()
        for second, window in enumerate(windows):
            np.testing.assert_array_equal(
                window.streams[0].samples(), pressure[100 * second :][:600]
            )


@pytest.mark.parametrize("format", ["native", "kepware"])
def test_sliding_windows_run_on_from_backlog_into_live_data(format):
    every = by_second(format, LIVE, 0)
    seconds = [*every[:20], every[100], *every[20:100], *every[101:]]
    heard = receiver(format, SLIDING).send(as_sent(seconds)).wait(13)
    assert starts(heard.backlog) == [*range(20, 95)]
    assert starts(heard.live) == [*range(15), *range(95, 135)]
    for window, second in zip(heard.windows, starts(heard.windows), strict=True):
        pressure = LIVE.streams["P"].ravel()[round(100 * second) :][:600]
        np.testing.assert_array_equal(window.streams[0].samples(), pressure)


def test_backlog_that_was_heard_live_gives_no_window_twice():
    live = by_second("native", LIVE, 0)
    again = by_second("native", make_recording([2] * 4, seed=9), 20)
    heard = receiver().send(as_sent(live[:120] + again[:60] + live[120:])).wait(13)
    assert_cycles(heard.windows, LIVE, 0)


@pytest.mark.parametrize("model", [bundle(), SLIDING], ids=["cycles", "sliding"])
@pytest.mark.parametrize("format", ["native", "kepware"])
@pytest.mark.parametrize("seconds", [1, 5, 60])
def test_restarts_amid_backlog_change_nothing(model, format, seconds):
    def run(restarts):
        heard = receiver(format, model)
        for number, messages in enumerate(mixed(format, seconds)):
            heard.send(messages).wait(number % 8 == 0)
            if number in restarts:
                heard.restart()
        return sorted(
            (w.span, w.timeline, w.backlog, [s.samples().tobytes() for s in w.streams])
            for w in heard.wait(13).windows
        )

    assert run(random.Random(seconds).sample(range(220), 25)) == run([])


@pytest.mark.parametrize("sign", ["its pace", "the host's clock"])
def test_backlog_after_which_a_real_machine_stays_silent_is_history(sign):
    live = by_second("native", LIVE, 0)
    if sign == "its pace":
        heard = receiver().in_real_time(live)
    else:
        heard = receiver(epoch=START + 140).send(as_sent(live)).wait(1)
    heard.send(as_sent(by_second("native", OLD, -HOUR))).wait(100)
    assert_kept_apart(heard)
    assert [type(item) for item in heard.wait(30).items[-1:]] == [Silence]


@pytest.mark.field
@pytest.mark.parametrize("format", ["native", "kepware"])
@pytest.mark.parametrize("restart_after", [None, 5, 15, 30])
@pytest.mark.parametrize("at", [-HOUR, 100, -START + 1000])
def test_a_clock_that_is_reset_is_followed_as_live(format, restart_after, at):
    heard = receiver(format, epoch=START).in_real_time(by_second(format, LIVE, 0))
    for second, messages in enumerate(by_second(format, OLD, at)):
        heard.in_real_time([messages])
        if second == restart_after:
            heard.restart()
    heard.wait(13)
    assert heard.items == heard.live
    assert_cycles(heard.live[:7], LIVE, 0)
    assert_cycles(heard.live[7:], OLD, at)
    assert [window.timeline for window in heard.live] == [0] * 7 + [1] * 4


@pytest.mark.parametrize("format", ["native", "kepware", "sparkplug"])
@pytest.mark.parametrize("at", [60, 80, 100, 120])
def test_a_reset_clock_loses_no_cycle_as_it_reaches_the_old_time(format, at):
    seconds = by_second(format, LIVE, 0) + by_second(format, OLD, at)
    heard = receiver(format).send(as_sent(seconds)).wait(13)
    assert heard.items == heard.live
    assert_cycles(heard.live[7:], OLD, at)


@pytest.mark.parametrize("format", ["native", "kepware", "sparkplug"])
def test_a_lost_cycle_leaves_a_gap_and_no_window_of_held_values(format):
    every = by_second(format, LIVE, 0)
    heard = receiver(format).send(as_sent(every[:20] + every[40:60] + every[80:100])).wait(13)
    assert starts(heard.windows) == [0, 40, 80]


def test_a_reset_is_followed_although_the_source_sends_only_now_and_then():
    heard = receiver(epoch=START).in_real_time(by_second("native", LIVE, 0))
    for burst in range(4):
        heard.send(as_sent(by_second("native", OLD.take(slice(0, 1)), 300 * burst - HOUR)))
        heard.wait(300)
    assert starts(heard.live)[-3:] == [300 * burst - HOUR for burst in (1, 2, 3)]


def test_a_replay_that_announces_itself_is_followed_at_once():
    live = by_second("native", LIVE, 0)
    heard = receiver(epoch=START).in_real_time(live).wait(3).send([REPLAY, *as_sent(live[20:])])
    assert_cycles(heard.live[7:], LIVE.take(slice(1, 7)), 20)


def test_a_replay_cannot_make_backlog_live_while_the_machine_sends():
    seconds = mixed("native", 80)
    assert not receiver().send(as_sent([*seconds[:107], [REPLAY], *seconds[107:]])).live[7:]


@pytest.mark.field
@pytest.mark.parametrize("seconds", [1, 5, 60, 80])
def test_sparkplug_history_between_live_metrics(seconds):
    live = by_second("sparkplug", LIVE, 0)
    history = flagged(by_second("sparkplug", OLD, -HOUR), sent=50)
    messages = as_sent(live[:27] + alternate(live[27:], history, seconds))
    assert_kept_apart(receiver("sparkplug").send(messages).wait(13))


def test_sparkplug_history_is_never_taken_for_a_second_recording():
    history = flagged(by_second("sparkplug", OLD, -HOUR), sent=140)
    messages = as_sent(by_second("sparkplug", LIVE, 0) + history)
    assert_kept_apart(receiver("sparkplug").send(messages).wait(30))


@pytest.mark.field
@pytest.mark.parametrize("live_first", [0, 1])
def test_sparkplug_history_in_order(live_first):
    before = by_second("sparkplug", OLD.take(slice(0, 1)), -2 * HOUR)
    history = flagged(by_second("sparkplug", OLD, -HOUR), sent=0)
    live = by_second("sparkplug", LIVE, 0)
    messages = as_sent(before + live[:live_first] + history + live[live_first:])
    heard = receiver("sparkplug").send(messages).wait(13)
    assert_cycles(heard.live[1:], LIVE, 0)
    assert_cycles(heard.backlog, OLD, -HOUR)


def test_a_node_that_sends_nothing_but_history_counts_as_silent():
    seconds = by_second("sparkplug", LIVE, 0)
    birth, *data = as_sent(seconds[:1] + flagged(seconds[1:], sent=HOUR))
    heard = receiver("sparkplug").send([birth]).in_real_time([message] for message in data)
    assert heard.backlog and not heard.live
    assert [type(item) for item in heard.items].count(Silence) == 1


def test_live_metrics_that_are_flagged_only_for_being_batched_are_live():
    live = by_second("sparkplug", LIVE, 0)
    heard = receiver("sparkplug").send(as_sent(live[:1] + flagged(live[1:]))).wait(13)
    assert_cycles(heard.live, LIVE, 0)
