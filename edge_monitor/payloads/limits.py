"""What every format must keep to."""

from edge_monitor.config.machine import MAX_HZ

MAX_BYTES = 1 << 20
MAX_SAMPLES = 1 << 16  # A block has at most this many.
LONGEST_BLOCK = 600  # This is in seconds.
LATEST_TIME = 1e11  # This is the year 5138. Today's time in milliseconds is beyond it.
# The years 2001 and 2103, in epoch seconds.
LIKELY_FROM = 1e9
LIKELY_UNTIL = 4.2e9

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


class Malformed(Exception):
    """The message cannot be used. The text says why."""


def likely_unit(stamp: float) -> str | None:
    """The unit in which the stamp is a time of this century."""
    for unit, per_second in PER_SECOND.items():
        if LIKELY_FROM <= stamp / per_second < LIKELY_UNTIL:
            return unit
    return None


def check_time(stamp: float, unit: str = "s") -> None:
    if LIKELY_FROM <= stamp / PER_SECOND[unit] < LIKELY_UNTIL:
        return
    if likely := likely_unit(stamp):
        raise Malformed(
            f"the time {stamp:.0f} is probably in {UNIT_NAMES[likely]}, "
            f"where epoch {UNIT_NAMES[unit]} are expected"
        )
    if not 0 <= stamp / PER_SECOND[unit] < LATEST_TIME:
        raise Malformed(f"{stamp:.6g} is no time; send epoch {UNIT_NAMES[unit]}")


def check_block(samples: int, hz: float, native_hz: float) -> None:
    least = min(native_hz, 1 / LONGEST_BLOCK)
    if not least <= hz <= MAX_HZ:
        raise Malformed(f"hz is {hz:g}; it must be from {least:.2g} to {MAX_HZ:g}")
    if not 0 < samples <= MAX_SAMPLES or samples > max(1, hz * LONGEST_BLOCK):
        raise Malformed(
            f"a block of {samples} samples at {hz:g} Hz; "
            f"send 1 to {MAX_SAMPLES} samples that span at most {LONGEST_BLOCK} s"
        )
