"""Turns whatever a message gives as values into float32 samples."""

import math
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np


def pack(values: Sequence[Any]) -> bytes:
    """What is no number becomes NaN, and what is too large for float32 becomes infinite."""
    try:
        return _packer(len(values))(*values)
    except (struct.error, OverflowError):
        return array("f", [as_number(value) for value in values]).tobytes()


def pack_array(values: np.ndarray[Any, Any]) -> bytes:
    with np.errstate(all="ignore"):
        return values.astype(np.float32).tobytes()


def as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


@lru_cache(256)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}f").pack
