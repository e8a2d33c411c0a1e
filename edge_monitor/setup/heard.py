"""What was heard of one sensor, and whether a model can work with that."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edge_monitor.config.bundle import Bundle, Input
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.entries import Samples
from edge_monitor.windows.grid import FASTEST, SLOWEST


@dataclass
class Heard:
    sizes: dict[float, int] = field(default_factory=dict)  # Each block's size is under its time.
    declared_hz: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    ahead: float = -math.inf  # Its quickest message was so many seconds ahead of the host's clock.

    def add(self, samples: Samples, now: float) -> None:
        values = np.frombuffer(samples.block, np.float32)
        self.sizes[samples.t] = len(values)
        self.declared_hz = samples.hz
        finite = values[np.isfinite(values)]
        if len(finite):
            self.low = min(self.low, finite.min())
            self.high = max(self.high, finite.max())
        last_sample = samples.t + (len(values) - 1) / samples.hz
        self.ahead = max(self.ahead, last_sample - now)

    @property
    def has_values(self) -> bool:
        return self.low <= self.high

    @property
    def rate(self) -> float | None:
        first = min(self.sizes)
        last = max(self.sizes)
        if first == last:
            return self.declared_hz if self.sizes[last] > 1 else None
        return (sum(self.sizes.values()) - self.sizes[last]) / (last - first)


class Finding(NamedTuple):
    summary: str  # It goes into the table.
    advice: str = ""  # It continues a sentence that begins with the sensor's name.


def judge_sensor(
    heard: Heard, needs: Input, bundle: Bundle, settings: Asset, usual_ahead: float
) -> Finding:
    if not heard.has_values:
        advice = "has only null or bad values; check the sensor, and `good` in the mapping"
        return Finding("no values", advice)
    rate = heard.rate
    if rate and not settings.hold_seconds:
        least = needs.points / bundle.manifest.machine.window.seconds
        if rate < SLOWEST * least:
            advice = f"send {least:g}, or set `hold` if only changes are sent"
            return Finding("too slow", f"comes at {rate:.3g} Hz; {advice}")
        sends_blocks = max(heard.sizes.values()) > 1
        if sends_blocks and not SLOWEST < rate / heard.declared_hz < FASTEST:
            advice = f"that are read as {heard.declared_hz:g}; give their `hz`"
            return Finding("wrong rate", f"has blocks at {rate:.3g} Hz {advice}")
    lead = heard.ahead - usual_ahead
    if rate and abs(lead) > settings.lateness:
        advice = "set its clock, or raise `lateness`"
        return Finding("out of step", f"is {lead:+.1f} s off the other sensors; {advice}")
    if _is_out_of_range(heard, needs, bundle):
        advice = "check its unit, or give its tag a `scale` and `offset`"
        return Finding("out of range", f"averaged {needs.mean:.4g} in training; {advice}")
    return Finding("ok")


def _is_out_of_range(heard: Heard, needs: Input, bundle: Bundle) -> bool:
    limits = bundle.part("limits")
    if not limits:
        return False
    number = bundle.manifest.inputs.index(needs)
    low = limits["low"][number] * needs.std + needs.mean
    high = limits["high"][number] * needs.std + needs.mean
    return bool(heard.high < low or heard.low > high)
