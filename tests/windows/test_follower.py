"""Cycles that vary, from live messages to windows."""

import random
import tracemalloc
from itertools import chain

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.press import START
from support.streams import Receiver, alternate
from support.varying import NOISE, TAIL, Shift, between_cycles, trained, trained_on_bursts

from edge_monitor.config.settings import Asset
from edge_monitor.windows.aligner import Aligner

NEAR = 0.3  # The signals show a cycle's start to within so many seconds.
DEADBAND = 7  # A source of changes sends none that is within this many times the noise.
SHIFT = Shift().rest(3).work([1, 2]).rest(25).cycle(1, wait=8).work([1, 2]).rest(5)
MARKS = pytest.mark.parametrize("marks", [SHIFT.starts, []], ids=["marks", "none"])


def addressed(seconds):
    return [[(f"sensors/a/{name}", data) for _, name, data in second] for second in seconds]


def receive(seconds, bundle=None, **options):
    receiver = Receiver(bundle or trained(), Asset(**options), START)
    return receiver.in_real_time(addressed(seconds))


def cycles(windows):
    return [window for window in windows if window.span.kind != "unclaimed"]


def contents(windows):
    return [
        (each.span, each.timeline, [hash(stream.samples().tobytes()) for stream in each.streams])
        for each in windows
    ]


def assert_found(windows, shift, at=0, near=NEAR):
    """Each cycle of the shift is one whole window, which holds all its movement."""
    spans = [window.span for window in cycles(windows)]
    assert [span.start - START - at for span in spans] == pytest.approx(shift.starts, abs=near)
    assert {span.kind for span in spans} == {"whole"}
    tails = np.array([span.end - START - at for span in spans]) - shift.ends
    assert tails.min() > 0 and tails.max() < TAIL + NEAR


@pytest.mark.parametrize("tagged", [True, False])
@MARKS
def test_every_cycle_is_found_with_all_its_samples(tagged, marks):
    bundle = trained(tagged)
    windows = cycles(receive(SHIFT.by_second(marks), bundle).windows)
    assert_found(windows, SHIFT, near=1e-6 if marks else NEAR)
    signals = SHIFT.signals()
    for window in windows:
        for each, stream in zip(bundle.manifest.inputs, window.streams, strict=True):
            first = round((window.span.start + stream.offset - START) * stream.hz)
            sent = signals[each.sensor][first : first + len(stream.samples())]
            np.testing.assert_array_equal(stream.samples(), sent.astype(np.float32))


@pytest.mark.parametrize("error", [-0.4, 0.13, 0.4])
def test_a_mark_that_is_a_little_off_still_starts_its_cycle(error):
    marks = [start + error for start in SHIFT.starts]
    assert_found(receive(SHIFT.by_second(marks)).windows, SHIFT, at=0, near=abs(error) + 1e-6)


@pytest.mark.parametrize("with_true_ones", [True, False])
@pytest.mark.parametrize("error", [2, 5])
def test_a_mark_in_the_middle_of_a_cycle_is_dropped(error, with_true_ones):
    marks = [start + error for start in SHIFT.starts] + SHIFT.starts * with_true_ones
    assert_found(receive(SHIFT.by_second(marks)).windows, SHIFT)


@pytest.mark.parametrize("early", [4, 15])
def test_a_mark_at_rest_costs_no_cycle(early):
    marks = [*SHIFT.starts, SHIFT.starts[2] - early]
    windows = receive(SHIFT.by_second(marks)).windows
    assert_found([each for each in windows if each.span.kind == "whole"], SHIFT)


@pytest.mark.parametrize("marked", [True, False])
def test_a_cycle_is_cut_when_it_ends_and_before_the_next_begins(marked):
    shift = Shift().rest(3)
    for recipe in (1, 2):
        shift.cycle(recipe).rest(2)
    receiver = Receiver(trained())
    cut_at = []
    for due, name, data in chain(*shift.by_second(shift.starts * marked, singly=True)):
        receiver.send([(f"sensors/a/{name}", data)])
        cut_at += [due - START] * (len(cycles(receiver.windows)) - len(cut_at))
    assert len(cut_at) == len(shift.starts)
    assert (np.array(cut_at) - shift.ends).max() < TAIL + 1


