"""Finds the sensors of a cycle that disagree with its start, by the edges that no fault moves."""

from collections.abc import Sequence

import numpy as np

from edge_monitor.windows.ring import Stream
from edge_monitor.windows.template import Template, outline_mismatch, running_sums

LEAST_SKEW = 1 / 1700  # of a cycle: 0.035 s of a minute

Skews = dict[int, float]  # by input, the share of a cycle by which it is late


def suspect_skews(
    template: Template, rates: Sequence[float], streams: Sequence[Stream], left_out: frozenset[int]
) -> list[Skews]:
    """The corrections worth trying. `rates` are the native ones."""
    suspicions = []
    for i, sensor in enumerate(template.sensors.tolist()):
        padded, margin, _ = streams[sensor]
        if not margin or sensor in left_out:
            continue
        sums, length = running_sums(padded), float(len(padded) - 2 * margin)
        mismatch = outline_mismatch(sums, np.array([float(margin)]), length, template.outlines[i])
        start = template.match_edges(i, int(mismatch.argmin()), sums, 2 * margin + 1, length)
        if start is not None and abs(skew := (start - margin) / length) >= LEAST_SKEW:
            # Sensors of one native rate usually share a data logger, and so its clock.
            alike = [other for other, rate in enumerate(rates) if rate == rates[sensor]]
            suspicions += [dict.fromkeys(alike, skew), {sensor: skew}]
    return suspicions
