"""What training found out about its own model, on runs that it held back."""

from typing import NamedTuple

from edge_monitor.base.arrays import Doubles


class Calibration(NamedTuple):
    # The weights that make a confidence a probability:
    # (all sensors or some left out, network or linear path, component).
    trust: Doubles
    # Distances from the profile. Beyond `usual`, something is wrong with the data.
    usual: float
    common: float
    # Remoteness. Beyond `familiar` the network starts to lose its say, and beyond both `remote`
    # and twice `common` the machine is at an operating point that training did not cover.
    familiar: float
    remote: float
    most_left_out: int  # sensors
