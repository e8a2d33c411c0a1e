"""From a message's bytes to samples, a cycle mark or a ping."""

import json
from typing import TypeVar

import msgspec
import numpy as np

from edge_monitor.arrays import Doubles
from edge_monitor.machine import MAX_HZ
from edge_monitor.messages import Ping

MOST_BYTES = 1 << 20
MOST_SAMPLES = 1 << 16
LONGEST_BLOCK = 600  # seconds
LATEST_TIME = 1e11  # the year 5138; today's time in milliseconds is beyond it


class Malformed(Exception):
    """The message cannot be used. The text says why."""


class Stamped(msgspec.Struct, gc=False):
    t: float


class Samples(Stamped, gc=False):
    v: float | list[float | None] | None
    hz: float | None = None


S = TypeVar("S", bound=Stamped)
_samples = msgspec.json.Decoder(Samples)
_mark = msgspec.json.Decoder(Stamped)


def decode_samples(payload: bytes, native_hz: float) -> tuple[float, float, Doubles]:
    """The first sample's time, the rate, and the values with NaN for each missing one."""
    message = _decode(payload, _samples)
    hz = native_hz if message.hz is None else message.hz
    block = np.array(message.v, np.float64, ndmin=1)
    if not 0 < hz <= MAX_HZ:
        raise Malformed(f"hz is {hz:g}; it must be above 0 and at most {MAX_HZ:g}")
    if not 0 < len(block) <= MOST_SAMPLES or len(block) > hz * LONGEST_BLOCK:
        raise Malformed(
            f"a block of {len(block)} samples at {hz:g} Hz; "
            f"send 1 to {MOST_SAMPLES} samples that span at most {LONGEST_BLOCK} s"
        )
    return message.t, hz, block


def decode_mark(payload: bytes) -> float:
    return _decode(payload, _mark).t


def decode_ping(payload: bytes) -> str:
    try:
        return msgspec.json.decode(payload[:1024], type=Ping).request
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from None


def _decode(payload: bytes, decoder: msgspec.json.Decoder[S]) -> S:
    if len(payload) > MOST_BYTES:
        raise Malformed(f"{len(payload)} bytes, where at most {MOST_BYTES} are accepted")
    try:
        try:
            message = decoder.decode(payload)
        except msgspec.DecodeError:
            # Not JSON, strictly; but gateways write NaN, and that should cost one sample only.
            message = msgspec.convert(json.loads(payload), decoder.type)
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not JSON: {error}") from None
    if not 0 <= message.t < LATEST_TIME:
        raise Malformed(f"t is {message.t:.0f}, {_likely_unit(message.t)}; send epoch seconds")
    return message


def _likely_unit(t: float) -> str:
    for scale, unit in ((1e3, "milliseconds"), (1e6, "microseconds"), (1e9, "nanoseconds")):
        if 0 < t / scale < LATEST_TIME:
            return f"probably in {unit}"
    return "which is no time"
