"""The formats with one sensor to a topic: our own JSON, and the same packed as float32."""

import math
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from edge_monitor.payloads.limits import Malformed, check_time
from edge_monitor.payloads.rows import read_json

PACKED = struct.Struct("<df")  # the time and the rate, which is 0 for the native one

Block = tuple[float, float | None, bytes]  # the first sample's time, any rate, and float32 samples


class Mark(msgspec.Struct, gc=False):
    t: float


class Samples(Mark, gc=False):
    v: float | list[float | None] | None
    hz: float | None = None


_samples, _mark = msgspec.json.Decoder(Samples), msgspec.json.Decoder(Mark)


def decode_json(payload: bytes) -> Block:
    message = read_json(payload, _samples)
    values = message.v
    return message.t, message.hz, pack(values if type(values) is list else (values,))


def decode_float32(payload: bytes) -> Block:
    if len(payload) < PACKED.size or len(payload) % 4:
        raise Malformed(f"{len(payload)} bytes are not a header of 12 and whole float32 samples")
    t, hz = PACKED.unpack_from(payload)
    return t, hz or None, payload[PACKED.size :]


def decode_mark(payload: bytes, packed: bool) -> float:
    t: float = decode_float32(payload)[0] if packed else read_json(payload, _mark).t
    check_time(t)
    return t


def pack(values: Sequence[Any]) -> bytes:
    """What is no number is missing. What is too large for float32 is infinite, and so is too."""
    try:
        return _packer(len(values))(*values)
    except (struct.error, OverflowError):
        return array("f", [*map(as_number, values)]).tobytes()


@lru_cache(256)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}f").pack


def as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
