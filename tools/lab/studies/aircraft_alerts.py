"""Stream simulated aircraft runs through the daemon's intake, model and alert rules.

Reports false alerts on healthy runs, the delay after each fault's onset, and the mildest aperture
that is still caught. Only the broker is left out.
"""

import argparse
import itertools
import tempfile
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np
import structlog

from edge_monitor.config.bundle import ANOMALY
from edge_monitor.config.settings import Asset, Config
from edge_monitor.daemon.models import load_models
from edge_monitor.protocol.messages import Alert
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation.aircraft import Aircraft
from edge_monitor.simulation.scenario import Fault, run_cycles
from lab.bench import Bench

DEADLINE = 15  # An alert is due this many seconds after the onset.
TRIALS = 20


class Pipeline:
    def __init__(self, model: str, seed: int) -> None:
        self._model = load_models(Config({"a": Asset(model)}))["a"]
        self._seeds = ([seed, 1_000_000 + run] for run in itertools.count())
        self.rng = np.random.default_rng(seed)

    def run(self, faults: list[Fault], cycles: int) -> list[tuple[float, Alert]]:
        """A new aircraft and a new daemon. Returns each alert with its time in seconds."""
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), self._model, Asset(""))
            recorded = run_cycles(Aircraft(next(self._seeds)), faults)
            machine = self._model.manifest.machine
            for number, cycle in zip(range(cycles), recorded, strict=False):
                bench.send(cycle_messages(cycle, 0, number * cycle.seconds, machine))
            bench.close()
        alerts = [msgspec.json.decode(e.payload, type=Alert) for e in bench.published if e.is_alert]
        return [(datetime.fromisoformat(alert.time).timestamp(), alert) for alert in alerts]

    def delay(self, name: str, size: float) -> float:
        """From an onset at a random moment to the first alert. Infinite if that one is wrong."""
        onset = 1 + self.rng.random()
        for t, alert in self.run([Fault(name, size, size, onset)], 4)[:1]:
            if alert.state in (name, ANOMALY) and t > onset * Aircraft.seconds:
                return t - onset * Aircraft.seconds
        return np.inf


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="sim-aircraft")
    parser.add_argument("--seed", type=int, default=0)


def run(options: argparse.Namespace) -> None:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    pipeline = Pipeline(options.model, options.seed)

    false_alerts = sum(len(pipeline.run([], 20)) for _ in range(100))
    print(f"10 healthy hours (100 runs of 6 minutes): {false_alerts} alerts", flush=True)
    for name, degradation in Aircraft.degradations.items():
        typical = degradation.states[name]
        sizes = np.linspace(typical - 0.5, typical + 0.5, TRIALS)
        delays = [pipeline.delay(name, size) for size in sizes]
        caught = [delay for delay in delays if delay < np.inf] or [np.nan]
        step = 0.1 if name == "filter_clogged" else -0.1  # This leads towards health.
        mildest = np.nan
        size = typical + 5 * step
        while degradation.state(size) and all(
            pipeline.delay(name, size) <= DEADLINE for _ in range(TRIALS)
        ):
            mildest = size
            size = round(size + step, 1)
        print(
            f"{name:<19} alerted in {np.isfinite(delays).sum()} of {TRIALS} runs; "
            f"delay: median {np.median(caught):.1f} s, longest {max(caught):.1f} s; "
            f"mildest caught within {DEADLINE} s in all {TRIALS} runs: {mildest:g} mm",
            flush=True,
        )
