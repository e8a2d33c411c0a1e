"""MA-MS1DCNN: a convolutional extractor with hybrid attention per rate, fused and classified."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edge_monitor.training.networks.attention import HybridAttention
from edge_monitor.training.networks.shape import Group, Shape


class Convolution(NamedTuple):
    channels: int
    size: int
    stride: int


# The paper's Table 2, by rate. Any other rate takes the nearest row.
GEOMETRY = {
    100: (Convolution(16, 100, 8), Convolution(32, 15, 3)),
    10: (Convolution(8, 30, 1), Convolution(16, 7, 1)),
    1: (Convolution(16, 5, 1), Convolution(32, 3, 1)),
}
HIDDEN = 32
POOL = 2  # the paper gives no pooling size


class Extractor(nn.Module):
    def __init__(self, group: Group, attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.sensors = group.sensors
        nearest = min(GEOMETRY, key=lambda hz: abs(math.log(hz / group.hz)))
        channels, length = group.sensors, group.points
        layers: list[nn.Module] = []
        for convolution in GEOMETRY[nearest]:
            size = min(convolution.size, length)  # a short window shortens the kernel
            length = (length - size) // convolution.stride + 1
            pool = min(POOL, length)
            layers += [
                nn.Conv1d(channels, convolution.channels, size, convolution.stride, bias=False),
                nn.BatchNorm1d(convolution.channels),
                nn.ReLU(),
                nn.MaxPool1d(pool),
            ]
            channels, length = convolution.channels, length // pool
        self.blocks = nn.Sequential(*layers)
        self.attention = attention(channels)
        self.features = channels * length

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.attention(self.blocks(x.reshape(x.size(0), self.sensors, -1)))
        return features.flatten(1)  # (25)


class MaMs1dcnn(nn.Module):
    """One trunk for all components, and the paper's two-layer classifier (27) for each."""

    def __init__(
        self, shape: Shape, attention: Callable[[int], nn.Module] = HybridAttention
    ) -> None:
        super().__init__()
        extractors = [Extractor(group, attention) for group in shape.groups]
        self.widths = [group.sensors * group.points for group in shape.groups]
        self.extractors = nn.ModuleList(extractors)
        # The classifiers' first layers, side by side so that they cost one multiplication.
        self.hidden = nn.Linear(sum(e.features for e in extractors), HIDDEN * len(shape.states))
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, states) for states in shape.states)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.split(self.widths, 1)
        features = []
        for i, extractor in enumerate(self.extractors):
            features.append(extractor(groups[i]))
        hidden = torch.relu(self.hidden(torch.cat(features, 1))).chunk(len(self.heads), 1)  # (26)
        logits = []
        for i, head in enumerate(self.heads):
            logits.append(head(hidden[i]))
        return torch.cat(logits, 1)
