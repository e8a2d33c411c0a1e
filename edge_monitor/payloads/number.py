"""A bare number, with one tag to a topic and no time of its own."""

from edge_monitor.payloads.decoder import Decoded, RowDecoder
from edge_monitor.payloads.limits import Malformed

WORDS = {b"true": 1, b"false": 0, b"null": None}


class BareNumber(RowDecoder):
    def decode(self, topic: str, payload: bytes, arrival: float) -> Decoded:
        text = payload.strip().strip(b'"').lower()
        try:
            value = WORDS[text] if text in WORDS else float(text)
        except ValueError:
            raise Malformed(f"{payload[:40]!r} is not a number with a decimal point") from None
        return Decoded([(arrival, topic, value)])
