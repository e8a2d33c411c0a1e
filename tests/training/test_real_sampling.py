"""Holes and slow, frozen or absent sensors are ordinary, in training as in the daemon."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from support.press import DESCRIPTION, MACHINE, SECONDS, START, make_recording

from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.machine import Machine, Sensor, Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.evaluation.judging import judge_examples
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.read import read_recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import train_on_healthy
from edge_monitor.training.usable import usable_examples
from edge_monitor.windows.aligner import Aligner

CYCLES = 60
CORNER = 7  # The load changes at this second of a cycle.


def healthy(cycles=CYCLES, seed=100):
    return make_recording([0] * cycles, seed)


def lose(recording, rows, start, stop, sensors="PFT"):
    for sensor in sensors:
        hz = recording.hz(sensor)
        recording.streams[sensor][rows, round(start * hz) : round(stop * hz)] = np.nan
    return recording


def usable(recording):
    return usable_examples(cut_examples(recording, MACHINE), MACHINE)


def judge(bundle, recording):
    return judge_examples(open_model(bundle), cut_examples(recording, MACHINE))


def problems(judgement):
    return [problem.reason for problem in judgement.problems.values()]


def test_holes_like_those_of_training_are_no_problem_and_larger_ones_are():
    recording = lose(healthy(), slice(None, None, 3), CORNER - 0.5, CORNER + 0.5, "PF")
    bundle = train_on_healthy(recording, MACHINE, 0)
    assert bundle.manifest.training["cycles"] == CYCLES
    later = healthy(3, seed=101)
    lose(later, 0, CORNER - 0.5, CORNER + 0.5, "PF")
    lose(later, 1, 8, 10.5, "P")
    lose(later, 2, 8, 15, "P")
    alike, larger, largest = judge(bundle, later)
    assert (alike.status, alike.verdicts["seal"].state) == ("ok", "tight")
    assert (problems(larger), problems(largest)) == (["gap"], ["missing"])


def test_a_hole_that_comes_once_is_not_ordinary_and_costs_only_a_window_with_no_verdict():
    recording = lose(healthy(), 5, 1, 4)
    lose(recording, 9, 1, 15, "F")
    examples, _, holes = usable(recording)
    assert len(examples) == CYCLES - 1
    assert not holes.longest_gap.any()


@pytest.mark.parametrize("reading", [np.nan, 9.1, 0, 1e30, -9999])
def test_a_sensor_that_fails_for_a_while_costs_no_windows_and_spoils_no_scale(reading):
    recording = healthy()
    recording.streams["F"][10:30] = reading
    recording.streams["F"][9, 80:] = reading
    examples, inputs, _ = usable(recording)
    _, clean, _ = usable(healthy())
    assert len(examples) == CYCLES
    assert (inputs[1].mean, inputs[1].std) == pytest.approx((clean[1].mean, clean[1].std), 0.01)
    flows = np.array(examples.windows(inputs[1:2], np.arange(CYCLES)))
    np.testing.assert_allclose(flows[:, 0], healthy().streams["F"], atol=0.5)


def test_a_sensor_that_is_flat_with_a_fault_is_evidence():
    recording = make_recording([0] * 40 + [1] * 20)
    recording.streams["F"][40:] = 3
    assert not usable(recording).examples.stand_ins


@pytest.mark.parametrize("reading", [1e30, -99_999])
def test_one_absurd_sample_spoils_no_scale(reading):
    recording = healthy()
    recording.streams["T"][7, 9] = reading
    assert usable(recording).inputs[2].std == pytest.approx(healthy().streams["T"].std(), 0.01)


def test_an_absurd_sample_is_the_sensors_fault_and_no_anomaly():
    later = healthy(1, seed=101)
    later.streams["T"][0, 9] = 1e30
    (judgement,) = judge(train_on_healthy(healthy(20), MACHINE, 0), later)
    assert (problems(judgement), judgement.verdicts["seal"].state) == (["out_of_range"], "unknown")


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_sensor_that_is_absent_throughout_is_left_out(cli, tmp_path, layout):
    streams = healthy(12).streams
    flow = streams["F"].ravel()
    times = START + np.arange(len(flow)) / 10
    table = pd.DataFrame({"time": times, "P": streams["P"].ravel()[::10], "F": flow, "T": None})
    if layout == "long":
        table = table.melt("time", var_name="tag").dropna()
    path = tmp_path / "day.csv"
    table.to_csv(path, index=False)
    (tmp_path / "press.toml").write_text(DESCRIPTION)
    status, _, errors = cli("train", path, "--out", tmp_path / "press.bundle", "--no-score")
    assert (status, "the model does without T" in errors) == (0, True)
    assert [*read_bundle(str(tmp_path / "press.bundle")).manifest.machine.sensors] == ["P", "F"]
    assert (
        cli("diagnose", path, "--model", tmp_path / "press.bundle")[1].count('"status":"ok"') == 12
    )


def plant(seed, seconds, period, uneven):
    """Each sensor's times and values. A and B skip a second now and then, and C is slow."""
    rng = np.random.default_rng(seed)
    fast = np.cumsum(rng.uniform(1 - uneven, 1 + uneven, 10 * seconds)) / 10
    fast = fast[(fast % 97 > 1) | (fast < 1)]
    slow = np.arange(0, fast[-1], period)
    times = {"A": fast, "B": fast, "C": slow}
    return {
        name: pd.Series(rng.normal(50, 1, len(own)).astype(np.float32), START + own)
        for name, own in times.items()
    }


@pytest.mark.parametrize(
    ("period", "described_hz", "uneven"),
    [(1, 1, 0.4), (1.3, 1, 0), (7, 1, 0), (45, 1, 0), (45, 1 / 45, 0)],
)
def test_the_daemon_judges_what_training_took(tmp_path, period, described_hz, uneven):
    sensors = {"A": Sensor(10), "B": Sensor(10), "C": Sensor(described_hz)}
    machine = Machine("plant", Windowing(10, 10), sensors)
    table = pd.DataFrame(plant(100, 900, period, uneven))
    table.rename_axis("time").to_parquet(tmp_path / "day.parquet")
    recording = read_recording(tmp_path / "day.parquet", machine)
    assert not recording.stretches().any()
    bundle = train_on_healthy(recording, machine, 0)

    aligner = Aligner(bundle, Asset(model="any"))
    later = plant(101, 300, period, uneven)
    samples = [(t, name, value) for name, own in later.items() for t, value in own.items()]
    for t, name, value in sorted(samples):
        aligner.add(aligner.sensors.index(name), t, sensors[name].hz, np.float32(value).tobytes())
    judgements = open_model(bundle).judge(aligner.take_windows())
    assert len(judgements) >= 28
    assert [each.reasons for each in judgements] == [[]] * len(judgements)


def test_a_sensor_that_only_creeps_may_halt_but_a_noisy_one_may_not():
    machine = structs.replace(MACHINE, window=Windowing(SECONDS, SECONDS))
    recording = healthy()
    creeping = np.linspace(40, 50, CYCLES * SECONDS, dtype=np.float32).reshape(CYCLES, SECONDS)
    creeping[4, :6] = creeping[4, 0]
    recording = replace(recording, streams=recording.streams | {"T": creeping})
    later = healthy(1, seed=101)
    later.streams["T"][:] = 44.4444
    later.streams["F"][:] = 9.1234
    (judgement,) = judge(train_on_healthy(recording, machine, 0), later)
    assert judgement.reasons[0] == "F: stuck at one value"
    assert problems(judgement) == ["stuck"]
