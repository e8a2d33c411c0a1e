"""From a message's bytes to samples, a cycle mark, a command or a ping."""

import json
import warnings
from typing import TypeVar

import msgspec
import numpy as np

from edge_monitor.arrays import Floats
from edge_monitor.limits import LONGEST_BLOCK, MOST_BYTES, MOST_SAMPLES
from edge_monitor.machine import MAX_HZ
from edge_monitor.messages import Command, Ping

LATEST_TIME = 1e11  # the year 5138; today's time in milliseconds is beyond it

# A value beyond float32 becomes infinite, and so counts as missing.
warnings.filterwarnings("ignore", "overflow encountered in cast", module=__name__)


class Malformed(Exception):
    """The message cannot be used. The text says why."""


class Stamped(msgspec.Struct, gc=False):
    t: float


class Samples(Stamped, gc=False):
    v: float | list[float | None] | None
    hz: float | None = None


T = TypeVar("T")
S = TypeVar("S", bound=Stamped)
_samples = msgspec.json.Decoder(Samples)
_mark = msgspec.json.Decoder(Stamped)


def decode_samples(payload: bytes, native_hz: float) -> tuple[float, float, Floats]:
    """The first sample's time, the rate, and the values with NaN for each missing one."""
    message = _decode(payload, _samples)
    hz = native_hz if message.hz is None else message.hz
    block = np.array(message.v, np.float32, ndmin=1)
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
    return _decode_short(payload, Ping).request


def decode_command(payload: bytes) -> Command:
    return _decode_short(payload, Command)


def _decode_short(payload: bytes, shape: type[T]) -> T:
    if len(payload) > 8192:
        raise Malformed("larger than the limit of 8 KiB")
    try:
        return msgspec.json.decode(payload, type=shape)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from None


def _decode(payload: bytes, decoder: msgspec.json.Decoder[S]) -> S:
    if len(payload) > MOST_BYTES:
        raise Malformed(f"larger than the limit of {MOST_BYTES >> 20} MiB")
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
