"""The readings of the host's clocks, which are passed to code that reads no clock itself."""

from typing import NamedTuple


class Now(NamedTuple):
    wall: float  # This is for people to read.
    steady: float  # Shelves expire by this, so that a step of the host's clock does not move them.
