"""What training found out about its own model, on runs that it held back."""

from typing import Any, NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle

UNCOMMON = 2  # A window is uncommon beyond this many times the common distance.


class Calibration(NamedTuple):
    # The weights that make a confidence a probability:
    # (all sensors or some left out, network or linear path, component).
    trust: Doubles
    # Distances from the profile. Nearly all windows are within `common`, and beyond `usual`
    # something is wrong with the data or new about the machine.
    usual: float
    common: float
    # Remoteness. Beyond `familiar` the network starts to lose its say. An uncommon window beyond
    # `remote` is at an operating point that training did not cover.
    familiar: float
    remote: float
    most_left_out: int  # So many sensors may be left out. Bundles store it by this name.
    # For each component, the share of held-back windows that the leading path gets wrong.
    errors: Doubles = np.zeros(0)

    @classmethod
    def of(cls, bundle: Bundle) -> "Calibration":
        learnt = bundle.part("calibration")
        fields: Any = {name: each if each.ndim else each.item() for name, each in learnt.items()}
        return cls(**fields)

    def weights(self, with_all_sensors: bool) -> list[list[float]]:
        """For each component, the weight of the network and that of the linear path."""
        weights: list[list[float]] = self.trust[0 if with_all_sensors else 1].T.tolist()
        return weights

    def is_uncommon(self, novelty: float) -> bool:
        return novelty > 1 or novelty * self.usual > UNCOMMON * self.common
