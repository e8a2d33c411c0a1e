"""What /metrics shows. It is read from the daemon at each scrape, and costs nothing in between."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_monitor.config.machine import DATA
from edge_monitor.protocol.messages import SEVERITIES
from edge_monitor.views.web.daemon_view import DaemonView

PREFIX = "edge_monitor_"
# These series exist from the start, so that a rule can take their rate.
ALWAYS_COUNTED = ("ok", "no_verdict")


class Scrape(Collector):
    """The daemon at one moment. It is taken on the event loop, and rendered on another thread."""

    def __init__(self, daemon: DaemonView) -> None:
        self._snapshot = daemon.snapshot()
        self._models = dict(daemon.models)
        self._alerts = {name: dict(asset.alerts) for name, asset in daemon.fleet.assets.items()}

    def render(self, timings: Collector) -> bytes:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(timings)
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._counts()
        yield from self._alert_states()
        online = self._snapshot.status.status == "online"
        for name, meaning, value in (
            ("outbox_messages", "Messages that wait for the broker", self._snapshot.unsent),
            ("broker_connected", "1 while it is subscribed and can publish", online),
            ("problems", "How many its status lists", len(self._snapshot.status.problems)),
            ("reload_ok", "0 after a reload that was refused", not self._snapshot.reload_refused),
        ):
            yield GaugeMetricFamily(PREFIX + name, meaning, value)

    def _counts(self) -> Iterator[Metric]:
        messages = _counter("messages", "Messages taken from the broker", "asset")
        for asset, count in self._snapshot.counts.messages.items():
            messages.add_metric([asset], count)
        yield messages

        dropped = _counter("dropped", "Messages left out", "topic", "reason")
        for labels, count in self._snapshot.counts.dropped.items():
            dropped.add_metric(labels, count)
        yield dropped

        meaning = "Windows, by the status of their diagnosis"
        windows = _counter("windows", meaning, "asset", "status")
        zeros = {(asset, status): 0 for asset in self._models for status in ALWAYS_COUNTED}
        for (asset, status), count in (zeros | self._snapshot.counts.windows).items():
            if asset in self._models:
                windows.add_metric([asset, status], count)
        yield windows

    def _alert_states(self) -> Iterator[Metric]:
        labels = ("asset", "component")
        meaning = "Of the alert: 0 ok, 1 advisory, 2 warning, 3 critical"
        severity = _gauge("severity", meaning, *labels)
        handled = _gauge("handled", "1 if the alert is acknowledged or shelved", *labels)
        for asset, model in self._models.items():
            for component in (*model.machine.components, DATA):
                alert = self._alerts.get(asset, {}).get(component)
                level = SEVERITIES.index(alert.severity) if alert else 0
                is_handled = bool(alert and (alert.shelved or alert.acknowledged))
                severity.add_metric([asset, component], level)
                handled.add_metric([asset, component], is_handled)
        yield severity
        yield handled


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(PREFIX + name, meaning, labels=labels)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(PREFIX + name, meaning, labels=labels)
