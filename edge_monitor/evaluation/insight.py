"""Looks inside a network: its features before and after attention, and the attention's weights."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.manifold import TSNE
from torch import Tensor, nn

from edge_monitor.base.arrays import Floats, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.training.examples import Examples
from edge_monitor.training.networks.cnn_lstm_attention import CnnLstmAttention
from edge_monitor.training.networks.ma_ms1dcnn import Extractor
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.train import restore_network
from edge_monitor.windows.normalizer import normalize

MAX_WINDOWS = 600
LEAST_WINDOWS = 4
PERPLEXITY = 30
BEFORE = "before attention"
AFTER = "after attention"


class Insight(NamedTuple):
    labels: Integers
    maps: dict[str, Floats]  # Each stage has a t-SNE map, as (window, 2).
    weights: dict[str, Floats]  # Each attention block has its mean over the windows.


class Passage(NamedTuple):
    """What one layer was given, and what it gave."""

    input: Tensor
    output: Tensor


def look_inside(bundle: Bundle, examples: Examples) -> Insight:
    """The maps and weights are empty for a network without attention."""
    inputs = bundle.manifest.inputs
    network = restore_network(bundle)
    chosen = np.arange(0, len(examples), len(examples) // MAX_WINDOWS + 1)
    values = normalize(inputs, examples.windows(inputs, chosen)).values
    stages = defaultdict(list)
    weights = {}
    with torch.inference_mode():
        passages = _run(network, values)
        rates = [group.hz for group in Shape.of(bundle.manifest.machine, inputs).groups]
        extractors = [module for module in network.modules() if isinstance(module, Extractor)]
        for hz, extractor in zip(rates, extractors, strict=False):
            hybrid: Any = extractor.attention
            stages[BEFORE].append(passages[hybrid].input.flatten(1))
            stages[AFTER].append(passages[hybrid].output.flatten(1))
            for name, block in (("IAM", hybrid.importance), ("CAM", hybrid.correlation)):
                by_window = block.weights(passages[block].input)
                weights[f"{name}, {hz:g} Hz, by channel"] = by_window.mean(0).numpy()
        if isinstance(network, CnnLstmAttention):
            stages[BEFORE].append(passages[network.self_attention].input.mean(1))
            stages[AFTER].append(passages[network.classify].input)
            by_window = passages[network.importance].output.softmax(1)
            weights["pooling, by step"] = by_window.mean(0).flatten().numpy()
    maps = {}
    if len(chosen) >= LEAST_WINDOWS:
        perplexity = min(PERPLEXITY, (len(chosen) - 1) / 2)
        tsne = TSNE(perplexity=perplexity, init="random", random_state=0)
        for stage, parts in stages.items():
            maps[stage] = tsne.fit_transform(torch.cat(parts, 1).numpy())
    return Insight(examples.labels[chosen], maps, weights)


def _run(network: nn.Module, values: Floats) -> dict[nn.Module, Passage]:
    passages = {}

    def note(module: nn.Module, given: tuple[Tensor, ...], result: Tensor) -> None:
        passages[module] = Passage(given[0], result)

    for module in network.modules():
        module.register_forward_hook(note)
    network(torch.from_numpy(values))
    return passages
