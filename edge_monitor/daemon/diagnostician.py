"""Turns windows into the messages to publish. It blocks, so it runs off the event loop."""

from collections import defaultdict
from pathlib import Path

import structlog
import torch

from edge_monitor.alerts import Alerts
from edge_monitor.bundle import read_bundle
from edge_monitor.config import Config
from edge_monitor.daemon.intake import Work
from edge_monitor.inference.model import Model
from edge_monitor.inference.torchscript import choose_device
from edge_monitor.messages import Alert, Message
from edge_monitor.mqtt import topics
from edge_monitor.store import Store
from edge_monitor.windows.aligner import Window
from edge_monitor.windows.ring import warm_up

log = structlog.get_logger()


class Diagnostician:
    def __init__(self, config: Config) -> None:
        """Loads each model once, however many assets use it, and warms it up."""
        self.device = choose_device(config.device)
        self.store = Store(Path(config.state_dir))
        # The networks are small: more threads would spin, and take the core that intake needs.
        torch.set_num_threads(1)
        warm_up()
        loaded = {}
        for path in dict.fromkeys(settings.model for settings in config.assets.values()):
            loaded[path] = model = Model(read_bundle(path), self.device)
            model.warm_up()
            log.info(
                "model loaded",
                model=model.name,
                architecture=model.manifest.architecture,
                trained_on="simulation" if model.manifest.simulated else "recordings",
                device=self.device.type,
            )
        self.models = {asset: loaded[settings.model] for asset, settings in config.assets.items()}
        self._alerts = {
            asset: Alerts(self.models[asset].manifest.machine, settings, self.store.latest(asset))
            for asset, settings in config.assets.items()
        }

    def process(self, work: Work) -> list[tuple[str, Message]]:
        """(topic, message) pairs, in the order of the work. Alerts are stored before they leave."""
        batches = defaultdict(list)
        for asset, item in work:
            if isinstance(item, Window):
                batches[self.models[asset]].append((asset, item))
        diagnoses = {model: iter(model.diagnose(batch)) for model, batch in batches.items()}
        outgoing: list[tuple[str, Message]] = []
        for asset, item in work:
            if not isinstance(item, Window):
                outgoing.append((topics.pong(asset), item))
                continue
            diagnosis = next(diagnoses[self.models[asset]])
            outgoing.append((topics.diagnosis(asset), diagnosis))
            for alert in self._alerts[asset].update(diagnosis):
                log.info(f"alert {alert.event}", message=alert.message, severity=alert.severity)
                outgoing.append((topics.alert(asset, alert.component), alert))
        self.store.add(message for _, message in outgoing if isinstance(message, Alert))
        return outgoing
