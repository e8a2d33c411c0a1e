"""Where an aligner has got to: all that it cannot work out again from the latest samples."""

import msgspec

NEVER = -1e18  # JSON has no infinity.


class AlignerState(msgspec.Struct, frozen=True):
    """The state of the live timeline. An earlier one is rebuilt from the sample log alone."""

    timeline: int
    clock: float = NEVER
    origins: list[float] = []  # The timeline began, and last resumed, at these times.
    done: float = NEVER  # Windows have been cut up to here.
    last_start: float = NEVER  # The last cycle that was cut began here.
    starts: list[tuple[float, bool]] = []  # These cycles are still to be cut. True is doubtful.
    searched: float = NEVER  # The cycle lock has tried every start before this.
    hints: list[float] = []  # The cycle lock has not reached these marks.
    reported: list[tuple[float, float]] = []  # These stretches of time have had their windows.
