"""Fixed cycles with a tag that had one value in training."""

from dataclasses import replace

import numpy as np
import torch
from msgspec import structs
from support.line import Line, states
from support.press import MACHINE, SECONDS, START, make_recording

from edge_monitor.config.machine import Sensor
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train

TAGGED = structs.replace(MACHINE, sensors={"Recipe": Sensor(10), **MACHINE.sensors})


def of_recipe(recipe, wear, seed):
    tag = np.full((len(wear), 10 * SECONDS), recipe, np.float32)
    return Recording(SECONDS, {"Recipe": tag, **make_recording(wear, seed).streams})


def test_they_are_found_and_judged_as_fixed_cycles_and_another_recipe_is_named(tmp_path):
    wear = [0, 1] * 30
    examples = cut_examples(replace(of_recipe(1, wear, 0), labels=np.array(wear)[:, None]), TAGGED)
    bundle = train(examples, Plan.make(TAGGED, epochs=4), 0, torch.device("cpu"))
    assert not bundle.part("guides")
    line = Line(tmp_path, open_model(bundle)).play(of_recipe(1, [0, 0, 1], 1))
    line.play(of_recipe(2, [0, 0], 2), at=60)
    assert [states(each) for each in line.diagnoses[:4]] == [["tight"], ["tight"], ["worn"], []]
    assert line.diagnoses[3].reasons == ["Recipe 2 is a mode that training never had"]

    whole = line.messages(of_recipe(1, [0], 3), at=200, marks=True)
    line.send([message for message in whole if message[0] <= START + 210])
    line.play(of_recipe(1, [0, 0], 4), at=210, marks=True)
    reasons = [reason for each in line.diagnoses for reason in each.reasons]
    assert any("the next began after 10 s of 20 s" in reason for reason in reasons)
