import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from support.press import MACHINE, SLIDING, make_recording

from edge_monitor.config.bundle import KINDS, Bundle, read_bundle, write_bundle
from edge_monitor.evaluation.folds import make_folds
from edge_monitor.inference.detector import Detector
from edge_monitor.inference.judgement import Judgement
from edge_monitor.inference.model import DETECTORS
from edge_monitor.inference.profile import Profile
from edge_monitor.protocol.messages import Verdict
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples, measure_inputs
from edge_monitor.training.learn_profile import RIDGE, learn_profile
from edge_monitor.training.train import restore_network
from edge_monitor.windows.normalizer import normalize


@pytest.fixture
def evaluate(cli, press, tmp_path):
    def run(*options, recording=press / "training"):
        status, output, errors = cli("evaluate", recording, "--out", tmp_path / "out", *options)
        assert status == 0, errors
        result = json.loads((tmp_path / "out/evaluation.json").read_text())
        return result, (tmp_path / "out/report.html").read_text(), output

    return run


def test_cross_validation_writes_json_and_one_self_contained_page(evaluate, press, tmp_path):
    result, page, output = evaluate("--machine", press / "press.toml", "--folds", 2, "--epochs", 8)
    assert sorted(c for fold in result["held_out"].values() for c in fold) == [*range(120)]
    assert read_bundle(str(tmp_path / "out/fold-0.bundle")).manifest.training["cycles"] == 60
    assert result["accuracy"]["model"]["mean"] > 0.95
    assert result["accuracy"]["linear baseline"]["mean"] > 0.95
    assert np.sum(result["confusion"]["seal"]["counts"]) == 120
    assert "whole runs held out" in output and "simulated" in output
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *("Accuracy", "Confusion", "Calibration", "Training curves"),
        *("Features (t-SNE)", "Attention weights"),
    ]
    assert not re.search(r'(src|href)="[^#]', page)


def test_scoring_a_bundle_shows_names_as_text(evaluate, press, tmp_path):
    recording = shutil.copytree(press / "wear", tmp_path / "<script>")
    result, page, _ = evaluate("--model", press / "press.bundle", recording=recording)
    assert (result["windows"], result["accuracy"]["model"]["mean"]) == (8, 1)
    assert "&lt;script&gt;" in page and "<script>" not in page


class Optimist(Detector):
    def __init__(self, bundle, device):
        self.machine = bundle.manifest.machine

    def judge(self, windows):
        verdicts = {
            name: Verdict(component.states[0].name, "ok", 1.0)
            for name, component in self.machine.components.items()
        }
        return [Judgement("", {}, [], verdicts) for _ in windows]


def test_a_new_kind_of_detector_is_diagnosed_and_scored(
    cli, evaluate, press, tmp_path, monkeypatch
):
    monkeypatch.setitem(KINDS, "optimist", "optimist")
    monkeypatch.setitem(DETECTORS, "optimist", f"{__name__}:Optimist")
    manifest = read_bundle(str(press / "press.bundle")).manifest
    model = tmp_path / "optimist.bundle"
    write_bundle(Bundle(structs.replace(manifest, architecture="optimist"), b"", b"", {}), model)

    assert "8 of 8 diagnosed" in cli("diagnose", press / "wear", "--model", model)[2]
    result, page, _ = evaluate("--model", model, recording=press / "wear")
    assert [*result["accuracy"]] == ["model"]
    assert 0 < result["accuracy"]["model"]["mean"] < 1
    assert re.findall("<h2>(.*?)</h2>", page) == ["Accuracy", "Confusion", "Calibration"]


def test_the_ablation_has_the_rows_of_tables_6_and_7(evaluate, press):
    options = ["--ablation", "--split", "random", "--folds", 1, "--epochs", 1]
    result, _, _ = evaluate("--machine", press / "press.toml", *options)
    assert [*result["accuracy"]] == [
        *("no attention", "IAM", "CAM", "parallel", "CAM then IAM", "IAM then CAM")
    ]


def test_the_papers_recipe_is_a_network_per_component_and_nothing_else(cli, tmp_path):
    cli("simulate", "sim-rig", "--runs", 10, "--cycles", 1, "--out", tmp_path / "runs")
    options = ["--recipe", "paper", "--epochs", 1, "--out", tmp_path / "b"]
    assert cli("train", tmp_path / "runs", "--machine", "sim-rig", *options)[0] == 0
    bundle = read_bundle(str(tmp_path / "b"))
    assert len(restore_network(bundle).networks) == 4
    table_3 = [
        (r["batch"], r["learning_rate"], r["drop_every"])
        for r in bundle.manifest.training["recipes"]
    ]
    assert table_3 == [(64, 1e-3, 50), (64, 1e-3, 50), (32, 5e-4, 50), (32, 5e-4, 60)]
    assert not bundle.learnt["calibration/trust"][:, 1].any()
    assert cli("diagnose", tmp_path / "runs", "--model", tmp_path / "b")[1].count("\n") == 10


@given(st.lists(st.integers(1, 9), min_size=10, max_size=30), st.integers(0, 999))
def test_no_run_is_split_between_folds(lengths, seed):
    runs = np.repeat(np.arange(len(lengths)), lengths)
    for fold in make_folds("runs", 5, seed, Recording(20, {"P": runs}, runs[:, None] % 3), MACHINE):
        assert not set(runs[fold.held_out]) & set(runs[~fold.held_out])


def test_no_sliding_window_to_train_on_touches_a_held_out_cycle():
    examples = cut_examples(make_recording([0, 0, 0]), SLIDING.manifest.machine, stride=1)
    assert examples.within(np.array([True, False, True])).starts.tolist() == [
        *range(15),
        *range(40, 55),
    ]


@pytest.mark.parametrize("left_out", [frozenset(), frozenset({1}), frozenset({0, 2})])
def test_leaving_sensors_out_equals_lda_fitted_without_them(left_out):
    examples = cut_examples(make_recording([0, 1, 2, 2] * 50), MACHINE)
    inputs, truth = measure_inputs(examples), examples.labels[:, 0]
    values = normalize(inputs, examples.windows(inputs, np.arange(200))).values
    profile = Profile(inputs, [3], learn_profile(inputs, [3], values, values, examples.labels))
    described = profile.describe(values)
    kept = np.concatenate([c for i, c in enumerate(profile.features.columns) if i not in left_out])
    x = described[:, kept]
    means = np.array([x[truth == state].mean(0) for state in range(3)])
    within, overall = (
        np.cov(y.T, bias=True) + RIDGE * np.eye(len(kept)) for y in (x - means[truth], x)
    )
    weights = np.linalg.solve(within, means.T)
    expected = x @ weights - (means * weights.T).sum(1) / 2
    np.testing.assert_allclose(profile.scores(described, left_out), expected, rtol=0.02, atol=1)
    distance = (x @ np.linalg.inv(overall) * x).sum(1)
    np.testing.assert_allclose(profile.distance(described, left_out), distance, rtol=0.01)