@settings(max_examples=5, phases=[Phase.generate])
@given(seed=st.integers(100, 10_000), marked=st.booleans(), singly=st.booleans())
def test_neither_the_form_nor_the_order_of_messages_changes_a_window(seed, marked, singly):
    shift = Shift(seed).rest(3).work([1, 2]).rest(12).work([1]).rest(5)
    marks = shift.starts * marked
    expected = receive(shift.by_second(marks)).wait(15).windows
    assert_found(expected, shift)
    rng = random.Random(seed)
    messages = [*chain(*shift.by_second(marks, singly=singly))]
    messages += rng.sample(messages, len(messages) // 10)
    messages.sort(key=lambda message: message[0] + rng.uniform(0, 0.9 * Asset().lateness))
    assert contents(receive([messages]).wait(15).windows) == contents(expected)


@MARKS
def test_a_restart_at_any_moment_changes_no_window(marks):
    seconds = addressed(SHIFT.by_second(marks))
    receiver = Receiver(trained(), epoch=START)
    for number, messages in enumerate(seconds):
        receiver.send(messages[:2])
        if number % 3 == bool(marks):
            receiver.restart()
        receiver.send(messages[2:]).wait(1)
    assert contents(receiver.windows) == contents(receive(SHIFT.by_second(marks)).windows)


@MARKS
def test_backlog_is_cut_apart_from_the_live_cycles(marks):
    live = SHIFT.by_second(marks, at=1000)
    receiver = receive(live[:20] + alternate(live[20:], SHIFT.by_second(marks), 5)).wait(90)
    assert_found(receiver.live, SHIFT, at=1000)
    assert_found(receiver.backlog, SHIFT)


@MARKS
@pytest.mark.parametrize(
    ("first", "stop", "cut_off"), [(54, 59, []), (52, 80, []), (6, 26, [0]), (20, 62, [1])]
)
def test_an_outage_that_is_made_up_for_costs_at_most_the_cycle_under_way(
    marks, first, stop, cut_off
):
    seconds = SHIFT.by_second(marks)
    resumed = [*chain(*seconds[stop : stop + 4], *seconds[first:stop])]
    receiver = receive([*seconds[:first], resumed, *seconds[stop + 4 :]]).wait(90)
    whole = [each for each in receiver.windows if each.span.kind == "whole"]
    starts = sorted(each.span.start - START for each in whole)
    assert starts == pytest.approx(np.delete(SHIFT.starts, cut_off), abs=NEAR)
    assert all(np.isfinite(each.streams[0].samples()).all() for each in whole)


@MARKS
def test_a_clock_that_is_set_back_is_followed(marks):
    windows = receive(SHIFT.by_second(marks, at=1000) + SHIFT.by_second(marks)).live
    assert_found([each for each in windows if each.timeline == 0], SHIFT, at=1000)
    assert_found([each for each in windows if each.timeline == 1], SHIFT)


@pytest.mark.parametrize("marked", [True, False])
def test_a_source_that_sends_only_changes_may_be_silent_in_a_wait_and_at_rest(marked):
    shift = Shift().rest(3).work([1]).cycle(wait=25).rest(30).work([2]).rest(15)
    signals = shift.signals()
    for name, values in signals.items():
        sent = np.inf
        for number, value in enumerate(values.tolist()):
            if abs(value - sent) > DEADBAND * NOISE[name]:
                sent = value
            else:
                values[number] = np.nan
    seconds = shift.by_second(shift.starts * marked, singly=True, signals=signals)
    windows = receive(seconds, hold=600).windows
    assert_found(windows, shift)
    for window in cycles(windows):
        assert all(np.isfinite(stream.samples()).all() for stream in window.streams)


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
def test_a_source_that_falls_silent_has_each_cycle_cut_once(marked, restarts):
    shift = Shift().rest(3)
    for silence in (4, 15, 30, 5):
        shift.cycle().rest(silence)
    seconds = shift.by_second(shift.starts * marked, singly=True, signals=between_cycles(shift))
    receiver = Receiver(trained_on_bursts(), epoch=START)
    for number, messages in enumerate(addressed(seconds)):
        receiver.send(messages).wait(1)
        if restarts and number % 8 == 0:
            receiver.restart()
    assert_found(receiver.wait(15).windows, shift)
    assert cycles(receiver.windows) == receiver.windows


def test_marks_that_go_on_without_samples_give_empty_cycles_and_spoil_no_later_one():
    shift = Shift().rest(3).work([1] * 9).rest(3)
    signals = shift.signals()
    for values in signals.values():
        hz = len(values) // int(shift.now)
        values[int(shift.starts[1]) * hz : int(shift.starts[7] - 1) * hz] = np.nan
    seconds = shift.by_second(shift.starts, signals=signals)
    so_far = cycles(receive(seconds[: int(shift.starts[7]) - 1]).windows)
    assert len(so_far) >= 3
    windows = cycles(receive(seconds).windows)
    assert [each.span.start - START for each in windows] == pytest.approx(shift.starts, abs=1e-3)
    assert [each.span.kind for each in windows] == ["whole"] + ["doubtful"] * 6 + ["whole"] * 2
    assert all(np.isnan(each.streams[0].samples()).mean() > 0.8 for each in windows[1:7])


@pytest.mark.parametrize("stands_at", [(5, 0, 0), (110, 110, 0)], ids=["at home", "clamped"])
def test_memory_stays_flat_through_a_long_standstill(stands_at):
    shift = Shift().rest(3).work([1]).cycle(steps=2 * any(stands_at[1:]) or None)
    signals = shift.step(1, *stands_at).step(1500, *stands_at).signals()
    aligner = Aligner(trained(), Asset())
    used = []
    tracemalloc.start()
    for second in range(0, 1500, 5):
        for number, name in enumerate(aligner.sensors):
            hz = len(signals[name]) // int(shift.now)
            block = signals[name][second * hz : (second + 5) * hz].astype(np.float32)
            aligner.add(number, START + second, hz, block.tobytes())
        aligner.take_windows()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(used[200:]) < max(used[:100]) + 40_000
