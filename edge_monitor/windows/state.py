"""Where an aligner has got to: all that it cannot work out again from the latest samples."""

import msgspec

NEVER = -1e18  # JSON has no infinity


class AlignerState(msgspec.Struct, frozen=True):
    timeline: int
    clock: float = NEVER
    origins: list[float] = []
    done: float = NEVER  # windows have been cut up to here
    last_start: float = NEVER
    starts: list[tuple[float, bool]] = []  # of cycles still to be cut, and whether each is doubtful
    searched: float = NEVER
    hints: list[float] = []
