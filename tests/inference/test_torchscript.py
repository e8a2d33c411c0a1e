import torch
from support.line import Line
from support.press import cycles

from edge_monitor.config.bundle import read_bundle
from edge_monitor.inference.model import open_model


def test_the_cpu_takes_over_from_a_device_that_fails(press, tmp_path, monkeypatch):
    # torch's meta device takes a network and a batch, and then has no result to give.
    monkeypatch.setattr(
        "edge_monitor.inference.classifier.choose_device", lambda _: torch.device("meta")
    )
    model = open_model(read_bundle(str(press / "press.bundle")))
    line = Line(tmp_path, model).send(cycles(1))
    assert line.diagnoses[0].components["seal"].state == "worn"
    assert model.device == "cpu"
    assert "the CPU has taken over" in model.problems[0]
