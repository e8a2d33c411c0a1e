"""Loads the configured models."""

from collections.abc import Iterable

import structlog
import torch

from edge_monitor.bundle import read_bundle
from edge_monitor.config import Config
from edge_monitor.inference.model import Model
from edge_monitor.inference.torchscript import choose_device

log = structlog.get_logger()


def load_models(config: Config, loaded: Iterable[Model] = ()) -> dict[str, Model]:
    """By asset. Each is loaded and warmed once, however many assets use it."""
    device = choose_device(config.device)
    # The networks are small: more threads would spin, and take the core that intake needs.
    torch.set_num_threads(1)
    known = [model for model in set(loaded) if model.device == device]
    by_path = {}
    for path in dict.fromkeys(settings.model for settings in config.assets.values()):
        bundle = read_bundle(path)
        model = next((each for each in known if each.manifest == bundle.manifest), None)
        if not model:
            model = Model(bundle, device)
            model.warm_up()
            log.info(
                "model loaded",
                model=model.name,
                architecture=model.manifest.architecture,
                trained_on="simulation" if model.manifest.simulated else "recordings",
                device=model.device.type,
            )
        by_path[path] = model
    for settings in config.assets.values():
        settings.windowing(by_path[settings.model].manifest.machine)  # raises on a needless hop
    return {asset: by_path[settings.model] for asset, settings in config.assets.items()}
