"""The table of decoders. Each format in config/formats.toml names one of them."""

import contextlib
from collections.abc import Callable

from edge_monitor.config.formats import PRESETS, Format, Mapping, with_preset
from edge_monitor.payloads.decoder import Decoder
from edge_monitor.payloads.influx import LineProtocol
from edge_monitor.payloads.limits import MAX_BYTES, Malformed
from edge_monitor.payloads.mapped import MappedJson
from edge_monitor.payloads.native import Float32, NativeJson
from edge_monitor.payloads.number import BareNumber


def _sparkplug(mapping: Mapping, filters: list[str]) -> Decoder:
    from edge_monitor.payloads.sparkplug import Sparkplug  # Protobuf is slow to import.

    return Sparkplug(mapping, filters)


DECODERS: dict[str, Callable[[Mapping, list[str]], Decoder]] = {
    "native": NativeJson,
    "float32": Float32,
    "json": MappedJson,
    "influx": LineProtocol,
    "number": BareNumber,
    "sparkplug": _sparkplug,
}


def make_decoder(format: Format, mapping: Mapping, filters: list[str]) -> Decoder:
    preset = with_preset(format, mapping)
    return DECODERS[preset.decoder](preset, filters)


def guess_format(topic: str, payload: bytes) -> Format | None:
    for format in PRESETS:
        with contextlib.suppress(Malformed):
            if make_decoder(format, Mapping(), []).recognizes(topic, payload[:MAX_BYTES]):
                return format
    return None
