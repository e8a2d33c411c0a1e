"""What is said of cycles that vary, through the daemon's whole pipeline."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec import structs
from support.line import Line, states
from support.varying import HZ, LEAD, Shift, between_cycles, describe, trained, trained_on_bursts

from edge_monitor.config.bundle import read_bundle, write_bundle
from edge_monitor.config.machine import Component, State
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import open_model
from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.frames import Signal
from edge_monitor.phases.pattern import load_patterns
from edge_monitor.recordings.diagnose import diagnose_recording
from edge_monitor.simulation.press import FIXED, Press, as_recording
from edge_monitor.store.recorder import Recorded
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import train_on_healthy
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train
from edge_monitor.views.web.bands import healthy_bands

MARKED = pytest.mark.parametrize("marked", [True, False], ids=["marks", "none"])


def watch(folder, shift, marked=False, bundle=None, signals=None, skip=0):
    line = Line(folder, open_model(bundle or trained()))
    for messages in shift.by_second(shift.starts * marked, signals=signals)[skip:]:
        line.send(messages).wait(1)
    return line


def verdicts(line):
    return [state for diagnosis in line.diagnoses for state in states(diagnosis)]


def raised(line):
    return [
        (alert.component, alert.cause) for alert in line.on("alerts") if alert.event == "raised"
    ]


@MARKED
def test_pace_waits_and_rest_are_normal(tmp_path, marked):
    shift = Shift().rest(40).work([1, 2]).cycle(pace=0.87, wait=0).cycle(pace=1.13, wait=3)
    shift.rest(200).cycle(wait=30).rest(45).cycle(2, wait=60).work([2]).rest(60)
    line = watch(tmp_path, shift, marked)
    assert [(each.status, states(each)) for each in line.diagnoses] == [("ok", ["normal"])] * 7
    assert line.alerts == []


@MARKED
def test_a_tenth_of_a_second_of_lag_is_an_anomaly_that_names_its_phase(tmp_path, marked):
    shift = Shift().rest(3)
    for _ in range(5):
        shift.cycle(pace=1, clamp=0.1).rest(2)
    line = watch(tmp_path, shift, marked)
    assert verdicts(line) == ["anomaly"] * 5
    for diagnosis in line.diagnoses:
        evidence = diagnosis.components["machine"].evidence
        took, usual = re.search(r"took ([\d.]+) s, usually ([\d.]+)", evidence.detail).groups()
        assert "(P at 200 bar) took" in evidence.detail
        assert float(took) - float(usual) == pytest.approx(0.1, abs=0.04)
        assert evidence.seconds == pytest.approx((LEAD + 2, LEAD + 4.1), abs=0.4)
    assert line.alerts == [("machine", "raised", "anomaly")]


@pytest.mark.parametrize("tagged", [True, False])
def test_each_recipe_has_its_own_normal(tmp_path, tagged):
    shift = Shift().rest(3).work([1, 2, 2, 1]).rest(3)
    line = watch(tmp_path, shift, bundle=trained(tagged))
    assert verdicts(line) == ["normal"] * 4
    one, other, *rest = [each.mode for each in line.diagnoses]
    assert rest == [other, one]
    assert {one, other} == ({"Recipe 1", "Recipe 2"} if tagged else {"mode 1", "mode 2"})


def test_a_cycle_is_held_to_the_recipe_that_its_tag_names(tmp_path):
    line = watch(tmp_path, Shift().rest(3).cycle(2, tag=1).rest(3))
    assert [(each.mode, states(each)) for each in line.diagnoses] == [("Recipe 1", ["anomaly"])]


@MARKED
def test_a_recipe_that_training_never_had_is_named_and_is_no_machine_fault(tmp_path, marked):
    shift = Shift().rest(3)
    for _ in range(6):
        shift.cycle(tag=7).rest(2)
    line = watch(tmp_path, shift, marked)
    named = ["Recipe 7 is a mode that training never had"]
    assert [(each.status, each.reasons) for each in line.diagnoses] == [("no_verdict", named)] * 6
    assert raised(line) == [("data", "unknown_mode")]


@pytest.mark.parametrize("skip", [3, 4, 6, 9, 11])
def test_a_start_in_the_middle_of_a_cycle_gives_no_anomaly(tmp_path, skip):
    shift = Shift().rest(2.3).cycle(pace=1, wait=2).rest(1).work([1, 1]).rest(3)
    line = watch(tmp_path, shift, skip=skip)
    assert verdicts(line) in (["normal"] * 2, ["normal"] * 3)
    assert line.alerts == []


@MARKED
@pytest.mark.parametrize("steps", [1, 2])
def test_an_aborted_cycle_is_not_called_normal_and_spoils_no_other(tmp_path, marked, steps):
    shift = Shift().rest(3).work([1]).cycle(steps=steps).rest(2).work([1, 1]).rest(3)
    line = watch(tmp_path, shift, marked)
    normal = [
        t for t, d in zip(line.starts, line.diagnoses, strict=True) if states(d) == ["normal"]
    ]
    assert normal == pytest.approx(np.delete(shift.starts, 1), abs=1)
    assert line.alerts == []


def test_cycles_that_mostly_lose_their_samples_raise_the_data_alert(tmp_path):
    shift = Shift().rest(3).work([1] * 9)
    signals = shift.signals()
    for values in signals.values():
        hz = len(values) // int(shift.now)
        for start, end in zip(shift.starts[1:], shift.ends[1:], strict=True):
            values[int(start + 3) * hz : int(end + 1) * hz] = np.nan
    line = watch(tmp_path, shift, signals=signals)
    assert [component for component, _ in raised(line)] == ["data"]


def test_the_rest_of_a_cycle_that_stood_for_minutes_is_no_anomaly(tmp_path):
    line = watch(tmp_path, Shift().rest(3).cycle(wait=130).rest(3).work([1]).rest(3))
    assert verdicts(line) == ["normal"]


@MARKED
def test_a_jam_in_the_middle_of_a_cycle_raises_the_data_alert(tmp_path, marked):
    shift = Shift().rest(3).work([1, 1]).cycle(steps=1).step(150, 240, 100, 0)
    assert raised(watch(tmp_path, shift, marked)) == [("data", "no_cycle")]


def test_movement_with_no_cycle_raises_the_data_alert_and_cycles_clear_it(tmp_path):
    shift = Shift().rest(3).work([1])
    for _ in range(30):
        shift.step(1.3, 90, 40, 12).step(1.1, 20, 10, 25)
    line = watch(tmp_path, shift.rest(3).work([1] * 12))
    assert raised(line) == [("data", "no_cycle")]
    assert line.alerts[-1][:2] == ("data", "cleared")
    assert verdicts(line).count("normal") == 13


@MARKED
@pytest.mark.parametrize("reading", [np.nan, 0], ids=["absent", "frozen"])
@pytest.mark.parametrize("sensor", "PX")
def test_a_dead_guiding_sensor_is_named_and_the_others_find_the_cycles(
    tmp_path, marked, sensor, reading
):
    shift = Shift().rest(3).work([1] * 6).rest(5)
    signals = shift.signals()
    signals[sensor][int(shift.starts[1]) * HZ :] = reading
    line = watch(tmp_path, shift, marked, signals=signals)
    assert line.starts == pytest.approx(shift.starts, abs=0.3)
    assert "anomaly" not in verdicts(line)
    assert [(alert.component, alert.sensors) for alert in line.on("alerts")] == [
        ("data", (sensor,))
    ]


@MARKED
def test_a_source_that_falls_silent_between_cycles_is_judged(tmp_path, marked):
    shift = Shift().rest(3)
    for silence in (4, 15, 30, 5, 20):
        shift.cycle().rest(silence)
    line = watch(tmp_path, shift, marked, trained_on_bursts(), between_cycles(shift))
    assert [(each.status, states(each)) for each in line.diagnoses] == [("ok", ["normal"])] * 5
    assert line.alerts == []


def test_a_mode_tag_gives_sliding_windows_a_normal_for_each_value(tmp_path):
    def running(tags, speeds, seed):
        shift = Shift(seed).rest(len(tags) * 100)
        signals = shift.signals()
        signals["Recipe"] = np.repeat(tags, 100).astype(float)
        signals["P"] += np.repeat(speeds, 100 * HZ) * 50
        signals["F"] += np.repeat(speeds, 100 * HZ) * 10
        return shift, signals

    machine = describe(hop=5)
    shift, signals = running([1, 2] * 3, [1, 2] * 3, 101)
    bundle = train_on_healthy(shift.recording(machine, signals), machine, 0)
    shift, signals = running([1, 2, 1], [1, 2, 2], 100)
    line = watch(tmp_path, shift, bundle=bundle, signals=signals)
    said = {t: (d.mode, states(d)) for t, d in zip(line.starts, line.diagnoses, strict=True)}
    assert [said[t] for t in (50, 150, 250)] == [
        ("Recipe 1", ["normal"]),
        ("Recipe 2", ["normal"]),
        ("Recipe 1", ["anomaly"]),
    ]
    assert said[95][1] == []
    assert line.alerts == [("machine", "raised", "anomaly")]


def test_a_cycle_with_the_usual_timing_keeps_its_samples_and_its_holes():
    knots = load_patterns(trained()).known[0].knots
    points = round(knots[-1] * HZ)
    values = np.random.default_rng(100).normal(size=points).astype(np.float32)
    values[40:45] = np.nan
    shape, repeats = Phases(0, knots, knots).common_shape(
        Signal(values, points / knots[-1]), points
    )
    np.testing.assert_array_equal(shape, values)
    assert repeats == 0


def test_a_bundle_with_modes_says_the_same_once_written_and_read(tmp_path):
    write_bundle(trained(), tmp_path / "clamp.bundle")
    bundle = read_bundle(tmp_path / "clamp.bundle")
    shift = Shift().rest(3).work([1, 2]).cycle(clamp=0.3).rest(3)
    before, after = (
        [
            structs.replace(each, model="")
            for each in watch(tmp_path / name, shift, False, b).diagnoses
        ]
        for name, b in (("before", trained()), ("after", bundle))
    )
    assert [states(each) for each in after] == [["normal"], ["normal"], ["anomaly"]]
    assert after == before


def with_peaks(peaks, seed):
    """Each cycle's pressure has one spike, of that height, somewhere in the clamping."""
    shift = Shift(seed).rest(3).work([1] * len(peaks)).rest(3)
    signals = shift.signals()
    delays = np.random.default_rng(seed).uniform(3.2, 3.7, len(peaks))
    signals["P"][np.rint((shift.starts + delays) * HZ).astype(int)] = peaks
    return shift, signals


