"""Timelines of messages in, windows out. Messages go in as bytes, as they do in the daemon."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.line import Aligned
from support.press import (
    MACHINE,
    SECONDS,
    SLIDING,
    START,
    bundle,
    make_recording,
    message,
    restamp,
    traffic,
)

from edge_monitor.config.settings import Asset
from edge_monitor.daemon.work import Silence

YEAR = 365 * 86_400
THREE = make_recording([0, 1, 2])
OTHER = make_recording([2, 1, 0], seed=7)


class Bench(Aligned):
    def __init__(self, model=None, **settings):
        super().__init__({"a": (model or bundle(), Asset("", **settings))})
        self.windows = self.out["a"]

    def send(self, messages):
        self.receive([(f"sensors/a/{sensor}", payload) for _, sensor, payload in messages])
        return self

    def wait(self, seconds):
        for now in range(seconds + 1):
            self.tick(now)
        return self

    @property
    def starts(self):
        return [round(window.span.start - START, 3) for window in self.windows]

    @property
    def dropped(self):
        return self.intake.drops.totals()

    def holds(self, *recordings):
        expected = [[s[i] for s in r.streams.values()] for r in recordings for i in range(len(r))]
        assert len(self.windows) == len(expected)
        for window, streams in zip(self.windows, expected, strict=True):
            for got, want in zip(window.streams, streams, strict=True):
                np.testing.assert_array_equal(got.samples(), want)
        return True


def period(sensor):
    return 1 / MACHINE.sensors[sensor].hz


@pytest.mark.parametrize("singly", [False, True])
def test_a_cycle_closes_with_its_last_sample_and_not_before(singly):
    one = make_recording([0])
    *most, last = traffic(one, singly=singly)
    bench = Bench().send(most)
    assert not bench.windows
    assert bench.send([last]).holds(one)


@given(seed=st.integers(0, 10**6), singly=st.booleans())
def test_order_duplicates_and_jitter_change_nothing(seed, singly):
    rng = random.Random(seed)
    messages = restamp(traffic(THREE, singly=singly), lambda s: rng.uniform(-0.4, 0.4) * period(s))
    messages += rng.sample(messages, len(messages) // 4)
    messages.sort(key=lambda m: m[0] + rng.uniform(0, 2))
    assert Bench().send(messages).holds(THREE)


@given(seed=st.integers(0, 10**6))
def test_any_split_into_blocks_gives_the_same_cycles(seed):
    rng = random.Random(seed)
    messages = [message("cycle", START + i * SECONDS) for i in range(3)]
    for sensor, stream in THREE.streams.items():
        values, at = stream.ravel().tolist(), 0
        while at < len(values):
            size = rng.randint(1, round(2 / period(sensor)))
            t = START + at * period(sensor)
            messages.append(message(sensor, t, v=values[at : at + size]))
            at += size
    assert Bench().send(sorted(messages)).holds(THREE)


def test_whole_cycles_as_blocks_with_the_mark_last():
    messages = []
    for i in range(3):
        t = START + i * SECONDS
        messages += [message(s, t, v=stream[i].tolist()) for s, stream in THREE.streams.items()]
        messages.append(message("cycle", t))
    assert Bench().send(messages).holds(THREE)


def test_one_sensor_may_send_longer_blocks_than_the_lateness_allowance():
    messages = [m for m in traffic(THREE) if m[1] != "T"]
    values = THREE.streams["T"].ravel().tolist()
    for at in range(0, 60, 15):
        messages.append((START + at + 15, *message("T", START + at, v=values[at : at + 15])[1:]))
    assert Bench().send(sorted(messages, key=lambda m: m[0])).holds(THREE)


def test_a_sensor_that_ticks_between_the_slots_loses_no_sample_to_jitter():
    rng = random.Random(0)
    messages = traffic(THREE, singly=True)
    messages = restamp(messages, lambda s: (0.45 + rng.uniform(-0.1, 0.1)) * period(s))
    assert Bench().send(messages).holds(THREE)


@pytest.mark.parametrize("hz", [1, 20, 1000])
@pytest.mark.parametrize("declared", [True, False])
def test_any_rate_down_to_the_models_is_complete(hz, declared):
    messages = [m for m in traffic(THREE) if m[1] != "P"]
    rate = {"hz": hz} if declared else {}
    messages += [message("P", START + i / hz, v=i, **rate) for i in range(22 * hz)]
    bench = Bench(bundle((20, 200, 20))).send(sorted(messages))
    np.testing.assert_array_equal(bench.windows[0].streams[0].samples(), np.arange(20 * hz))


@pytest.mark.field
def test_null_and_nan_are_missing_samples_that_nobody_waits_for():
    messages = [m for m in traffic(make_recording([0])) if m[1] != "T"]
    messages.append(message("T", START, v=[None, float("nan"), *range(18)]))
    (window,) = Bench().send(messages).windows
    np.testing.assert_array_equal(window.streams[2].samples(), [np.nan, np.nan, *range(18)])


@pytest.mark.field
def test_a_lost_block_is_waited_for_and_counted_if_it_comes_too_late():
    messages = traffic(THREE)
    lost = next(m for m in messages if m[1] == "F" and m[0] == START + 6)
    messages.remove(lost)
    bench = Bench().send([m for m in messages if m[0] < START + 23])
    assert not bench.windows
    bench.send([m for m in messages if START + 23 <= m[0] < START + 30]).send([lost])
    assert np.flatnonzero(np.isnan(bench.windows[0].streams[1].samples())).tolist() == [
        *range(50, 60)
    ]
    bench.send([m for m in messages if m[0] >= START + 30])
    assert bench.starts == [0, 20, 40]
    assert bench.intake.drops.counts == {("sensors/a/F", "late"): 1}


def test_a_sensor_that_lags_too_far_is_counted_late():
    messages = sorted(traffic(THREE), key=lambda m: m[0] + 8 * (m[1] == "T"))
    bench = Bench().send(messages)
    assert np.isnan(bench.windows[0].streams[2].samples()[-1])
    assert bench.intake.drops.counts["sensors/a/T", "late"] > 0


@pytest.mark.field
def test_a_source_that_stops_gets_its_cycle_closed_after_the_timeout():
    bench = Bench().send([m for m in traffic(THREE) if m[0] < START + 20])
    assert not bench.wait(10).windows
    assert bench.wait(13).starts == [0]
    assert np.isnan(bench.windows[0].streams[0].samples()[-100:]).all()
    assert bench.wait(60).starts == [0]


@pytest.mark.parametrize("offset", [YEAR, -YEAR, 3600, 8])
@pytest.mark.parametrize("at", [0, 25])
@pytest.mark.parametrize("sensor", ["P", "T"])
@pytest.mark.field
def test_a_stray_timestamp_changes_nothing(offset, at, sensor):
    messages = traffic(THREE)
    messages.insert(at, message(sensor, START + 8 + offset, v=999.0))
    bench = Bench().send(messages)
    assert bench.holds(THREE)
    assert offset == 8 or bench.dropped == {"stray": 1}


@pytest.mark.parametrize("offset", [YEAR, -YEAR])
def test_a_stray_mark_changes_nothing(offset):
    messages = traffic(THREE)
    for at in (0, 30):
        messages.insert(at, message("cycle", START + offset))
    assert Bench().send(messages).wait(30).holds(THREE)


@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize("start", [65, 75, YEAR, 50, 33.3, 0, -3600, -YEAR])
@pytest.mark.field
def test_a_jump_is_followed_and_no_sample_after_it_is_lost(start, singly):
    bench = Bench().send(traffic(THREE, singly=singly) + traffic(OTHER, START + start, singly))
    assert bench.wait(12).holds(THREE, OTHER)
    assert [w.timeline for w in bench.windows] == [0] * 3 + [int(start < 60)] * 3


@pytest.mark.parametrize("cycles", [1, 3])
@pytest.mark.field
def test_the_same_recording_twice_is_diagnosed_twice(cycles):
    recording = THREE.take(slice(0, cycles))
    paused = traffic(recording) + traffic(OTHER, START + 500)
    bench = Bench().send(traffic(recording) * 2).wait(12)
    assert bench.holds(recording, recording)
    assert bench.windows[0].timeline != bench.windows[-1].timeline
    assert Bench().send(paused * 2).wait(12).holds(recording, OTHER, recording, OTHER)


@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize("back", [2, 15, 45])
@pytest.mark.parametrize("cut", [50, 60])
def test_redelivery_is_never_a_jump(back, cut, singly):
    messages = traffic(THREE, singly=singly)
    before = [m for m in messages if m[0] <= START + cut]
    again = [m for m in messages if m[0] > START + cut - back]
    assert Bench().send(before + again).wait(30).holds(THREE)


def test_redelivery_of_the_one_cycle_since_a_pause_is_no_jump():
    one = OTHER.take(slice(0, 1))
    assert Bench().send(traffic(THREE) + traffic(one, START + 100) * 2).wait(30).holds(THREE, one)


def test_a_sensor_that_promises_a_long_block_and_dies_holds_up_the_rest_a_minute_at_most():
    six = make_recording([0] * 6)
    messages = [m for m in traffic(six) if m[1] != "T"]
    messages.insert(5, message("T", START, v=40, hz=0.002))
    assert Bench().send(messages).starts[:2] == [0, 20]


def test_redelivery_across_a_clock_reset_is_no_jump():
    old, new = traffic(THREE), traffic(OTHER, START - 3600)
    assert Bench().send(old + new[:40] + old[-30:] + new).wait(30).holds(THREE, OTHER)


def test_one_sensor_with_a_wrong_clock_does_not_take_the_others_with_it():
    bench = Bench().send(restamp(traffic(THREE), lambda s: 3600 * (s == "P"))).wait(30)
    assert bench.starts == [0, 20, 40]
    assert all(np.isnan(w.streams[0].samples()).all() for w in bench.windows)
    assert not any(np.isnan(w.streams[1].samples()).any() for w in bench.windows)


def test_a_lone_sensor_still_gets_its_cycles_reported():
    assert Bench().send([m for m in traffic(THREE) if m[1] in ("T", "cycle")]).wait(30).starts == [
        0,
        20,
        40,
    ]


def test_when_most_sensors_die_the_rest_keep_time_until_they_return():
    bench, four = Bench(), make_recording([0, 1, 2, 0])
    for second in range(81):
        due = [m for m in traffic(four) if m[0] == START + second]
        bench.send(m for m in due if m[1] in ("T", "cycle") or not 5 < second <= 60)
        bench.tick(second)
        if second == 50:
            assert bench.starts == [0, 20]
    assert bench.starts == [0, 20, 40, 60]
    del bench.windows[:3]
    assert bench.holds(four.take(slice(3, 4)))


def test_a_start_in_mid_cycle_waits_for_the_next_mark():
    bench = Bench().send([m for m in traffic(THREE) if m[0] > START + 7]).wait(30)
    assert bench.holds(THREE.take(slice(1, 3)))


def test_samples_without_a_mark_are_reported_and_not_cut():
    messages = [m for m in traffic(THREE) if m[:2] != (START + 20, "cycle")]
    kinds = [window.span.kind for window in Bench().send(messages).windows]
    assert kinds == ["whole", "unclaimed", "whole"]
    assert Bench().send(traffic(THREE, marks=False)).wait(30).starts == [0, 20, 40]


def test_an_aborted_cycle_is_reported_and_the_next_is_whole():
    aborted = [m for m in traffic(OTHER) if m[0] <= START + 8]
    bench = Bench().send(aborted + traffic(THREE, START + 8))
    assert bench.windows.pop(0).span == (START, START + 8, "aborted")
    assert bench.holds(THREE)


def test_every_marked_cycle_that_is_too_short_is_reported():
    short = [m for at in (0, 17, 34) for m in traffic(THREE, START + at) if m[0] <= START + at + 17]
    spans = [
        window.span
        for window in Bench().send([*short, message("cycle", START + 51)]).wait(12).windows
    ]
    assert spans == [(START + at, START + at + 17, "aborted") for at in (0, 17, 34)]


def test_marked_cycles_whose_samples_are_lost_are_reported_as_empty():
    messages = traffic(make_recording([0] * 5))
    kept = [m for m in messages if m[1] == "cycle" or (m[0] - START - 0.5) // SECONDS % 2 == 0]
    bench = Bench().send(kept)
    assert bench.starts == [0, 20, 40, 60, 80]
    present = [np.isfinite(window.streams[0].samples()).mean() for window in bench.windows]
    assert present == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("hop", [None, 0.5, 7])
@pytest.mark.parametrize("singly", [False, True])
def test_sliding_windows(hop, singly):
    start = 1_767_225_600.0 // 7 * 7
    bench = Bench(SLIDING, hop=hop).send(traffic(THREE, start, singly)).wait(30)
    assert [w.span.start - start for w in bench.windows] == [*np.arange(0, 54.1, hop or 1)]
    for window in bench.windows:
        first = round((window.span.start - start) * 100)
        np.testing.assert_array_equal(
            window.streams[0].samples(), THREE.streams["P"].ravel()[first:][:600]
        )


def test_no_sliding_window_spans_a_pause():
    bench = Bench(SLIDING).send(traffic(THREE) + traffic(OTHER, START + 1000))
    assert bench.starts == [*range(55), *range(1000, 1055)]


@pytest.mark.parametrize("ppm", [200, -200, 1000])
def test_a_drifting_clock_leaves_no_hole(ppm):
    messages = []
    for due, sensor, payload in traffic(THREE):
        fields = json.loads(payload)
        fields["t"] = START + (fields["t"] - START) * (1 + ppm / 1e6)
        messages.append((due, sensor, json.dumps(fields).encode()))
    windows = Bench().send(messages).windows
    assert len(windows) >= 2
    assert all(np.isfinite(stream.samples()).all() for w in windows for stream in w.streams)


def test_a_lasting_silence_is_reported_once_even_if_nothing_ever_came():
    assert [type(item) for item in Bench(data_timeout=30).wait(100).windows] == [Silence]
