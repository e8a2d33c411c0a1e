"""What /metrics shows. It is read off the pipeline at each scrape, and costs nothing between."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from edge_monitor.config.machine import DATA
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.daemon.stages import STAGES
from edge_monitor.protocol.messages import SEVERITIES


def make_registry(pipeline: Pipeline) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(STAGES)
    registry.register(_Readings(pipeline))
    return registry


class _Readings(Collector):
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def collect(self) -> Iterator[Metric]:
        pipeline = self._pipeline
        messages = _counter("messages", "Messages taken from the broker", "asset")
        for asset, feed in pipeline.intake.feeds.items():
            messages.add_metric([asset], feed.messages)
        dropped = _counter("dropped", "Messages left out", "topic", "reason")
        for labels, count in pipeline.intake.drops.counts.copy().items():
            dropped.add_metric(labels, count)
        windows = _counter(
            "windows", "Windows, by the status of their diagnosis", "asset", "status"
        )
        severity = _gauge(
            "severity",
            "Of the alert: 0 ok, 1 advisory, 2 warning, 3 critical",
            "asset",
            "component",
        )
        handled = _gauge(
            "handled", "1 if the alert is acknowledged or shelved", "asset", "component"
        )
        for asset, model in pipeline.models.items():
            for status in ("ok", "degraded", "no_verdict", "idle", "recording"):
                if (count := pipeline.diagnostician.windows[asset, status]) or status in (
                    "ok",
                    "no_verdict",
                ):
                    windows.add_metric([asset, status], count)
            seen = pipeline.picture.assets.get(asset)
            for component in (*model.machine.components, DATA):
                alert = seen.alerts.get(component) if seen else None
                severity.add_metric(
                    [asset, component], SEVERITIES.index(alert.severity) if alert else 0
                )
                handled.add_metric(
                    [asset, component], bool(alert and (alert.shelved or alert.acknowledged))
                )
        yield from (messages, dropped, windows, severity, handled)
        for name, meaning, value in (
            ("outbox_messages", "Messages that wait for the broker", len(pipeline.outbox)),
            ("broker_connected", "1 while it is subscribed and can publish", pipeline.online),
            ("problems", "How many its status lists", len(pipeline.status().problems)),
            ("reload_ok", "0 after a reload that was refused", not pipeline.not_reloaded.text),
        ):
            yield GaugeMetricFamily(f"edge_monitor_{name}", meaning, value)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"edge_monitor_{name}", meaning, labels=labels)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"edge_monitor_{name}", meaning, labels=labels)
