"""The simulated press: its physics, its variation, and the forms in which it gives its samples."""

import json

import numpy as np
import pytest

from edge_monitor.recordings.read import read_recording
from edge_monitor.simulation.circuit import BAR
from edge_monitor.simulation.physics import Oil
from edge_monitor.simulation.press import FIXED, Press, Variation, as_recording, press_runs
from edge_monitor.simulation.press.hydraulics import Hydraulics, Job
from edge_monitor.simulation.press.output import traffic
from edge_monitor.simulation.press.production import DAY, FIRST_SHIFT, HOUR, RECIPES, SHIFT
from edge_monitor.simulation.scenario import parse_faults

SEED = 100


def cycle_with(*faults, variation=FIXED):
    """The second cycle, which begins where the faulty first one has left the ram."""
    return list(Press(SEED, variation).run(parse_faults(faults, Press), 2))[-1]


def during(cycle, sensor, after, until):
    """The samples between the ends of two phases, without the half second at either end."""
    hz = Press.machine().sensors[sensor].hz
    delay = cycle.start - cycle.first
    begins = delay + cycle.ends.get(after, 0) + 0.5
    ends = delay + cycle.ends[until] - 0.5
    return cycle.streams[sensor][round(begins * hz) : round(ends * hz)]


def lost_in_hold(cycle):
    pressure = during(cycle, "RamPressure", "pressing", "hold")
    return pressure[:20].mean() - pressure[-20:].mean()


def filter_drop(cycle):
    before = during(cycle, "PumpPressure", None, "approach")
    return (before - during(cycle, "FilterPressure", None, "approach")).mean()


@pytest.fixture(scope="module")
def varied():
    return list(Press(SEED).run(cycles=200))


@pytest.mark.parametrize("number", RECIPES)
def test_each_recipe_holds_its_pressure_for_its_time(number):
    cycle = cycle_with(variation=FIXED._replace(recipes=(number,)))
    recipe = RECIPES[number]
    assert list(cycle.ends) == ["approach", "pressing", "hold", "decompression", "return"]
    assert during(cycle, "RamPressure", "pressing", "hold") == pytest.approx(recipe.bar, rel=0.03)
    assert cycle.ends["hold"] - cycle.ends["pressing"] == pytest.approx(recipe.hold)
    assert set(cycle.streams["Recipe"]) == {number}


def test_the_ram_moves_by_the_oil_that_it_is_given():
    cycle = cycle_with()
    position = during(cycle, "Position", None, "approach")
    metres_per_second = np.polyfit(np.arange(len(position)) / 100, position, 1)[0] / 1000
    litres_per_minute = metres_per_second * np.pi / 4 * 0.1**2 * 60_000
    flow = during(cycle, "Flow", None, "approach").mean()
    assert litres_per_minute == pytest.approx(flow, rel=0.015)


def test_shorter_steps_give_the_same_cycle():
    def pressures(substeps):
        hydraulics = Hydraulics(Oil(870.0, 1.4e9, 0.001, 2e4), substeps)
        hydraulics.set_condition(Press(SEED).healthy_sizes, fluidity=1.0)
        hydraulics.work(Job(RECIPES[1], pace=1.0, pause=0.0, hardness=1.0), start=0.123)
        return hydraulics.finish(20)[:3] / BAR

    assert np.abs(pressures(1) - pressures(16)).mean() < 0.1


def test_a_leaking_seal_loses_pressure_in_the_hold():
    assert lost_in_hold(cycle_with()) < 1
    assert 4 < lost_in_hold(cycle_with("seal=leaking")) < 8


def test_a_worn_pump_presses_more_slowly():
    healthy = cycle_with().ends
    worn = cycle_with("pump").ends
    assert worn["pressing"] - worn["approach"] > healthy["pressing"] - healthy["approach"] + 0.3


def test_a_sticking_valve_delays_the_return():
    healthy = cycle_with().ends
    slow = cycle_with("valve=0.1").ends
    delay = slow["return"] - slow["decompression"] - (healthy["return"] - healthy["decompression"])
    assert 0.08 < delay < 0.16


def test_the_drop_over_the_filter_grows_with_clogging_and_with_cold():
    clean = filter_drop(cycle_with())
    assert filter_drop(cycle_with("filter=8")) - clean == pytest.approx(7, abs=0.2)
    cold = filter_drop(cycle_with(variation=FIXED._replace(warming=True)))
    assert 2.5 < cold - clean < 4.5


@pytest.mark.parametrize(("faults", "low", "high"), [([], 47, 53), (["cooler"], 65, 80)])
def test_the_oil_settles_where_the_cooler_lets_it(faults, low, high):
    press = Press(SEED)
    faults = parse_faults(faults, Press)
    press.skip(6 * HOUR, faults)
    assert low < next(press.run(faults)).streams["OilTemp"][0] < high


def test_every_fault_at_its_limit_can_be_simulated():
    faults = [f"{name}={each.limits[1]}" for name, each in Press.degradations.items()]
    cycle = cycle_with(*faults, variation=Variation())
    assert cycle.labels == [2] * 5
    assert all(np.isfinite(stream).all() for stream in cycle.streams.values())


