"""The part of an asset's configuration that says how to read its messages."""

import re
import string
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, structs

from edge_monitor.config.machine import Rate
from edge_monitor.config.tomlfile import Seconds, Table, read_toml

Format = Literal[
    "native", "json", "kepware", "telegraf", "siemens", "opcua", "neuron", "umh",
    "influx", "number", "float32", "sparkplug",
]  # fmt: skip
Paths = str | list[str]  # of which the first that is there counts


class Tag(Table, frozen=True):
    sensor: str
    scale: Annotated[float, Meta(ge=-1e30, le=1e30)] = 1.0
    offset: Annotated[float, Meta(ge=-1e30, le=1e30)] = 0.0
    hz: Rate | None = None

    @classmethod
    def of(cls, written: "str | Tag") -> "Tag":
        return cls(written) if isinstance(written, str) else written


class Mapping(Table, frozen=True):
    """Where things are in a message. None leaves it to the format."""

    rows: str | None = None
    bad_rows: str | None = None
    name: str | None = None
    value: Paths | None = None
    time: Paths | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    quality: Paths | None = None
    good: list[bool | int | str] | None = None

    def __post_init__(self) -> None:
        if self.name and not any(field for _, field, _, _ in string.Formatter().parse(self.name)):
            raise ValueError(
                f"name is {self.name!r}; put a field in braces, as in '{{{self.name}}}'"
            )


class Preset(Mapping, frozen=True):
    hold: Seconds = 0


@cache
def presets() -> dict[str, Preset]:
    return read_toml(Path(__file__).with_suffix(".toml"), dict[str, Preset])


def with_preset(format: Format, mapping: Mapping) -> Mapping:
    given = {key: value for key, value in structs.asdict(mapping).items() if value is not None}
    return structs.replace(presets()[format], **given)


def check_filter(topic: str, format: Format) -> None:
    if not re.fullmatch(r"(([^+#/\0]*|\+)/)*([^+#/\0]*|[+#])", topic) or not 0 < len(topic) < 4096:
        raise ValueError(f"{topic!r} is no topic filter; + and a final # must be whole levels")
    if format == "sparkplug" and not re.fullmatch(
        r"spBv1\.0/[^+#/]+/[^#/]+/[^+#/]+(/[^/]+)?", topic
    ):
        raise ValueError(
            f"{topic!r} names no edge node; write spBv1.0/GROUP/+/NODE, or NODE/DEVICE"
        )
