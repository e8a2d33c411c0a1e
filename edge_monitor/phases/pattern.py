"""What the cycles of one mode look like, and how much each of their phases may stretch.

A pattern is a usual cycle, with one *place* for each of its frames. Its *edges* are the moments at
which the signals change sharply, and a *phase* lasts from one edge to the next. The time before the
first edge is the *lead*, and that after the last is the *tail*.

Each mode has a pattern. It may also have *variants*, for the cycles that a known fault or hot oil
changes so much that other edges show. Their common shapes are as long as their mode's own.
"""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Arrays, Doubles, Flags, Floats
from edge_monitor.config.bundle import Bundle
from edge_monitor.phases.frames import Guides

NO_LIMIT = -1.0  # No match is within this limit, which is for signals that cannot show a cycle.

# Bundles store the fields of these classes by their names.


class Places(NamedTuple):
    """Each array has a column for each place."""

    means: Floats  # Each feature has a row, in this and in the spreads.
    spreads: Floats
    penalties: Floats  # It costs this much to stay for another frame, or to pass within one.
    pause_costs: Floats  # A frame of a pause costs this. It is infinite where training had none.

    @property
    def levels(self) -> Floats:
        """(guide, place)"""
        return self.means[: len(self.means) // 2]


class Edges(NamedTuple):
    times: Doubles  # These are seconds into the usual cycle.
    shapes: Doubles  # (guide, edge, step): the signal around the edge
    misfits: Doubles  # (guide, edge): how far from 1 its correlation with that shape usually is


class Pattern(NamedTuple):
    places: Places
    edges: Edges
    seconds: float  # The usual cycle, and so the common shape, lasts this long.
    limit: float  # A match that costs more than this is no cycle.
    slope_limit: float  # The same holds for a match by the slopes alone.
    waits: Flags  # In these phases the machine stands still, for as long as it is left to.
    mode: int = 0

    @property
    def knots(self) -> Doubles:
        """The start, the edges and the end of the usual cycle."""
        return np.concatenate([[0.0], self.edges.times, [self.seconds]])


class Habits(NamedTuple):
    """What happens around a machine's cycles."""

    longest: float  # Hardly any cycle of training took more seconds from its mark to its end.
    falls_silent: bool  # The source sends nothing between cycles.
    waits_between: bool  # The machine stands between cycles as it does at their start or end.
    usual_hole: float  # A quarter of the cycles lack the first guide for so many seconds.
    is_regular: bool  # Every cycle takes the same time.


class Patterns(NamedTuple):
    """All that is needed to follow a machine's cycles."""

    guides: Guides
    known: Sequence[Pattern]  # Each mode's own has the mode's number, and the variants follow.
    habits: Habits

    def as_arrays(self) -> Arrays:
        parts = {"guides": self.guides._asdict(), "habits": self.habits._asdict()}
        for number, pattern in enumerate(self.known):
            parts[f"places{number}"] = pattern.places._asdict()
            parts[f"edges{number}"] = pattern.edges._asdict()
            parts[f"pattern{number}"] = {
                "seconds": pattern.seconds,
                "limit": pattern.limit,
                "slope_limit": pattern.slope_limit,
                "waits": pattern.waits,
                "mode": pattern.mode,
            }
        return {
            f"{part}/{name}": np.asarray(value)
            for part, values in parts.items()
            for name, value in values.items()
        }


def load_patterns(bundle: Bundle) -> Patterns | None:
    """None for sliding windows, and for cycles of one mode that do not vary."""

    def fields(part: str) -> Arrays:
        """A single number becomes a plain one again."""
        return {name: x if x.ndim else x.item() for name, x in bundle.part(part).items()}

    if not bundle.part("guides"):
        return None
    known = [
        Pattern(
            Places(**fields(f"places{number}")),
            Edges(**fields(f"edges{number}")),
            **fields(f"pattern{number}"),  # type: ignore[arg-type]
        )
        for number in takewhile(lambda number: bundle.part(f"pattern{number}"), count())
    ]
    guides = Guides(**fields("guides"))  # type: ignore[arg-type]
    return Patterns(guides, known, Habits(**fields("habits")))  # type: ignore[arg-type]
