"""MA-MS1DCNN: a convolutional extractor with hybrid attention per rate, fused and classified.

Numbers in brackets are its paper's equations.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from edge_monitor.training.networks.attention import HybridAttention
from edge_monitor.training.networks.shape import Convolution, Group, Shape

# This is the paper's Table 2, by rate in Hz. Any other rate takes the nearest row.
GEOMETRY = {
    100: (Convolution(16, 100, 8), Convolution(32, 15, 3)),
    10: (Convolution(8, 30, 1), Convolution(16, 7, 1)),
    1: (Convolution(16, 5, 1), Convolution(32, 3, 1)),
}
HIDDEN = 32
POOL = 2  # The paper gives no pooling size.


class Extractor(nn.Module):
    """Turns the sensors of one rate into a flat row of features."""

    def __init__(self, group: Group, attention: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.sensors = group.sensors
        nearest = min(GEOMETRY, key=lambda hz: abs(math.log(hz / group.hz)))
        channels = group.sensors
        length = group.points
        layers: list[nn.Module] = []
        for convolution in GEOMETRY[nearest]:
            size = min(convolution.size, length)  # A short window shortens the kernel.
            length = (length - size) // convolution.stride + 1
            pool = min(POOL, length)
            layers += [
                nn.Conv1d(channels, convolution.channels, size, convolution.stride, bias=False),
                nn.BatchNorm1d(convolution.channels),
                nn.ReLU(),
                nn.MaxPool1d(pool),
            ]
            channels = convolution.channels
            length //= pool
        self.blocks = nn.Sequential(*layers)
        self.attention = attention(channels)
        self.features = channels * length

    def forward(self, x: Tensor) -> Tensor:
        by_sensor = x.reshape(x.size(0), self.sensors, -1)
        features: Tensor = self.attention(self.blocks(by_sensor))
        return features.flatten(1)  # (25)


class MaMs1dcnn(nn.Module):
    """One trunk for all components, and the paper's two-layer classifier (27) for each."""

    def __init__(
        self, shape: Shape, attention: Callable[[int], nn.Module] = HybridAttention
    ) -> None:
        super().__init__()
        extractors = [Extractor(group, attention) for group in shape.groups]
        self.widths = [group.width for group in shape.groups]
        self.extractors = nn.ModuleList(extractors)
        features = sum(extractor.features for extractor in extractors)
        # The classifiers' first layers lie side by side, so that they cost one multiplication.
        self.hidden = nn.Linear(features, HIDDEN * len(shape.states))
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, states) for states in shape.states)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.split(self.widths, 1)
        features = []
        for i, extractor in enumerate(self.extractors):
            features.append(extractor(groups[i]))
        fused = torch.cat(features, 1)  # (26)
        hidden = torch.relu(self.hidden(fused)).chunk(len(self.heads), 1)
        logits = []
        for i, head in enumerate(self.heads):
            logits.append(head(hidden[i]))
        return torch.cat(logits, 1)
