"""From labelled windows to a bundle."""

import hashlib
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from edge_monitor.base.arrays import Arrays
from edge_monitor.base.errors import UserError, suggest
from edge_monitor.config.bundle import ANOMALY, Bundle, Manifest
from edge_monitor.config.machine import Machine
from edge_monitor.inference.torchscript import export
from edge_monitor.training.augment import Augment
from edge_monitor.training.calibrate import FOLDS, calibrate
from edge_monitor.training.examples import Examples, measure_inputs, trustworthy
from edge_monitor.training.fit import Trainer
from edge_monitor.training.learn_band import learn_band
from edge_monitor.training.learn_limits import learn_limits
from edge_monitor.training.learn_profile import learn_profile
from edge_monitor.training.learn_template import learn_template
from edge_monitor.training.networks import ARCHITECTURES
from edge_monitor.training.networks.shape import Shape
from edge_monitor.training.networks.side_by_side import SideBySide
from edge_monitor.training.recipes import RECIPES, Recipe, paper_recipe
from edge_monitor.training.splits import run_folds
from edge_monitor.windows.normalizer import CLIP, normalize

MAX_WINDOWS = 6000  # that the statistics are learnt from
LEAST_WINDOWS = 8


class Plan(NamedTuple):
    machine: Machine
    architecture: str
    recipes: list[Recipe]  # the shared trunk's or, as in the paper, one per component
    as_paper: bool

    @classmethod
    def make(
        cls,
        machine: Machine,
        architecture: str | None = None,
        epochs: int | None = None,
        as_paper: bool = False,
    ) -> "Plan":
        sliding = machine.window.hop and not as_paper
        name = architecture or ("cnn-lstm-attention" if sliding else "ma-ms1dcnn")
        if name not in (known := [*RECIPES, ANOMALY]):
            raise UserError(f"no architecture {name!r}; {suggest(name, known)}")
        if as_paper and name != "ma-ms1dcnn":
            raise UserError("--recipe paper is that of ma-ms1dcnn; leave out --arch")
        if name == ANOMALY:
            return cls(machine, name, [], False)
        recipes = [*map(paper_recipe, machine.components)] if as_paper else [RECIPES[name]]
        return cls(
            machine, name, [r._replace(epochs=epochs or r.epochs) for r in recipes], as_paper
        )

    @property
    def twin_epochs(self) -> int:
        """Of the short-lived second network that calibration needs."""
        return 0 if self.as_paper or not self.recipes else -(-self.recipes[0].epochs // 4)

    @property
    def epochs(self) -> int:
        return self.twin_epochs + sum(recipe.epochs for recipe in self.recipes)


def train(
    examples: Examples,
    plan: Plan,
    seed: int,
    device: torch.device,
    on_epoch: Callable[[], None] = lambda: None,
    note: str = "",
) -> Bundle:
    began, machine = time.monotonic(), plan.machine
    if len(examples) >= LEAST_WINDOWS:
        inputs = measure_inputs(examples)
        examples = trustworthy(examples, inputs)
    if len(examples) < LEAST_WINDOWS:
        raise UserError(f"training needs at least {LEAST_WINDOWS} whole windows; record for longer")
    trainer = Trainer(machine, inputs, seed, device, on_epoch)
    learnt = _learn(trainer, plan, examples)
    script, weights, losses = b"", b"", list[list[float]]()
    if plan.recipes:
        network, losses = _fit_network(trainer, plan, examples)
        # Half precision loses nothing that matters, and halves the bundle once it is zipped.
        for parameter in network.parameters():
            parameter.data = parameter.data.half().float()
        script, weights = export(network), safetensors.torch.save(network.state_dict())

    digest = hashlib.sha256()
    for stream in examples.recording.streams.values():
        digest.update(np.ascontiguousarray(stream).data)
    manifest = Manifest(
        machine=machine,
        architecture=plan.architecture,
        network_per_component=plan.as_paper,
        inputs=inputs,
        simulated=examples.recording.simulated,
        training={
            "note": note,
            "samples_sha256": digest.hexdigest(),
            "cycles": len(np.unique(examples.cycles())),
            "windows_by_state": windows_by_state(examples, machine),
            "seed": seed,
            "recipes": [recipe._asdict() for recipe in plan.recipes],
            "loss_by_epoch": losses,
            "device": device.type,
            "seconds": round(time.monotonic() - began),
            "versions": {name: version(name) for name in ("edge-monitor", "torch", "numpy")},
        },
    )
    return Bundle(manifest, script, weights, learnt)


def restore_network(bundle: Bundle) -> nn.Module:
    """The network from its plain weights, to look inside it or to export it again."""
    manifest = bundle.manifest
    build, shape = ARCHITECTURES[manifest.architecture], Shape.of(manifest.machine, manifest.inputs)
    if manifest.network_per_component:
        network: nn.Module = SideBySide([build(Shape(shape.groups, [n])) for n in shape.states])
    else:
        network = build(shape)
    network.load_state_dict(safetensors.torch.load(bundle.weights))
    return network.eval()


def windows_by_state(examples: Examples, machine: Machine) -> dict[str, dict[str, int]]:
    columns = zip(machine.components.items(), examples.labels.T, strict=True)
    return {
        name: {state.name: int((column == i).sum()) for i, state in enumerate(component.states)}
        for (name, component), column in columns
    }


def _fit_network(
    trainer: Trainer, plan: Plan, examples: Examples
) -> tuple[nn.Module, list[list[float]]]:
    build = ARCHITECTURES[plan.architecture]
    if not plan.as_paper:
        network, losses = trainer.fit(build, examples, plan.recipes[0])
        return network, [losses]
    fits = [trainer.fit(build, examples, r, slice(c, c + 1)) for c, r in enumerate(plan.recipes)]
    return SideBySide([network for network, _ in fits]), [losses for _, losses in fits]


def _learn(trainer: Trainer, plan: Plan, examples: Examples) -> Arrays:
    """Everything in a bundle besides its network."""
    machine, inputs, rng = plan.machine, trainer.inputs, np.random.default_rng(trainer.seed)
    states = Shape.of(machine, inputs).states
    folds = run_folds(examples.runs(), FOLDS, trainer.seed)
    twin = None
    if plan.twin_epochs:
        rest = examples.take(np.flatnonzero(folds)) if np.count_nonzero(folds) > 1 else examples
        recipe = plan.recipes[0]._replace(epochs=plan.twin_epochs)
        twin = partial(
            trainer.logits, trainer.fit(ARCHITECTURES[plan.architecture], rest, recipe)[0]
        )

    chosen = np.sort(rng.permutation(len(examples))[:MAX_WINDOWS])
    data, labels = normalize(inputs, examples.windows(inputs, chosen)), examples.labels[chosen]
    augment = Augment(machine, inputs, rng)
    shifted = augment.shift(data.values, 1.0)
    sliding, anomaly = bool(machine.window.hop), plan.architecture == ANOMALY
    template = None if sliding else learn_template(inputs, data.values, labels)
    calibration = calibrate(
        inputs, states, data.values, shifted, labels, folds[chosen], augment, twin, sliding, anomaly
    )
    limits = learn_limits(inputs, data)
    if anomaly:
        # A reading out of range is then the very thing to report, and no reason to ignore a sensor.
        limits = limits._replace(low=np.full(len(inputs), -CLIP), high=np.full(len(inputs), CLIP))
    parts = {
        "limits": limits._asdict(),
        "profile": learn_profile(inputs, states, data.values, shifted, labels),
        "template": template._asdict() if template else {},
        "calibration": calibration._asdict(),
        "band": learn_band(inputs, data.values, labels),
    }
    return {
        f"{part}/{key}": np.asarray(array)
        for part, arrays in parts.items()
        for key, array in arrays.items()
    }