def test_a_forest_learns_a_limit_on_a_peak(tmp_path):
    limit = 230
    force = Component([State("within", "ok"), State("over", "warning")])
    machine = structs.replace(describe(tagged=False), components={"force": force})
    peaks = np.random.default_rng(101).uniform(210, 240, 120)
    shift, signals = with_peaks(peaks, 101)
    recording = shift.recording(machine, signals)
    recording = replace(recording, labels=(peaks > limit).astype(int)[:, None])
    plan = Plan.make(machine, epochs=1)
    bundle = train(cut_examples(recording, machine), plan, 0, torch.device("cpu"))
    shift, signals = with_peaks([215, 228, 232, 238, 228, 232], 100)
    line = watch(tmp_path, shift, bundle=bundle, signals=signals)
    assert verdicts(line) == ["within", "within", "over", "over", "within", "over"]
    assert bundle.by_mode[0].part("forest0")


def test_fixed_cycles_that_were_learnt_with_marks_are_normal_without():
    press = Press(102, FIXED)  # Its marks fall between the flow meter's samples.
    bundle = train_on_healthy(as_recording(list(press.run(cycles=60))), press.machine(), 100)
    later = as_recording(list(press.run(cycles=10)), marked=False)
    diagnoses = diagnose_recording(later, open_model(bundle), Asset(), "a", later.starts)
    assert [states(each) for each in diagnoses] == [["normal"]] * 10


def test_the_dashboards_band_follows_a_cycle_at_its_own_pace():
    signals = Shift(101).cycle(recipe=2, pace=1.1, wait=3).signals()
    streams = {name: np.float32(x).tobytes() for name, x in signals.items()}
    recorded = Recorded(0.0, len(signals["T"]), 0, True, streams)
    low, high = healthy_bands(recorded, open_model(trained()).bundle)["X"]
    middles = (np.arange(len(low)) + 0.5) * len(signals["X"]) / len(low)
    seen = signals["X"][middles.astype(int)]
    assert ((seen > low - 3) & (seen < high + 3)).all()
    assert np.median(high - low) < 5
