"""Whether enough of a window arrived to judge it."""

from collections import defaultdict
from collections.abc import Sequence

from edge_monitor.arrays import Integers
from edge_monitor.bundle import Input
from edge_monitor.messages import Status

# Shares of one sensor's window: 6 s and 2 s of a 60 s cycle. One point may always be bridged.
MOST_MISSING = 0.1
LONGEST_GAP = 1 / 30


def assess(
    inputs: Sequence[Input], seconds: float, missing: Integers, longest_gap: Integers
) -> tuple[Status, list[str]]:
    """A window's status and the reasons for it, from the points that each input lacked."""
    if not missing.any():
        return "ok", []
    status: Status = "degraded"
    sensors = defaultdict(list)
    for each, lacking, gap in zip(inputs, missing, longest_gap, strict=True):
        if not lacking:
            continue
        amount = f"{lacking / each.points * seconds:.3g} s of {seconds:g} s missing"
        share = max(lacking / MOST_MISSING, gap / LONGEST_GAP) / each.points
        if lacking == each.points:
            status, reason = "no_verdict", "no usable data"
        elif lacking > 1 and share > 1:
            status, reason = "no_verdict", f"{amount}, too much to bridge"
        else:
            reason = f"{amount}, bridged"
        sensors[reason].append(each.sensor)
    return status, [f"{', '.join(names)}: {reason}" for reason, names in sensors.items()]
