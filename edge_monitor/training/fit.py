"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import lr_scheduler

from edge_monitor.base.arrays import Floats
from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine
from edge_monitor.training.augment import Augment
from edge_monitor.training.examples import Examples
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.recipes import Recipe
from edge_monitor.windows.normalizer import normalize

MAX_GRADIENT = 1.0
RATE_DROP = 0.1
INFERENCE_BATCH = 128


@dataclass(frozen=True)
class Trainer:
    machine: Machine
    inputs: list[Input]
    seed: int
    device: torch.device
    on_epoch: Callable[[], None]

    def fit(
        self,
        build: Callable[[Shape], nn.Module],
        examples: Examples,
        recipe: Recipe,
        components: slice = slice(None),
    ) -> tuple[nn.Module, list[float]]:
        """A new network with its last weights, and each epoch's loss."""
        torch.manual_seed(self.seed)
        rng = np.random.default_rng(self.seed)
        groups, states = Shape.of(self.machine, self.inputs)
        states = states[components]
        network = build(Shape(groups, states)).to(self.device)
        augment = Augment(self.machine, self.inputs, rng)
        drawn = min(len(examples), recipe.most_windows)
        # The batches are of nearly equal size, since batch normalization fails on a single window.
        batches = math.ceil(drawn / recipe.batch)
        optimizer = torch.optim.AdamW(
            network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        schedule = _schedule(optimizer, recipe, batches)
        losses = []
        for _ in range(recipe.epochs):
            total = torch.zeros((), device=self.device)
            for chosen in np.array_split(rng.permutation(len(examples))[:drawn], batches):
                values = normalize(self.inputs, examples.windows(self.inputs, chosen)).values
                values = augment.shift(values, recipe.shifted)
                augment.leave_out(values, recipe.incomplete)
                logits = network(torch.from_numpy(values).to(self.device)).split(states, 1)
                labels = torch.from_numpy(examples.labels[chosen, components]).to(self.device)
                loss = _loss(logits, labels, recipe.label_smoothing)
                optimizer.zero_grad()
                loss.backward()
                if not recipe.drop_every:  # The one-cycle schedule's peak can overshoot.
                    nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT)
                optimizer.step()
                schedule.step()
                total += loss.detach()
            losses.append(round(total.item() / batches, 5))
            self.on_epoch()
        return network.eval(), losses

    def logits(self, network: nn.Module, values: Floats) -> Floats:
        with torch.inference_mode():
            batches = torch.from_numpy(values).split(INFERENCE_BATCH)
            return torch.cat([network(batch.to(self.device)) for batch in batches]).cpu().numpy()


def _schedule(
    optimizer: torch.optim.Optimizer, recipe: Recipe, batches: int
) -> lr_scheduler.LRScheduler:
    if recipe.drop_every:
        return lr_scheduler.StepLR(optimizer, recipe.drop_every * batches, RATE_DROP)
    return lr_scheduler.OneCycleLR(optimizer, recipe.learning_rate, recipe.epochs * batches)


def _loss(logits: list[Tensor], labels: Tensor, smoothing: float) -> Tensor:
    pairs = zip(logits, labels.T, strict=True)
    losses = [functional.cross_entropy(x, truth, label_smoothing=smoothing) for x, truth in pairs]
    return torch.stack(losses).mean()
