"""The shapes of the dashboard's charts, in a box of 1000 by 100 that the page stretches."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Floats
from edge_monitor.config.bundle import BAND_POINTS, Bundle
from edge_monitor.protocol.messages import Diagnosis, SensorHealth, format_time
from edge_monitor.store.recorder import Recorded
from edge_monitor.views.fleet import AssetState, VerdictRun
from edge_monitor.views.web.bands import healthy_bands
from edge_monitor.windows.normalizer import average_down

WIDTH = 1000
HEIGHT = 100
MARGIN = 4  # This is left free above and below a signal.
NARROWEST_PIECE = 2
SHORTEST_SCALE_SECONDS = 1e-3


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
    low: str  # This and `high` are the ends of its scale.
    high: str
    line: str  # This and `band` are SVG paths.
    band: str
    marks: list[Mark]


def signal_charts(asset: AssetState, window: Recorded | None, bundle: Bundle) -> list[Chart]:
    """The sensors that speak for a fault come first, and then those in trouble."""
    if not window:
        return []
    bands = healthy_bands(window, bundle)
    charts = [
        _chart(name, sensor.unit, asset, window, bands.get(name))
        for name, sensor in bundle.manifest.machine.sensors.items()
    ]

    def order(chart: Chart) -> tuple[bool, bool]:
        is_sound = not chart.health or chart.health.status == "good"
        return not chart.marks, is_sound

    return sorted(charts, key=order)


def _chart(
    sensor: str, unit: str, asset: AssetState, window: Recorded, band: Floats | None
) -> Chart:
    """`band` has two rows: the lower and the upper edge of the healthy windows in training."""
    samples = np.frombuffer(window.streams.get(sensor, b""), np.float32)
    points = BAND_POINTS if band is None else band.shape[1]
    line = np.empty(min(len(samples), points), np.float32)
    average_down(samples.copy(), line)
    shown = np.concatenate([line[np.isfinite(line)], [] if band is None else band.ravel()])
    low, high = (float(shown.min()), float(shown.max())) if len(shown) else (0.0, 0.0)
    outline = ""
    if band is not None:
        lower_edge, upper_edge = band
        outline = _path(upper_edge, low, high) + _path(lower_edge, low, high, closing=True)
    return Chart(
        sensor=sensor,
        unit=unit,
        health=asset.health.sensors.get(sensor) if asset.health else None,
        low=_scale_label(low, high - low),
        high=_scale_label(high, high - low),
        line=_path(line, low, high),
        band=outline,
        marks=[*_marks(sensor, asset.diagnosis, window)],
    )


def _marks(sensor: str, diagnosis: Diagnosis | None, window: Recorded) -> Iterator[Mark]:
    if not diagnosis or diagnosis.start != format_time(window.start):
        return
    per_second = WIDTH / window.seconds
    for component, verdict in diagnosis.components.items():
        if verdict.evidence and sensor in verdict.evidence.sensors:
            start, end = verdict.evidence.seconds
            width = (end - start) * per_second
            yield Mark(component, verdict.severity or "", start * per_second, width)


def _scale_label(value: float, span: float) -> str:
    """Two digits of the span are enough to tell the ends of a scale apart."""
    digits = 1 - math.floor(math.log10(span or 1))
    return f"{round(value, digits):zg}"


def _path(values: Floats, low: float, high: float, closing: bool = False) -> str:
    """The line is broken where a value is missing. A `closing` one runs back, and ends a shape."""
    # A flat signal is drawn in the middle. The product keeps its missing values missing.
    shares = (values - low) / (high - low) if high > low else values * 0 + 0.5
    xs = np.linspace(0, WIDTH, len(values))
    ys = HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * shares
    points = list(zip(xs.tolist(), ys.tolist(), strict=True))
    if closing:
        points.reverse()
    pen_is_down = closing
    commands = []
    for x, y in points:
        if not math.isnan(y):
            commands.append(f"{'L' if pen_is_down else 'M'}{x:.0f} {y:.1f}")
        pen_is_down = not math.isnan(y)
    if closing:
        commands.append("Z")
    return "".join(commands)


class Strip(NamedTuple):
    component: str
    pieces: list[tuple[VerdictRun, float, float]]  # Each has its left edge and its width.


def state_strips(asset: AssetState) -> tuple[list[Strip], str, str]:
    """Give each component's verdicts on one scale of time, and that scale's two ends."""
    histories = [runs for runs in asset.verdict_runs.values() if runs]
    if not histories:
        return [], "", ""
    # Where a component has forgotten its oldest verdicts, the others are cut to match.
    cut_at = [runs[0].start for runs in histories if len(runs) == runs.maxlen]
    first = max(cut_at, default=min(runs[0].start for runs in histories))
    last = max(runs[-1].end for runs in histories)
    origin = _epoch(first)
    per_second = WIDTH / max(_epoch(last) - origin, SHORTEST_SCALE_SECONDS)

    def pieces(runs: Iterable[VerdictRun]) -> Iterator[tuple[VerdictRun, float, float]]:
        for run in runs:
            left = max(0, _epoch(run.start) - origin) * per_second
            right = (_epoch(run.end) - origin) * per_second
            if right > 0:
                yield run, round(left, 1), round(max(right - left, NARROWEST_PIECE), 1)

    return [Strip(name, [*pieces(runs)]) for name, runs in asset.verdict_runs.items()], first, last


def _epoch(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
