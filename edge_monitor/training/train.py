"""From labelled windows to the bundle of a classifier. `healthy.py` makes an anomaly model's."""

from collections.abc import Callable
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import nn

from edge_monitor.config.bundle import Bundle
from edge_monitor.inference.torchscript import export
from edge_monitor.training.by_mode import train_by_mode
from edge_monitor.training.calibrate import Twin
from edge_monitor.training.examples import Examples
from edge_monitor.training.fit import Trainer
from edge_monitor.training.learn import Learner
from edge_monitor.training.learn_forest import learn_forests
from edge_monitor.training.networks import ARCHITECTURES
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.networks.side_by_side import SideBySide
from edge_monitor.training.plan import Plan


def train(
    examples: Examples,
    plan: Plan,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[], None] = lambda: None,
    note: str = "",
) -> Bundle:
    fit = partial(_train_one_mode, seed=seed, device=device, on_epoch=on_epoch, note=note)
    return train_by_mode(examples, plan, fit)


def _train_one_mode(
    examples: Examples,
    plan: Plan,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[], None],
    note: str,
) -> Bundle:
    learner = Learner(examples, plan, seed)
    trainer = Trainer(plan.machine, learner.inputs, seed, device, on_epoch)
    learnt = learner.learn(_fit_twin(trainer, plan, learner) if plan.twin_epochs else None)
    if plan.twin_epochs and plan.machine.derived:
        errors = learnt["calibration/errors"]
        learnt |= learn_forests(learner, plan.machine, errors, seed)
    network, losses = _fit_network(trainer, plan, learner.examples)
    # Half precision loses nothing that matters, and halves the bundle once it is zipped.
    for parameter in network.parameters():
        parameter.data = parameter.data.half().float()
    script = export(network)
    weights = safetensors.torch.save(network.state_dict())
    return Bundle(learner.manifest(note, losses, device.type), script, weights, learnt)


def restore_network(bundle: Bundle) -> nn.Module:
    """The network from its plain weights, to look inside it or to export it again."""
    manifest = bundle.manifest
    build = ARCHITECTURES[manifest.architecture]
    shape = Shape.of(manifest.machine, manifest.inputs)
    if manifest.network_per_component:
        network: nn.Module = SideBySide([build(Shape(shape.groups, [n])) for n in shape.states])
    else:
        network = build(shape)
    network.load_state_dict(safetensors.torch.load(bundle.weights))
    return network.eval()


def _fit_twin(trainer: Trainer, plan: Plan, learner: Learner) -> Twin:
    examples = learner.examples
    outside_first_fold = np.flatnonzero(learner.folds)
    if len(outside_first_fold) > 1:
        examples = examples.take(outside_first_fold)
    recipe = plan.recipes[0]._replace(epochs=plan.twin_epochs)
    network, _ = trainer.fit(ARCHITECTURES[plan.architecture], examples, recipe)
    return partial(trainer.logits, network)


def _fit_network(
    trainer: Trainer, plan: Plan, examples: Examples
) -> tuple[nn.Module, list[list[float]]]:
    """Also returns the loss by epoch of each network that was trained."""
    build = ARCHITECTURES[plan.architecture]
    if not plan.as_paper:
        network, losses = trainer.fit(build, examples, plan.recipes[0])
        return network, [losses]
    fits = [
        trainer.fit(build, examples, recipe, components=slice(number, number + 1))
        for number, recipe in enumerate(plan.recipes)
    ]
    return SideBySide([network for network, _ in fits]), [losses for _, losses in fits]
