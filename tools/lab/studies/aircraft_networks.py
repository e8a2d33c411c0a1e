"""Score the aircraft paper's three networks on simulated data, by two protocols.

paper     66 runs of 18 s, a window at every sample, split 80/20 at random
held out  trained on whole runs, scored on others with new seeds and the severities in between
"""

import argparse

import numpy as np
import torch

from edge_monitor.inference.torchscript import Network
from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.scenario import APERTURE_STEPS, training_runs
from edge_monitor.training.examples import Examples, cut_examples
from edge_monitor.training.plan import Plan
from edge_monitor.training.train import train
from edge_monitor.windows.normalizer import normalize

MACHINE = Aircraft.machine()
CPU = torch.device("cpu")


def paper(seed: int) -> tuple[Examples, Examples]:
    windows = cut_examples(
        Recording.join([*training_runs(Aircraft, 66, 1, seed)]), MACHINE, stride=0.01
    )
    test, fit = np.split(np.random.default_rng(seed).permutation(len(windows)), [len(windows) // 5])
    return windows.take(fit), windows.take(test)


def held_out(seed: int) -> tuple[Examples, Examples]:
    between = (APERTURE_STEPS[1:] + APERTURE_STEPS[:-1]) / 2
    fit = Recording.join([*training_runs(Aircraft, 330, 2, seed)])
    test = Recording.join([*training_runs(Aircraft, 240, 2, seed + 10_000, between)])
    return cut_examples(fit, MACHINE), cut_examples(test, MACHINE, stride=0.5)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--arch", nargs="+", default=["1dffcnn", "stacked-lstm", "cnn-lstm-attention"]
    )


def run(options: argparse.Namespace) -> None:
    for protocol in (paper, held_out):
        fit, test = protocol(options.seed)
        for architecture in options.arch:
            bundle = train(fit, Plan.make(MACHINE, architecture), options.seed, CPU)
            network = Network(bundle.script, CPU)
            inputs = bundle.manifest.inputs
            wrong = 0
            for chosen in np.array_split(np.arange(len(test)), len(test) // 128):
                logits = network.logits(normalize(inputs, test.windows(inputs, chosen)).values)
                wrong += (logits.argmax(1) != test.labels[chosen, 0]).sum()
            print(
                f"{protocol.__name__:<9} {architecture:<19} {1 - wrong / len(test):8.3%}  "
                f"{wrong} of {len(test)} wrong, trained in {bundle.manifest.training['seconds']} s",
                flush=True,
            )
