"""The training loop."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edge_monitor.bundle import Input
from edge_monitor.training.examples import Examples
from edge_monitor.training.gaps import Gaps
from edge_monitor.windows.normalizer import normalize


class Recipe(NamedTuple):
    epochs: int
    batch: int = 32
    learning_rate: float = 5e-3  # the peak of a one-cycle schedule
    weight_decay: float = 0.05
    label_smoothing: float = 0.02
    gap_share: float = 0.5  # of the windows, which get gaps cut into them
    most_windows: int = 4096  # drawn per epoch; sliding windows overlap too much to need all


def fit(
    network: nn.Module,
    states: list[int],
    examples: Examples,
    inputs: list[Input],
    recipe: Recipe,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[], None],
) -> list[float]:
    """Train for the recipe's epochs and keep the last weights. Returns each epoch's loss."""
    rng = np.random.default_rng(seed)
    gaps = Gaps(examples, inputs, rng)
    drawn = min(len(examples), recipe.most_windows)
    # Batches of nearly equal size, since batch normalization cannot take a single window.
    batches = math.ceil(drawn / recipe.batch)
    network.to(device).train()
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, total_steps=recipe.epochs * batches
    )
    losses = []
    for _ in range(recipe.epochs):
        total = torch.zeros((), device=device)
        for chosen in np.array_split(rng.permutation(len(examples))[:drawn], batches):
            windows = [
                gaps.cut(window) if rng.random() < recipe.gap_share else window
                for window in examples.windows(inputs, chosen)
            ]
            logits = network(torch.from_numpy(normalize(inputs, windows).values).to(device))
            labels = torch.from_numpy(examples.labels[chosen]).to(device)
            loss = torch.stack(
                [
                    functional.cross_entropy(part, truth, label_smoothing=recipe.label_smoothing)
                    for part, truth in zip(logits.split(states, 1), labels.T, strict=True)
                ]
            ).mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            total += loss.detach()
        losses.append(total.item() / batches)
        on_epoch()
    network.eval()
    return losses
