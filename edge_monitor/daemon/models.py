"""Loads the configured models."""

from collections.abc import Iterable

import structlog

from edge_monitor.config.bundle import Bundle, bundle_of
from edge_monitor.config.settings import Config, Device
from edge_monitor.inference.model import Model, open_model

log = structlog.get_logger()


def load_models(config: Config, loaded: Iterable[Model] = ()) -> dict[str, Model]:
    """Returns each asset's model. One that is `loaded` already, or shared, is not loaded again."""
    # A network that has fallen back from the GPU gets another try there.
    reusable = [model for model in set(loaded) if not model.problems]
    by_path: dict[str, Model] = {}
    models = {}
    for asset, settings in config.assets.items():
        path = settings.model or settings.machine
        if path not in by_path:
            model = _open(bundle_of(settings), config.device, reusable)
            if model not in reusable:
                _warm_up(model)  # By now the bundle's bytes have been freed.
            by_path[path] = model
        models[asset] = by_path[path]
        settings.check_against(models[asset].manifest.machine)
    return models


def _open(bundle: Bundle, device: Device, reusable: list[Model]) -> Model:
    for model in reusable:
        if model.manifest == bundle.manifest and model.wanted_device == device:
            return model
    return open_model(bundle, device)


def _warm_up(model: Model) -> None:
    log.info("warming up; the first start compiles, which takes longer", model=model.name)
    model.warm_up()
    manifest = model.manifest
    if manifest.kind != "untrained":
        log.info(
            "model loaded",
            model=model.name,
            architecture=manifest.architecture,
            trained_on="simulation" if manifest.simulated else "recordings",
            device=model.device,
        )
