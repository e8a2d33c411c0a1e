import torch
from support.line import Line
from support.press import cycles

from edge_monitor.config.bundle import read_bundle
from edge_monitor.inference.classifier import Classifier


def test_the_cpu_takes_over_from_a_device_that_fails(press, tmp_path):
    # torch's meta device takes a network and a batch, and then has no result to give.
    model = Classifier(read_bundle(str(press / "press.bundle")), torch.device("meta"))
    line = Line(tmp_path, model).send(cycles(1))
    assert line.diagnoses[0].components["seal"].state == "worn"
    assert model.device == "cpu"
    assert "the CPU has taken over" in model.problems[0]
