"""Decision trees on a cycle's durations, peaks and levels, for faults that are a matter of limits.

A controller rejects a cycle whose peak is a little too high, or whose step ends a little too soon.
Neither a network nor a linear model learns such a limit from a few examples, and trees do.
"""

from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats, Integers
from edge_monitor.config.bundle import Bundle
from edge_monitor.windows.measures import Measures


class Forest(NamedTuple):
    """The nodes of all trees lie end to end. Bundles store the arrays by these names."""

    roots: Integers
    columns: Integers  # Each node compares this column of a summary
    limits: Doubles  # with this limit.
    children: Integers  # (node, within or above the limit). A leaf is its own child.
    shares: Floats  # (node, state), of one component's states

    def vote(self, measures: Measures) -> Floats:
        """Each state's share of the votes, for one window."""
        summary = summarize(measures)
        nodes = self.roots
        while True:
            is_above = summary[self.columns[nodes]] > self.limits[nodes]
            following = self.children[nodes, is_above.astype(int)]
            if (following == nodes).all():
                shares: Floats = self.shares[nodes].mean(0)
                return shares
            nodes = following


def summarize(measures: Measures) -> Floats:
    """For one window, or with a row for each of many."""
    return np.concatenate([measures.level, measures.swing], axis=-1, dtype=np.float32)


def load_forests(bundle: Bundle) -> dict[int, Forest]:
    """By the number of the component. Most have none."""
    parts = [bundle.part(f"forest{n}") for n in range(len(bundle.manifest.machine.components))]
    return {component: Forest(**part) for component, part in enumerate(parts) if part}
