"""A recording in memory: cycles of equal length that follow one another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_monitor.arrays import Floats, Integers
from edge_monitor.errors import UserError


@dataclass(frozen=True)
class Recording:
    seconds: float  # of one cycle
    streams: dict[str, Floats]  # per sensor, (cycle, sample)
    labels: Integers | None = None  # (cycle, component): the index of the true state
    simulated: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    @staticmethod
    def join(parts: Sequence["Recording"]) -> "Recording":
        first = parts[0]
        streams = {s: np.concatenate([part.streams[s] for part in parts]) for s in first.streams}
        labels = [part.labels for part in parts if part.labels is not None]
        return replace(first, streams=streams, labels=np.concatenate(labels) if labels else None)

    def hz(self, sensor: str) -> float:
        return float(self.streams[sensor].shape[1] / self.seconds)

    def require_labels(self) -> Integers:
        if self.labels is None:
            raise UserError("the recording has no labels; add a profile.txt with a row per cycle")
        return self.labels

    def take(self, cycles: slice | Integers) -> "Recording":
        if isinstance(cycles, slice) and max(cycles.start + 1, cycles.stop or 0) > len(self):
            raise UserError(
                f"the recording has {len(self)} cycles, so --cycles must lie within 0:{len(self)}"
            )
        return replace(
            self,
            streams={sensor: stream[cycles] for sensor, stream in self.streams.items()},
            labels=None if self.labels is None else self.labels[cycles],
        )
