"""The formats with one sensor to a topic: our own JSON, and the same packed as float32."""

import struct

import msgspec

from edge_monitor.base.arrays import SAMPLE_BYTES
from edge_monitor.payloads.decoder import Block, BlockDecoder, read_json
from edge_monitor.payloads.limits import Malformed, likely_unit
from edge_monitor.payloads.values import pack

HEADER = struct.Struct("<df")  # The time, and the rate or 0 for the sensor's own.
SAMPLE = struct.Struct("f")
FLOAT32_MAX = 3.4e38


class Mark(msgspec.Struct, gc=False):
    t: float


class Samples(Mark, gc=False):
    v: float | list[float | None] | None
    hz: float | None = None


_samples = msgspec.json.Decoder(Samples)
_mark = msgspec.json.Decoder(Mark)


class NativeJson(BlockDecoder):
    def decode(self, payload: bytes) -> Block:
        try:
            message = _samples.decode(payload)  # This spares a sound message one call.
        except (ValueError, RecursionError):
            message = read_json(payload, _samples)
        values = message.v
        if type(values) is float and -FLOAT32_MAX < values < FLOAT32_MAX:
            return message.t, message.hz, SAMPLE.pack(values)  # This is quicker than `pack`.
        return message.t, message.hz, pack(values if type(values) is list else (values,))

    def decode_mark(self, payload: bytes) -> float:
        mark: Mark = read_json(payload, _mark)
        return mark.t


class Float32(BlockDecoder):
    def decode(self, payload: bytes) -> Block:
        if len(payload) < HEADER.size or len(payload) % SAMPLE_BYTES:
            raise Malformed(
                f"{len(payload)} bytes are not a header of 12 and whole float32 samples"
            )
        t, hz = HEADER.unpack_from(payload)
        return t, hz or None, payload[HEADER.size :]

    def decode_mark(self, payload: bytes) -> float:
        t, _, _ = self.decode(payload)
        return t

    def recognizes(self, topic: str, payload: bytes) -> bool:
        return likely_unit(self.decode_mark(payload)) == "s"
