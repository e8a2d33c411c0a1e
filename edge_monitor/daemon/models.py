"""Loads the configured models."""

from collections.abc import Iterable

import structlog
import torch

from edge_monitor.config.bundle import Bundle, bundle_of
from edge_monitor.config.settings import Config
from edge_monitor.inference.model import Model, open_model
from edge_monitor.inference.torchscript import choose_device

log = structlog.get_logger()


def load_models(config: Config, loaded: Iterable[Model] = ()) -> dict[str, Model]:
    """By asset. Each is loaded and warmed once, however many assets use it."""
    device = choose_device(config.device)
    # The networks are small: more threads would spin, and take the core that intake needs.
    torch.set_num_threads(1)
    known = [model for model in set(loaded) if model.device == device.type]
    by_path, models = dict[str, Model](), {}
    for asset, settings in config.assets.items():
        if (path := settings.model or settings.machine) not in by_path:
            by_path[path] = model = _open(bundle_of(settings), device, known)
            if model not in known:
                _warm(model)  # only now, when the bundle's bytes have been freed
        models[asset] = by_path[path]
        settings.check_against(models[asset].manifest.machine)
    return models


def _open(bundle: Bundle, device: torch.device, known: list[Model]) -> Model:
    same = (model for model in known if model.manifest == bundle.manifest)
    return next(same, None) or open_model(bundle, "cuda" if device.type == "cuda" else "cpu")


def _warm(model: Model) -> None:
    log.info("warming up; the first start compiles, which takes longer", model=model.name)
    model.warm_up()
    if architecture := model.manifest.architecture:
        origin = "simulation" if model.manifest.simulated else "recordings"
        facts = {"architecture": architecture, "trained_on": origin, "device": model.device}
        log.info("model loaded", model=model.name, **facts)
