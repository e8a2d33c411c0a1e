"""What the aircraft paper's three networks share: all sensors as one sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_monitor.training.networks.shape import Shape

MAX_STEPS = 600  # the paper's 6 s at 100 Hz


class Channels(nn.Module):
    """From the flat input to (batch, sensor, step). Other rates are resampled to one."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.sensors = [group.sensors for group in shape.groups]
        self.widths = [group.sensors * group.points for group in shape.groups]
        self.count = sum(self.sensors)
        self.steps = min(MAX_STEPS, shape.groups[0].points)

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for sensors, group in zip(self.sensors, x.split(self.widths, 1)):  # noqa: B905 (TorchScript)
            part = group.reshape(x.size(0), sensors, -1)
            if part.size(2) != self.steps:
                part = functional.adaptive_avg_pool1d(part, self.steps)
            parts.append(part)
        return torch.cat(parts, 1)
