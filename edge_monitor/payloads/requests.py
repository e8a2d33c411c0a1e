"""Commands and pings."""

from typing import TypeVar

import msgspec

from edge_monitor.payloads.limits import Malformed
from edge_monitor.protocol.messages import Command, Ping

T = TypeVar("T", Command, Ping)


def decode_request(payload: bytes, shape: type[T]) -> T:
    if len(payload) > 8192:
        raise Malformed("larger than the limit of 8 KiB")
    try:
        return msgspec.json.decode(payload, type=shape)
    except (ValueError, RecursionError) as error:
        raise Malformed(str(error)) from None
