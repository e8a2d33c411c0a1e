"""What every format must keep to."""

from edge_monitor.config.machine import MAX_HZ

MAX_BYTES = 1 << 20
MAX_SAMPLES = 1 << 16  # of a block
LONGEST_BLOCK = 600  # seconds
LATEST_TIME = 1e11  # the year 5138; today's time in milliseconds is beyond it

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


class Malformed(Exception):
    """The message cannot be used. The text says why."""


def likely_unit(stamp: float) -> str | None:
    """The one in which it falls between the years 2001 and 2103."""
    return next((unit for unit, n in PER_SECOND.items() if 1e9 <= stamp / n < 4.2e9), None)


def check_time(stamp: float, unit: str = "s") -> None:
    if 1e9 <= stamp / PER_SECOND[unit] < 4.2e9:
        return
    if (likely := likely_unit(stamp)) and likely != unit:
        raise Malformed(
            f"the time {stamp:.0f} is probably in {UNIT_NAMES[likely]}, "
            f"where epoch {UNIT_NAMES[unit]} are expected"
        )
    if not 0 <= stamp / PER_SECOND[unit] < LATEST_TIME:
        raise Malformed(f"{stamp:.6g} is no time; send epoch {UNIT_NAMES[unit]}")


def check_block(samples: int, hz: float, native_hz: float) -> None:
    if not (least := min(native_hz, 1 / LONGEST_BLOCK)) <= hz <= MAX_HZ:
        raise Malformed(f"hz is {hz:g}; it must be from {least:.2g} to {MAX_HZ:g}")
    if not 0 < samples <= MAX_SAMPLES or samples > max(1, hz * LONGEST_BLOCK):
        raise Malformed(
            f"a block of {samples} samples at {hz:g} Hz; "
            f"send 1 to {MAX_SAMPLES} samples that span at most {LONGEST_BLOCK} s"
        )
