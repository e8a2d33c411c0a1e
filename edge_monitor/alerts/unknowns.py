"""Tells when a component has been `unknown` for long, although its machine gets verdicts.

Each component has a count, which rises by one with an unknown verdict and falls by one with any
other. So it reaches its top only while most verdicts are unknown.
"""

from collections.abc import Collection, Iterable, Mapping

from edge_monitor.config.machine import UNKNOWN
from edge_monitor.protocol.messages import Verdict

LONG_UNKNOWN = 8  # The count's top is this many cycles, or window lengths.


class UnknownCounts:
    def __init__(self, components: Iterable[str], switches: Collection[str], overlap: int) -> None:
        self._switches = switches
        self._counts = dict.fromkeys(components, 0)
        self._top = LONG_UNKNOWN * overlap

    @property
    def long_unknown(self) -> list[str]:
        return [name for name, count in self._counts.items() if count == self._top]

    def are_all_unknown(self, verdicts: Mapping[str, Verdict]) -> bool:
        """A switch is known from its one reading, so it does not show that a machine is judged."""
        return all(
            verdict.state == UNKNOWN or name in self._switches for name, verdict in verdicts.items()
        )

    def count(self, component: str, is_unknown: bool) -> None:
        if is_unknown:
            self._counts[component] = min(self._counts[component] + 1, self._top)
        elif self._counts[component]:
            self._counts[component] -= 1

    def is_long_unknown(self, component: str) -> bool:
        return self._counts[component] == self._top

    def is_judged_again(self, component: str) -> bool:
        """The count must have halved, so that a few verdicts among unknown ones are no news."""
        return self._counts[component] <= self._top / 2

    def save(self) -> dict[str, int]:
        return {name: count for name, count in self._counts.items() if count}

    def restore(self, counts: Mapping[str, int]) -> None:
        for name in self._counts.keys() & counts.keys():
            self._counts[name] = min(counts[name], self._top)
