"""A network per component, as the MA-MS1DCNN paper trains them, presented as one."""

import torch
from torch import Tensor, nn


class SideBySide(nn.Module):
    def __init__(self, networks: list[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([network(x) for network in self.networks], 1)
