"""Cycles are found in tables that have no marks."""

from functools import partial

import numpy as np
import pytest
from support import shop
from support.shop import HZ, LIGHT_PRESS, PRESS, THREE_STROKES, describe, work

from edge_monitor.base.errors import UserError
from edge_monitor.cli import main
from edge_monitor.config.machine import Component, Machine, State
from edge_monitor.recordings.read import read_recording
from edge_monitor.training.starts.find import find_starts

MID_CYCLE = slice(4 * HZ, None)
SEAL = {"seal": Component([State("tight", "ok"), State("worn", "warning")])}


def read(path, machine):
    return read_recording(path, machine, find_starts=partial(find_starts, machine))


def assert_just_before(found, true):
    assert len(found) == len(true)
    assert np.abs(found - true + 0.1).max() < 0.3


@pytest.mark.parametrize(("seconds", "sensors"), [(9, "PXT"), (25, "P")])
def test_recipes_pace_waits_rests_and_drift(tmp_path, seconds, sensors):
    recipes = ([PRESS] * 10 + [LIGHT_PRESS] * 10) * 2
    shift = work(recipes, pace=0.2, wait=30, inner_wait=20, rests=[25], warming=0.3)
    recording = read(shift.write(tmp_path / "a.csv", MID_CYCLE), describe(seconds, sensors))
    assert recording.marked
    assert_just_before(recording.starts, shift.starts[1:])


def test_several_like_strokes_are_one_cycle(tmp_path):
    shift = work([THREE_STROKES] * 15, pace=0.2, wait=3)
    recording = read(shift.write(tmp_path / "a.csv", slice(3 * HZ, None)), describe(10))
    assert_just_before(recording.starts, shift.starts[1:])


def test_spikes_and_a_coarse_sensor_in_long_waits_start_no_cycle(tmp_path):
    shift = work([PRESS] * 14, pace=0.2, wait=30, noise=3)
    shift.columns["P"] = (shift.columns["P"] / 10).round() * 10
    shift.columns["P"][np.round(shift.starts[[3, 7, 11]] * HZ).astype(int) - HZ] = 32767
    recording = read(shift.write(tmp_path / "a.csv"), describe(12, "P"))
    assert_just_before(recording.starts, shift.starts)


def test_files_that_begin_anywhere_agree_on_the_start(tmp_path):
    shift = work([PRESS] * 16, pace=0.2, wait=8)
    cut = round((shift.starts[8] + 3) * HZ)
    shift.write(tmp_path / "1.csv", slice(4 * HZ, cut))
    shift.write(tmp_path / "2.csv", slice(cut, None))
    work([[(40, 5, 0)]]).write(tmp_path / "3.csv")
    recording = read(tmp_path, describe(14))
    assert recording.warnings == (f"left out {tmp_path}/3.csv, in which no cycle starts",)
    assert len(recording) == 15
    at_rest, moving = recording.streams["X"][:, [0, HZ]].T
    assert (at_rest < 3).all()
    assert (moving > 30).all()


def test_a_source_that_sends_only_during_its_cycles(tmp_path):
    shift = work([PRESS] * 12, pace=0.2, wait=9)
    sent = np.zeros(len(shift.columns["P"]), bool)
    for start, following in zip(shift.starts[:-1], shift.starts[1:], strict=True):
        sent[round(start * HZ) : round(min(start + 10, following - 1.5) * HZ)] = True
    recording = read(shift.write(tmp_path / "a.csv", sent), describe(12))
    np.testing.assert_allclose(recording.starts, shift.starts[:-1])


def lagging(lag, wait=2.0):
    """The ram starts late and holds for less long, and the cycle still takes 12 s."""
    return [(lag, 5, 0), *PRESS[:2], (4 - lag, 200, 110), *PRESS[3:5], (wait, 5, 0)]


def test_a_fault_that_delays_the_first_edge_does_not_move_a_fixed_start(tmp_path):
    shift = work([PRESS] * 8 + [lagging(0.25)] * 12)
    recording = read(shift.write(tmp_path / "a.csv", MID_CYCLE), describe(12))
    assert_just_before(recording.starts, shift.starts[1:])
    assert np.ptp(recording.starts - shift.starts[1:]) < 1e-6


def test_fixed_work_between_waits_is_timed_by_the_edges_that_stay(tmp_path):
    late_return = [*PRESS[:2], (4.3, 200, 110), *PRESS[3:]]
    shift = work([PRESS] * 12 + [late_return] * 2 + [PRESS] * 4, wait=10)
    recording = read(shift.write(tmp_path / "a.csv"), describe(12))
    assert np.ptp(recording.starts - shift.starts) < 1e-6


def test_a_clock_that_slips_is_followed(tmp_path):
    shift = work([PRESS] * 10 + [lagging(0, wait=2.3)] + [PRESS] * 10)
    recording = read(shift.write(tmp_path / "a.csv"), describe(12))
    assert np.ptp(recording.starts - shift.starts) < 1e-6


@pytest.mark.parametrize("pace", [0, 0.2])
def test_labels_per_cycle_say_where_cycles_start(tmp_path, pace):
    shift = work([PRESS] * 12, pace=pace)
    marks = shift.starts[1:] - 1  # The controller starts a second before anything moves.
    states = np.arange(len(marks) - 1) % 2
    rows = [
        f"{start:.2f},{end:.2f},{('tight', 'worn')[state]}\n"
        for start, end, state in zip(marks[:-1], marks[1:], states, strict=True)
    ]
    (tmp_path / "a.labels.csv").write_text("start,end,seal\n" + "".join(rows))
    machine = Machine("shop", describe(12).window, describe(12).sensors, SEAL)
    whole_cycles = slice(4 * HZ, (4 + 11 * 12) * HZ)
    recording = read(shift.write(tmp_path / "a.csv", whole_cycles), machine)
    np.testing.assert_allclose(recording.starts[:10], marks[:10], atol=1e-6)
    assert recording.labels[:10, 0].tolist() == states.tolist()


@pytest.mark.parametrize(("pace", "marked"), [(0, True), (0.2, False)])
def test_a_whole_number_of_cycles_is_marked_only_if_the_signals_agree(tmp_path, pace, marked):
    table = work([PRESS] * 12, pace=pace).write(tmp_path / "a.csv", slice(120 * HZ))
    assert read_recording(table, describe(12)).marked == marked


@pytest.mark.parametrize("memory", [1, 40, 400])
def test_noise_has_no_cycles(tmp_path, memory):
    time = np.arange(8001) / HZ
    noise = np.random.default_rng(100).normal(size=len(time) + memory - 1)
    columns = {"time [s]": time, "P": np.convolve(noise, np.ones(memory), "valid")}
    table = shop.Shift(columns, np.empty(0)).write(tmp_path / "a.csv")
    with pytest.raises(UserError, match=r"no cycles of about 12 s.*`cycle` column.*`hop`"):
        read(table, describe(12, "P"))


def test_train_and_evaluate_need_no_marks(tmp_path, capsys):
    table = work([PRESS] * 60).write(tmp_path / "a.csv", MID_CYCLE)
    description = tmp_path / "shop.toml"
    description.write_text(
        'name = "shop"\nwindow.seconds = 12\nsensors = { P.hz = 20, X.hz = 20 }\n'
    )
    bundle = str(tmp_path / "shop.bundle")
    main(["train", str(table), "--out", bundle, "--no-score"])
    assert "Found 59 cycles in the signals. They usually last 12 s," in capsys.readouterr().out
    main(["evaluate", str(table), "--model", bundle])
    assert "Found 59 cycles in the signals." in capsys.readouterr().out
