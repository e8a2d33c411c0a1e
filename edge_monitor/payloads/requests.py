"""Commands and pings."""

from typing import TypeVar

import msgspec

from edge_monitor.payloads.limits import Malformed
from edge_monitor.protocol.messages import Command, Ping

T = TypeVar("T", Command, Ping)

MAX_REQUEST_BYTES = 8 << 10


def decode_request(payload: bytes, shape: type[T]) -> T:
    if len(payload) > MAX_REQUEST_BYTES:
        raise Malformed(f"larger than the limit of {MAX_REQUEST_BYTES >> 10} KiB")
    try:
        return msgspec.json.decode(payload, type=shape)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from None
