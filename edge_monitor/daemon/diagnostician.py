"""Turns windows into the messages to publish. It blocks, so it runs off the event loop."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import structlog
import torch

from edge_monitor.alerts import Alerts
from edge_monitor.bundle import read_bundle
from edge_monitor.config import Config
from edge_monitor.daemon.intake import Work
from edge_monitor.health import assess_health, is_news, silent_health
from edge_monitor.inference.model import Judgement, Model
from edge_monitor.inference.torchscript import choose_device
from edge_monitor.messages import Alert, Health, Message, format_time
from edge_monitor.mqtt import topics
from edge_monitor.store import Store
from edge_monitor.windows.aligner import Silence, Window

log = structlog.get_logger()

Outgoing = Iterator[tuple[str, Message]]


class Diagnostician:
    def __init__(self, config: Config) -> None:
        """Loads each model once, however many assets use it, and warms it up."""
        self.device = choose_device(config.device)
        self.store = Store(Path(config.state_dir))
        # The networks are small: more threads would spin, and take the core that intake needs.
        torch.set_num_threads(1)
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
            asset: Alerts(
                asset, self.models[asset].manifest.machine, settings, self.store.latest(asset)
            )
            for asset, settings in config.assets.items()
        }
        self._health: dict[str, Health] = {}

    def process(self, work: Work) -> list[tuple[str, Message]]:
        """(topic, message) pairs, in the order of the work. Alerts are stored before they leave."""
        batches = defaultdict(list)
        for asset, item in work:
            if isinstance(item, Window):
                batches[self.models[asset]].append(item)
        judgements = {model: iter(model.judge(batch)) for model, batch in batches.items()}
        outgoing: list[tuple[str, Message]] = []
        for asset, item in work:
            if isinstance(item, Window):
                outgoing += self._on_window(asset, item, next(judgements[self.models[asset]]))
            elif isinstance(item, Silence):
                health = silent_health(asset, format_time(time.time()), self.models[asset].sensors)
                outgoing += self._report(health, self._alerts[asset].on_health(health))
            else:
                outgoing.append((topics.pong(asset), item))
        self.store.add(message for _, message in outgoing if isinstance(message, Alert))
        return outgoing

    def _on_window(self, asset: str, window: Window, judgement: Judgement) -> Outgoing:
        model, alerts = self.models[asset], self._alerts[asset]
        diagnosis = model.diagnosis(asset, window, judgement)
        if judgement.finding != "idle":
            yield topics.diagnosis(asset), diagnosis
        if judgement.finding != "aborted":  # which says nothing about the sensors
            health = assess_health(
                asset, diagnosis.end, model.sensors, judgement, self._health.get(asset)
            )
            yield from self._report(
                health, alerts.on_diagnosis(diagnosis) + alerts.on_health(health)
            )

    def _report(self, health: Health, alerts: list[Alert]) -> Outgoing:
        if is_news(health, self._health.get(health.asset)):
            self._health[health.asset] = health
            yield topics.health(health.asset), health
        for alert in alerts:
            log.info(f"alert {alert.event}", message=alert.message, severity=alert.severity)
            yield topics.alert(alert.asset, alert.component), alert
