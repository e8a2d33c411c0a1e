"""The model bundle: one zip file with a machine description, a network and how it was made."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np

from edge_monitor.base.arrays import Arrays
from edge_monitor.base.errors import UserError
from edge_monitor.builtin import locate
from edge_monitor.config.machine import Component, Machine, load_machine
from edge_monitor.config.settings import Asset

FORMAT = 2
READABLE_FORMATS = (1, 2)  # The second has only gained parts, such as the models of modes.
MANIFEST = "manifest.json"
SCRIPT = "network.torchscript"
WEIGHTS = "weights.safetensors"
LEARNT = "learnt.npz"
BAND_POINTS = 300  # The healthy band of a sensor has this many at most.
ANOMALY = "anomaly"  # This stands in place of an architecture, for a model with no network.

ModelKind = Literal["classifier", "anomaly", "untrained"]
KINDS: dict[str, ModelKind] = {kind: kind for kind in get_args(ModelKind)}


class Input(msgspec.Struct, frozen=True, omit_defaults=True):
    """One sensor as the network takes it: `points` per window, scaled as in training."""

    sensor: str
    points: int
    mean: float
    std: float
    hold: float = 0.0  # A sensor with few samples in a window keeps its value for so many seconds.


class Mode(msgspec.Struct, frozen=True):
    """One way in which the machine runs, such as a recipe. It has a model of its own."""

    name: str  # It is empty if the machine has only one.
    tags: dict[str, float]  # The mode tags have these values. Without any, the signals tell it.


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    machine: Machine
    architecture: str
    network_per_component: bool = False
    inputs: list[Input]  # They are in the order of the network's input, the fastest first.
    simulated: bool
    # An anomaly model keeps here the components that recordings are labelled with.
    labelled: dict[str, Component] | None = None
    modes: list[
        Mode
    ] = []  # With none, the bundle is itself the model, of windows that do not vary.
    training: dict[str, Any]  # This is a record for people to read.
    sha256: dict[str, str] = {}

    @property
    def kind(self) -> ModelKind:
        """`architecture` holds the name of a classifier's network, or else the kind itself."""
        if not self.architecture:
            return "untrained"
        return KINDS.get(self.architecture, "classifier")


class Bundle(NamedTuple):
    manifest: Manifest
    script: bytes
    weights: bytes
    learnt: Arrays  # This is all but the network: the limits, profile, template and so on.
    by_mode: Sequence["Bundle"] = ()  # Each of the manifest's modes has one.

    @property
    def name(self) -> str:
        """The machine's name and a digest that tells one training from another."""
        if self.manifest.kind == "untrained":
            return f"{self.manifest.machine.name}@untrained"
        learnt = b"".join(array.tobytes() for array in self.learnt.values())
        learnt += "".join(each.name for each in self.by_mode).encode()
        return f"{self.manifest.machine.name}@{_digest(self.weights + learnt)[:8]}"

    @property
    def needs_marks(self) -> bool:
        """Whether no sensor shows where its cycles start."""
        limits = [self.part(f"pattern{n}").get("limit", 0) for n in range(len(self.manifest.modes))]
        is_found = self.part("template") or (limits and min(limits) > 0)
        return not (self.manifest.machine.window.hop or is_found)

    @property
    def cycles_vary(self) -> bool:
        return not self.part("habits").get("is_regular", True)

    def part(self, name: str) -> Arrays:
        """The learnt arrays whose keys begin with `name/`, by the rest of their keys."""
        prefix = f"{name}/"
        return {
            key.removeprefix(prefix): array
            for key, array in self.learnt.items()
            if key.startswith(prefix)
        }


def write_bundle(bundle: Bundle, path: Path) -> None:
    # It is renamed into place, so that a daemon never meets half a bundle.
    draft = path.with_name(f"{path.name}.part")
    with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        _write_folder(bundle, archive, "")
    draft.replace(path)


def read_bundle(name_or_path: str) -> Bundle:
    path = locate(name_or_path, ".bundle")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_folder(path, archive, "")
    except OSError as error:
        raise UserError(f"cannot read the bundle {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError) as error:
        raise UserError(
            f"{path} is not a whole model bundle ({error}); `edge-monitor train` writes one"
        ) from None


def _write_folder(bundle: Bundle, archive: zipfile.ZipFile, folder: str) -> None:
    learnt = io.BytesIO()
    np.savez(learnt, allow_pickle=False, **bundle.learnt)
    files = {SCRIPT: bundle.script, WEIGHTS: bundle.weights, LEARNT: learnt.getvalue()}
    digests = {name: _digest(data) for name, data in files.items()}
    manifest = msgspec.structs.replace(bundle.manifest, sha256=digests)
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest))
    for name, data in files.items():
        archive.writestr(folder + name, data)
    for number, each in enumerate(bundle.by_mode):
        _write_folder(each, archive, f"{folder}mode{number}/")


def _read_folder(path: Path, archive: zipfile.ZipFile, folder: str) -> Bundle:
    text = archive.read(folder + MANIFEST)
    if (version := msgspec.json.decode(text, type=dict)["format"]) not in READABLE_FORMATS:
        raise UserError(
            f"{path} has bundle format {version} and this release reads up to format {FORMAT}; "
            "upgrade Edge Monitor"
        )
    manifest = msgspec.json.decode(text, type=Manifest)
    files = {name: archive.read(folder + name) for name in (SCRIPT, WEIGHTS, LEARNT)}
    for name, data in files.items():
        if _digest(data) != manifest.sha256.get(name):
            raise UserError(f"{path}: {name} does not match its checksum; copy the bundle again")
    if manifest.kind == "classifier" and not (files[SCRIPT] or manifest.modes):
        raise UserError(
            f"{path} holds a model of the kind {manifest.architecture!r}, which this release does "
            "not know; upgrade Edge Monitor"
        )
    learnt = dict(np.load(io.BytesIO(files[LEARNT])))
    by_mode = [_read_folder(path, archive, f"{folder}mode{n}/") for n in range(len(manifest.modes))]
    return Bundle(manifest, files[SCRIPT], files[WEIGHTS], learnt, by_mode)


def bundle_of(settings: Asset) -> Bundle:
    """An asset that is only recorded gets a bundle with its machine, and nothing learnt."""
    if not settings.machine:
        return read_bundle(settings.model)
    machine = load_machine(settings.machine)
    inputs = []
    for name, sensor in machine.sensors.items():
        # It asks for a point a second at most, so that any rate will do.
        points = max(1, round(machine.window.seconds * min(sensor.hz, 1)))
        inputs.append(Input(name, points, mean=0, std=1))
    machine = msgspec.structs.replace(machine, components={})
    manifest = Manifest(
        machine=machine, architecture="", inputs=inputs, simulated=False, training={}
    )
    return Bundle(manifest, b"", b"", {})


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
