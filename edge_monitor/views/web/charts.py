"""The shapes of the dashboard's charts, in a box of 1000 by 100 that the page stretches."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.config.bundle import BAND_POINTS, Bundle
from edge_monitor.protocol.messages import SensorHealth, format_time
from edge_monitor.store.recorder import Recorded
from edge_monitor.views.fleet import AssetState, VerdictRun
from edge_monitor.windows.normalizer import average_down

WIDTH, HEIGHT = 1000, 100


class Mark(NamedTuple):
    """The part of a signal that spoke for a fault."""

    component: str
    severity: str
    x: float
    width: float


class Chart(NamedTuple):
    sensor: str
    unit: str
    health: SensorHealth | None
    low: str  # the ends of its scale
    high: str
    line: str  # SVG paths
    band: str
    marks: list[Mark]


def signal_charts(asset: AssetState, window: Recorded | None, bundle: Bundle) -> list[Chart]:
    """The sensors that speak for a fault come first, and then those in trouble."""
    if not window:
        return []
    diagnosis = asset.diagnosis
    verdicts = (
        diagnosis.components if diagnosis and diagnosis.start == format_time(window.start) else {}
    )
    bands, charts = bundle.part("band"), []
    for name, sensor in bundle.manifest.machine.sensors.items():
        samples, band = np.frombuffer(window.streams.get(name, b""), np.float32), bands.get(name)
        line = np.empty(
            min(len(samples), BAND_POINTS if band is None else band.shape[1]), np.float32
        )
        average_down(samples.copy(), line)
        shown = np.concatenate([line[np.isfinite(line)], [] if band is None else band.ravel()])
        low, high = (shown.min(), shown.max()) if len(shown) else (0, 0)
        outline = (
            "" if band is None else _path(band[1], low, high) + _path(band[0], low, high, True)
        )
        marks = [
            Mark(
                component,
                v.severity or "",
                *(WIDTH / window.seconds * np.diff([0, *v.evidence.seconds])),
            )
            for component, v in verdicts.items()
            if v.evidence and name in v.evidence.sensors
        ]
        health = asset.health.sensors.get(name) if asset.health else None
        digits = 1 - math.floor(math.log10(high - low or 1))  # two of them tell the ends apart
        scale = [f"{round(float(end), digits) + 0:g}" for end in (low, high)]
        charts.append(
            Chart(
                name,
                sensor.unit,
                health,
                scale[0],
                scale[1],
                _path(line, low, high),
                outline,
                marks,
            )
        )
    return sorted(charts, key=lambda c: (not c.marks, not c.health or c.health.status == "good"))


def _path(values: Floats, low: float, high: float, back: bool = False) -> str:
    """Broken where a value is missing. Drawn `back`, it closes the path before it."""
    shares = (values - low) / (high - low) if high > low else values * 0 + 0.5
    xs, ys = np.linspace(0, WIDTH, len(values)), HEIGHT * (0.96 - 0.92 * shares)
    step, joined, parts = -1 if back else 1, back, []
    for x, y in zip(xs[::step].tolist(), ys[::step].tolist(), strict=True):
        if y == y:
            parts.append(f"{'L' if joined else 'M'}{x:.0f} {y:.1f}")
        joined = y == y
    return "".join(parts) + "Z" * back


class Strip(NamedTuple):
    component: str
    pieces: list[tuple[VerdictRun, float, float]]  # with where each begins and how wide it is


def state_strips(asset: AssetState) -> tuple[list[Strip], str, str]:
    """On one scale of time, and that scale's two ends."""
    every = [spells for spells in asset.spells.values() if spells]
    if not every:
        return [], "", ""
    # Where a component has forgotten its oldest verdicts, the others are cut to match.
    forgetful = [spells[0].start for spells in every if len(spells) == spells.maxlen]
    first = max(forgetful, default=min(spells[0].start for spells in every))
    last = max(spells[-1].end for spells in every)

    def pieces(spells: Iterable[VerdictRun]) -> Iterator[tuple[VerdictRun, float, float]]:
        origin, length = _epoch(first), max(_epoch(last) - _epoch(first), 1e-3)
        for spell in spells:
            a, b = (max(0, _epoch(t) - origin) / length * WIDTH for t in (spell.start, spell.end))
            if b > 0:
                yield spell, round(a, 1), round(max(b - a, 2), 1)

    return [Strip(name, [*pieces(spells)]) for name, spells in asset.spells.items()], first, last


def _epoch(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
