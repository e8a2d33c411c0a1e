"""The channel attention of MA-MS1DCNN. Numbers in brackets are its paper's equations.

Every module takes and returns (batch, channel, time).
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class ImportanceAttention(nn.Module):
    """IAM: weighs each channel against all the others (21, 22)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # On one pooled value per channel, a point-wise convolution is a linear layer.
        self.first = nn.Linear(channels, channels)
        self.second = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.weights(x).unsqueeze(2) * x

    def weights(self, x: Tensor) -> Tensor:
        peaks = x.amax(2)
        hidden = torch.relu(self.first(peaks))
        return torch.sigmoid(self.second(hidden))


class CorrelationAttention(nn.Module):
    """CAM: weighs each channel against its neighbours, at two selectable scales (13 to 20)."""

    def __init__(self) -> None:
        super().__init__()
        self.narrow = nn.Conv1d(1, 1, 3, padding=1)
        self.wide = nn.Conv1d(1, 1, 5, padding=2)
        # Each of the two outputs is one of the fully connected layers of (17).
        self.select = nn.Sequential(nn.Linear(1, 2), nn.BatchNorm1d(2), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return self.weights(x).unsqueeze(2) * x  # (20)

    def weights(self, x: Tensor) -> Tensor:
        peaks = x.amax(2).unsqueeze(1)  # (13)
        scales = torch.cat([self.narrow(peaks), self.wide(peaks)], 1)  # (14)
        summary = scales.sum(1).mean(1, keepdim=True)  # (15, 16)
        shares = torch.softmax(self.select(summary), 1)  # (17, 18)
        return torch.sigmoid((shares.unsqueeze(2) * scales).sum(1))  # (19)


class HybridAttention(nn.Module):
    """HAM: IAM and then CAM, each with a residual connection (23, 24)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.importance = ImportanceAttention(channels)
        self.correlation = CorrelationAttention()

    def forward(self, x: Tensor) -> Tensor:
        important: Tensor = self.importance(x) + x
        correlated: Tensor = self.correlation(important)
        return correlated + important


class Residual(nn.Module):
    """Attention blocks side by side, around one residual connection."""

    def __init__(self, *blocks: nn.Module) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x: Tensor) -> Tensor:
        outputs = torch.stack([block(x) for block in self.blocks])
        return x + outputs.sum(0)


# The paper's Tables 6 and 7 compare these. Each is built from the number of channels.
ARRANGEMENTS: dict[str, Callable[[int], nn.Module]] = {
    "no attention": nn.Identity,
    "IAM": lambda channels: Residual(ImportanceAttention(channels)),
    "CAM": lambda channels: Residual(CorrelationAttention()),
    "parallel": lambda channels: Residual(ImportanceAttention(channels), CorrelationAttention()),
    "CAM then IAM": lambda channels: nn.Sequential(
        Residual(CorrelationAttention()), Residual(ImportanceAttention(channels))
    ),
    "IAM then CAM": HybridAttention,
}
