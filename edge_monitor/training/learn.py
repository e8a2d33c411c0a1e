"""Learns all that a bundle has besides a network. Nothing here needs torch."""

import hashlib
import time
from importlib.metadata import version
from typing import Any

import numpy as np
from msgspec import structs

from edge_monitor.base.arrays import Arrays
from edge_monitor.config.bundle import ANOMALY, Input, Manifest
from edge_monitor.config.machine import Machine
from edge_monitor.inference.conditions import NO_CONDITIONS
from edge_monitor.inference.profile import Profile, state_counts
from edge_monitor.training.augment import Augment
from edge_monitor.training.calibrate import FOLDS, Sample, Twin, calibrate
from edge_monitor.training.examples import Examples
from edge_monitor.training.learn_band import learn_band
from edge_monitor.training.learn_conditions import find_conditions
from edge_monitor.training.learn_limits import learn_limits, learn_resolution
from edge_monitor.training.learn_linear_path import learn_extent, learn_scatter
from edge_monitor.training.learn_profile import learn_profile
from edge_monitor.training.learn_template import learn_template
from edge_monitor.training.plan import Plan
from edge_monitor.training.rooms import scaled_for_room
from edge_monitor.training.splits import run_folds
from edge_monitor.training.usable import usable_examples
from edge_monitor.windows.normalizer import CLIP, normalize

MAX_WINDOWS = 6000  # The statistics are learnt from this many at most.


class Learner:
    def __init__(self, examples: Examples, plan: Plan, seed: int) -> None:
        self._began = time.monotonic()
        self._seed = seed
        self.examples, self.inputs, self._holes = usable_examples(examples, plan.machine)
        self._plan = plan._replace(machine=_with_only(plan.machine, self.inputs))
        if plan.architecture == ANOMALY:
            self.inputs = scaled_for_room(self._plan.machine, self.inputs)
        self.folds = run_folds(self.examples.runs(), FOLDS, seed)  # Each is held back in turn.

    def learn(self, twin: Twin | None = None) -> Arrays:
        """Returns the arrays of a bundle. A classifier needs a twin trained without fold 0."""
        machine = self._plan.machine
        inputs = self.inputs
        states = state_counts(machine)
        rng = np.random.default_rng(self._seed)
        chosen = np.sort(rng.permutation(len(self.examples))[:MAX_WINDOWS])
        windows = self.examples.windows(inputs, chosen)
        data = normalize(inputs, windows)
        labels = self.examples.labels[chosen]
        augment = Augment(machine, inputs, rng)
        shifted = augment.shift(data.values, 1.0)
        conditions = NO_CONDITIONS
        if self._plan.architecture == ANOMALY:
            separate = np.unique(np.rint(self.examples.starts[chosen] / machine.window.seconds))
            conditions = find_conditions(machine, inputs, data.values, len(separate))
        sample = Sample(data.values, shifted, labels, self.folds[chosen], conditions)

        is_fixed = not (machine.window.hop or machine.derived)
        template = learn_template(inputs, data.values, labels) if is_fixed else None
        limits = learn_limits(inputs, data)
        if self._plan.architecture == ANOMALY:
            # A reading out of range is then the very thing to report, and no fault of the sensor.
            limits = limits._replace(
                low=np.full(len(inputs), -CLIP), high=np.full(len(inputs), CLIP)
            )
        arrays = learn_profile(inputs, states, data.values, shifted, labels, conditions)
        parts = {
            "limits": limits._asdict(),
            "holes": self._holes._asdict(),
            "resolution": learn_resolution(windows),
            "profile": arrays,
            "template": template._asdict() if template else {},
            "calibration": calibrate(self._plan, inputs, sample, augment, twin)._asdict(),
            "band": learn_band(inputs, data.values, labels),
        }
        if twin and not machine.window.hop:  # Otherwise the linear path has no weight.
            profile = Profile(inputs, states, arrays)
            parts["extent"] = learn_extent(profile, data.values)._asdict()
            parts["scatter"] = learn_scatter(profile, data.values, shifted, labels)._asdict()
        return {
            f"{part}/{key}": np.asarray(array)
            for part, arrays in parts.items()
            for key, array in arrays.items()
        }

    def manifest(self, note: str, losses: list[list[float]], device: str) -> Manifest:
        plan = self._plan
        recording = self.examples.recording
        digest = hashlib.sha256()
        for stream in recording.streams.values():
            digest.update(np.ascontiguousarray(stream).data)
        record: dict[str, Any] = {
            "note": note,
            "samples_sha256": digest.hexdigest(),
            "cycles": len(np.unique(self.examples.cycles())),
            "windows_by_state": windows_by_state(self.examples, plan.machine),
            "seed": self._seed,
            "recipes": [recipe._asdict() for recipe in plan.recipes],
            "loss_by_epoch": losses,
            "device": device,
            "seconds": round(time.monotonic() - self._began),
            "versions": {name: version(name) for name in ("edge-monitor", "torch", "numpy")},
        }
        return Manifest(
            machine=plan.machine,
            architecture=plan.architecture,
            network_per_component=plan.as_paper,
            inputs=self.inputs,
            simulated=recording.simulated,
            training=record,
        )


def windows_by_state(examples: Examples, machine: Machine) -> dict[str, dict[str, int]]:
    columns = zip(machine.components.items(), examples.labels.T, strict=True)
    return {
        name: {state.name: int((column == i).sum()) for i, state in enumerate(component.states)}
        for (name, component), column in columns
    }


def _with_only(machine: Machine, inputs: list[Input]) -> Machine:
    """A sensor that the model does without is not asked of its recordings or its source."""
    used = {each.sensor for each in inputs}
    sensors = {name: sensor for name, sensor in machine.sensors.items() if name in used}
    return structs.replace(machine, sensors=sensors)
