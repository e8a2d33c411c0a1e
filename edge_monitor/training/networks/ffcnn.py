"""1DFFCNN: a one-dimensional CNN that fuses the features of all its depths."""

import torch
from torch import Tensor, nn

from edge_monitor.training.networks.sequence import Channels
from edge_monitor.training.networks.shape import Convolution, Shape

# These turn 600 steps into 120, 60, 30 and 30.
CONVOLUTIONS = [
    Convolution(channels=32, size=9, stride=5),
    Convolution(channels=32, size=5, stride=2),
    Convolution(channels=64, size=5, stride=2),
    Convolution(channels=64, size=3, stride=1),
]
HIDDEN = 64


class FusedFeatures(nn.Module):
    """Four convolutions and the fusion layer, giving (batch, feature, step)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.channels = Channels(shape)
        blocks = []
        in_channels = self.channels.count
        for channels, size, stride in CONVOLUTIONS:
            convolution = nn.Conv1d(
                in_channels, channels, size, stride, padding=size // 2, bias=False
            )
            blocks.append(nn.Sequential(convolution, nn.BatchNorm1d(channels), nn.ReLU()))
            in_channels = channels
        self.blocks = nn.ModuleList(blocks)
        self.strides = [layer.stride for layer in CONVOLUTIONS]
        all_channels = sum(layer.channels for layer in CONVOLUTIONS)
        self.fuse = nn.Sequential(
            nn.Conv1d(all_channels, HIDDEN, kernel_size=1, bias=False),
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
        features = self.features(x)
        # Time is pooled away, since a sliding window can start anywhere in the machine's work.
        pooled = torch.cat([features.mean(2), features.amax(2)], 1)
        logits: Tensor = self.classify(pooled)
        return logits
