"""What a format's decoder gives, and the JSON reading that several share."""

import json
from collections.abc import Callable
from typing import Any

import msgspec

from edge_monitor.payloads.limits import Malformed

# The time in epoch seconds, the tag, and a value or a block of them. A missing one is None.
Row = tuple[float, str, Any]
# From the topic, the payload and the time of arrival.
Decoder = Callable[[str, bytes, float], list[Row]]


def read_json(payload: bytes, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        try:
            return decoder.decode(payload)
        except msgspec.DecodeError:
            # Not JSON, strictly; but gateways write NaN, and that should cost one sample only.
            return msgspec.convert(json.loads(payload.decode("utf-8-sig")), decoder.type)
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not JSON: {error}") from None
