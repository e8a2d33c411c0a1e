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


class Insight(NamedTuple):
    labels: Integers
    maps: dict[str, Floats]  # t-SNE, (window, 2), by stage
    weights: dict[str, Floats]  # the mean over windows, by attention block


def look_inside(bundle: Bundle, examples: Examples) -> Insight:
    """Empty for a network without attention."""
    inputs, network = bundle.manifest.inputs, restore_network(bundle)
    chosen = np.arange(0, len(examples), len(examples) // MAX_WINDOWS + 1)
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    for module in network.modules():
        module.register_forward_hook(lambda m, given, result: seen.update({m: (given[0], result)}))
    stages, weights = defaultdict(list), {}
    with torch.inference_mode():
        network(torch.from_numpy(normalize(inputs, examples.windows(inputs, chosen)).values))
        rates = [group.hz for group in Shape.of(bundle.manifest.machine, inputs).groups]
        extractors = [module for module in network.modules() if isinstance(module, Extractor)]
        for hz, extractor in zip(rates, extractors, strict=False):
            hybrid: Any = extractor.attention
            before, after = seen[hybrid]
            stages["before attention"].append(before.flatten(1))
            stages["after attention"].append(after.flatten(1))
            for name, block in (("IAM", hybrid.importance), ("CAM", hybrid.correlation)):
                weights[f"{name}, {hz:g} Hz, by channel"] = block.weights(seen[block][0]).mean(0)
        if isinstance(network, CnnLstmAttention):
            stages["before attention"].append(seen[network.self_attention][0].mean(1))
            stages["after attention"].append(seen[network.classify][0])
            weights["pooling, by step"] = seen[network.importance][1].softmax(1).mean(0).flatten()
    tsne = TSNE(perplexity=min(30, (len(chosen) - 1) / 2), init="random", random_state=0)
    maps = {
        stage: tsne.fit_transform(torch.cat(parts, 1).numpy())
        for stage, parts in stages.items()
        if len(chosen) > 3
    }
    return Insight(examples.labels[chosen], maps, {k: w.numpy() for k, w in weights.items()})
