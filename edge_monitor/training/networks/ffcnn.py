"""1DFFCNN: a one-dimensional CNN that fuses the features of all its depths."""

import torch
from torch import Tensor, nn

from edge_monitor.training.networks.sequence import Channels
from edge_monitor.training.networks.shape import Shape

# Channels, kernel size and stride. 600 steps become 120, 60, 30 and 30.
CONVOLUTIONS = [(32, 9, 5), (32, 5, 2), (64, 5, 2), (64, 3, 1)]
HIDDEN = 64


class FusedFeatures(nn.Module):
    """Four convolutions and the fusion layer, giving (batch, feature, step)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.channels = Channels(shape)
        blocks, before = [], self.channels.count
        for channels, size, stride in CONVOLUTIONS:
            convolution = nn.Conv1d(before, channels, size, stride, size // 2, bias=False)
            blocks.append(nn.Sequential(convolution, nn.BatchNorm1d(channels), nn.ReLU()))
            before = channels
        self.blocks = nn.ModuleList(blocks)
        self.strides = [stride for _, _, stride in CONVOLUTIONS]
        self.fuse = nn.Sequential(
            nn.Conv1d(sum(channels for channels, _, _ in CONVOLUTIONS), HIDDEN, 1, bias=False),
            nn.BatchNorm1d(HIDDEN),
            nn.ReLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.channels(x)
        depths: list[Tensor] = []
        for i, block in enumerate(self.blocks):
            x = block(x)
            # The shallower features are thinned out to keep step with the deeper ones.
            depths = [depth[:, :, :: self.strides[i]] for depth in depths]
            depths.append(x)
        fused: Tensor = self.fuse(torch.cat(depths, 1))
        return fused


class Ffcnn(nn.Module):
    """Seven layers: the five above and two fully connected ones."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.features = FusedFeatures(shape)
        self.classify = nn.Sequential(
            nn.Linear(2 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, sum(shape.states))
        )

    def forward(self, x: Tensor) -> Tensor:
        # Pooled over time, since a sliding window can start anywhere in the machine's work.
        features = self.features(x)
        logits: Tensor = self.classify(torch.cat([features.mean(2), features.amax(2)], 1))
        return logits
