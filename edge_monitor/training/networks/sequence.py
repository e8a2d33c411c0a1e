"""What the aircraft paper's three networks share: all sensors as one sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_monitor.training.networks.shape import Shape

MAX_STEPS = 600  # The paper's windows are 6 s at 100 Hz.


class Channels(nn.Module):
    """Turns the flat input into (batch, sensor, step), with all rates resampled to one."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.sensors = [group.sensors for group in shape.groups]
        self.widths = [group.width for group in shape.groups]
        self.count = sum(self.sensors)
        self.steps = min(MAX_STEPS, shape.groups[0].points)

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for i, group in enumerate(x.split(self.widths, 1)):
            part = group.reshape(x.size(0), self.sensors[i], -1)
            if part.size(2) != self.steps:
                part = functional.adaptive_avg_pool1d(part, self.steps)
            parts.append(part)
        return torch.cat(parts, 1)
