"""Where an aligner has got to: all that it cannot work out again from the latest samples."""

import msgspec

NEVER = -1e18  # JSON has no infinity


class AlignerState(msgspec.Struct, frozen=True):
    """The state of the live timeline. An earlier one is rebuilt from the sample log alone."""

    timeline: int
    clock: float = NEVER
    origins: list[float] = []  # where the timeline began, and where it last resumed
    done: float = NEVER  # windows have been cut up to here
    last_start: float = NEVER  # of the last cycle that was cut
    starts: list[tuple[float, bool]] = []  # of cycles still to be cut, and whether each is doubtful
    searched: float = NEVER  # the cycle lock has tried every start before this
    hints: list[float] = []  # the marks that the cycle lock has not reached
    reported: list[tuple[float, float]] = []  # the stretches of time that have had their windows
