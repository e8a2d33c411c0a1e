"""The two kinds of decoder, one of which each payload format implements."""

import json
from abc import ABC, abstractmethod
from typing import Any

import msgspec

from edge_monitor.config.formats import Mapping
from edge_monitor.payloads.limits import Malformed

# The time in epoch seconds, the tag, and a value or a block of them. A missing value is None.
Row = tuple[float, str, Any]
# The time of the first sample, the rate if the message declares one, and float32 samples.
Block = tuple[float, float | None, bytes]


class Decoded(msgspec.Struct, gc=False):
    """One message. Only a format with a session, such as Sparkplug, has more to say than rows."""

    rows: list[Row]
    lost: bool = False  # Messages before this one have gone missing.
    stored_until: float | None = None  # The time of the newest row that is flagged as history.
    sent: float = 0.0  # The gateway's time when it sent such rows.
    memory: bytes | None = None  # What `recall` is to be given after a restart, if it has changed.
    ask_for_birth_on: str = ""  # The topic on which the gateway is to be asked for its tags.
    needs_birth: bool = False  # Nothing of it can be read until the gateway has named its tags.


class RowDecoder(ABC):
    """For formats in which a message can hold any tags. An instance reads one asset's messages."""

    def __init__(self, mapping: Mapping, filters: list[str]) -> None:
        self.filters = filters  # A format may need more topics than were configured.

    @abstractmethod
    def decode(self, topic: str, payload: bytes, arrival: float) -> Decoded:
        """Raises Malformed. `arrival` is the time for rows that bring none."""

    def recall(self, memory: bytes) -> None:  # noqa: B027
        """Most formats keep nothing from one message to the next."""

    def recognizes(self, topic: str, payload: bytes) -> bool:
        """Whether a message of unknown format looks like this one. It may raise Malformed."""
        return any(value is not None for _, _, value in self.decode(topic, payload, 0.0).rows)


class BlockDecoder(ABC):
    """For formats in which the topic names the sensor. These are quicker, as they make no rows."""

    def __init__(self, mapping: Mapping, filters: list[str]) -> None:
        self.filters = filters

    @abstractmethod
    def decode(self, payload: bytes) -> Block:
        """Raises Malformed."""

    @abstractmethod
    def decode_mark(self, payload: bytes) -> float:
        """The time of a cycle's start. Raises Malformed."""

    def recognizes(self, topic: str, payload: bytes) -> bool:
        """Whether a message of unknown format looks like this one. It may raise Malformed."""
        self.decode(payload)
        return True


Decoder = RowDecoder | BlockDecoder


def read_json(payload: bytes, decoder: msgspec.json.Decoder[Any]) -> Any:
    try:
        try:
            return decoder.decode(payload)
        except msgspec.DecodeError:
            # Strict JSON has no NaN, but gateways write it, and that should cost one sample only.
            return msgspec.convert(json.loads(payload.decode("utf-8-sig")), decoder.type)
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"not JSON: {error}") from None