def test_a_fault_grows_through_skipped_weeks():
    press = Press(SEED)
    faults = parse_faults(["filter=1..9@0:27400"], Press)  # These are four weeks of work.
    press.skip(14 * DAY, faults)
    assert next(press.run(faults)).sizes["filter"] == pytest.approx(5, abs=0.1)


def test_cycles_vary_in_recipe_pace_and_waits(varied):
    assert {cycle.streams["Recipe"][0] for cycle in varied} == {1, 2, 3}
    paces = [cycle.ends["decompression"] - cycle.ends["hold"] for cycle in varied]
    assert (min(paces), max(paces)) == pytest.approx((0.8, 1.2), abs=0.02)
    starts = np.array([cycle.start for cycle in varied])
    waits = np.diff(starts) - [cycle.ends["return"] for cycle in varied[:-1]]
    assert 2 <= waits.min() < 3
    assert 20 < waits.max() <= 30
    assert 10 < sum("pause" in cycle.ends for cycle in varied) < 35
    assert np.std(starts % 0.01) > 0.002  # The starts lie anywhere between two samples.
    assert varied[0].streams["OilTemp"][0] < 23
    assert varied[-1].streams["OilTemp"][0] > 40


def test_fixed_cycles_follow_a_timer():
    cycles = list(Press(SEED, FIXED).run(cycles=10))
    assert np.diff([cycle.start for cycle in cycles]) == pytest.approx(20)
    assert np.ptp([cycle.ends["return"] for cycle in cycles]) < 0.2


def test_a_seed_gives_the_same_samples(varied):
    again = list(Press(SEED).run(cycles=3))[-1]
    np.testing.assert_equal(again.streams, varied[2].streams)


@pytest.mark.parametrize(("day", "next_day"), [(0, 1), (4, 7)])
def test_it_rests_at_night_and_at_weekends_and_then_starts_cold(day, next_day):
    press = Press(SEED)
    press.skip(day * DAY + SHIFT - 1)
    evening, *rest, morning = press.run(cycles=2)
    assert morning.first == FIRST_SHIFT + next_day * DAY
    assert evening.streams["OilTemp"][0] > 45
    assert morning.streams["OilTemp"][0] < 23
    assert [period.start for period in rest] == [None] * 3
    assert all(abs(period.streams["PumpPressure"]).max() < 2 for period in rest)


def test_it_can_send_all_through_the_night():
    press = Press(SEED, sends_at_rest=True)
    press.skip(DAY - 600)
    periods = list(press.run(cycles=1))
    assert [period.first for period in periods] == [*range(FIRST_SHIFT + DAY - 600, press.now, 60)]


@pytest.mark.parametrize("marked", [True, False])
def test_a_recording_holds_every_sample_once(marked):
    press = Press(SEED)
    press.skip(SHIFT - 100)
    periods = list(press.run(cycles=12))
    recording = as_recording(periods, marked)
    assert (len(recording), recording.marked) == (12, marked)
    pieces = [piece for row in range(12) for piece in recording.pieces(row)]
    held = np.concatenate([piece.streams["Position"] for piece in pieces])
    sent = np.concatenate([period.streams["Position"] for period in periods])
    if marked:  # Marks lie between samples, so a cycle's edge may gain or lose one.
        assert len(held) == pytest.approx(len(sent), abs=12)
        assert recording.starts.tolist() == [each.start for each in periods if each.start]
    else:
        np.testing.assert_equal(held, sent)


def test_simulate_writes_a_table_with_marks_and_labels(cli, tmp_path):
    options = ["--fault", "seal=leaking@2:4", "--fault", "valve@3", "--cycles", 6, "--seed", SEED]
    assert cli("simulate", "sim-press", *options, "--out", tmp_path)[0] == 0
    periods = list(Press(SEED).run(parse_faults(["seal=leaking@2:4", "valve@3"], Press), 6))
    recording = read_recording(tmp_path, Press.machine())
    assert recording.simulated
    assert recording.starts == pytest.approx([period.start for period in periods], abs=1e-5)
    assert recording.labels[:, 0].tolist() == [0, 0, 1, 1, 0, 0]
    assert recording.labels[:, 2].tolist() == [0, 0, 0, 2, 2, 2]
    in_memory = as_recording(periods).streams["Position"]
    assert recording.streams["Position"][:, :900] == pytest.approx(in_memory[:, :900], abs=1.5)


def test_runs_follow_one_another_and_cover_every_state():
    periods = list(press_runs(runs=20, cycles=1, seed=SEED))
    assert (np.diff([period.first for period in periods]) > HOUR).all()
    assert all(set(states) == {0, 1, 2} for states in np.transpose([p.labels for p in periods]))


def test_a_stream_keeps_the_samples_on_their_grid_and_the_marks_off_it(varied):
    messages = [message for part, _ in traffic(varied[:2], begins=1000) for message in part]
    times = {
        topic: [json.loads(payload)["t"] for _, each, payload in messages if each == topic]
        for topic in ("cycle", "Flow")
    }
    assert times["Flow"] == [*range(1000, 1000 + varied[0].seconds + varied[1].seconds)]
    assert times["cycle"] == pytest.approx([p.start - varied[0].first + 1000 for p in varied[:2]])
