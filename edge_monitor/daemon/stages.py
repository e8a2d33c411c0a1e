"""How long each stage of the pipeline takes over a batch."""

from prometheus_client import Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

STAGES = Histogram(
    "edge_monitor_stage_seconds",
    "Time that a stage takes over one batch",
    ["stage"],
    buckets=(0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
    registry=None,
)
INTAKE = STAGES.labels("intake")
QUEUE = STAGES.labels("queue")
INFERENCE = STAGES.labels("inference")
COMMIT = STAGES.labels("commit")
PUBLISH = STAGES.labels("publish")
