"""The part of an asset's configuration that says how to read its messages.

Whatever passes the checks here can be given to a decoder, so a reload cannot stop the daemon.
"""

import re
import string
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import msgspec
import tomli
from msgspec import Meta, structs

from edge_monitor.config.machine import Rate
from edge_monitor.config.tomlfile import Seconds, Table

Paths = str | list[str]  # The first path that a message has is the one that counts.

MAX_TOPIC_LENGTH = 4095
TOPIC_FILTER = r"(([^+#/\0]*|\+)/)*([^+#/\0]*|[+#])"
SPARKPLUG_NODE = r"spBv1\.0/[^+#/]+/[^#/]+/[^+#/]+(/[^/]+)?"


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
        _check_paths("rows", self.rows, gives_rows=True)
        _check_paths("bad_rows", self.bad_rows, gives_rows=True)
        _check_paths("value", self.value)
        _check_paths("time", self.time)
        _check_paths("quality", self.quality)
        if self.name:
            fields = [part.field for part in split_name(self.name) if part.field]
            if not fields:
                raise ValueError(
                    f"name is {self.name!r}; put a field in braces, as in '{{{self.name}}}'"
                )
            _check_paths("name", fields)

    def given(self) -> dict[str, object]:
        return {key: value for key, value in structs.asdict(self).items() if value is not None}


class Preset(Mapping, frozen=True):
    """A table of formats.toml, which explains the keys."""

    decoder: str = "json"
    takes: tuple[str, ...] = Mapping.__struct_fields__
    name_fields: tuple[str, ...] = ("*",)
    hold: Seconds = 0


class NamePart(NamedTuple):
    text: str
    field: str  # It follows the text in braces, and is empty if nothing follows.


def split_name(name: str) -> list[NamePart]:
    advice = "write each field in a pair of braces, as in '{device}/{tag}'"
    try:
        parsed = list(string.Formatter().parse(name))
    except ValueError:
        raise ValueError(f"name is {name!r}, in which a brace has no partner; {advice}") from None
    parts = []
    for text, field, after_colon, conversion in parsed:
        if after_colon and field and field.startswith("tags."):
            field = f"{field}:{after_colon}"  # The key of a line protocol tag may have a colon.
        elif field == "" or after_colon or conversion:
            raise ValueError(f"name is {name!r}; {advice}, with nothing else between them")
        parts.append(NamePart(text, field or ""))
    return parts


def split_paths(paths: Paths | None) -> list[list[str]]:
    """The keys along each path."""
    listed = [paths] if isinstance(paths, str) else paths or []
    return [path.split(".") for path in listed if path]


def _check_paths(setting: str, paths: Paths | None, gives_rows: bool = False) -> None:
    for keys in split_paths(paths):
        problem = f"{setting} has the path {'.'.join(keys)!r}"
        if "" in keys or "?" in keys:
            raise ValueError(f"{problem}; write keys with one dot between them")
        if not gives_rows and "*" in keys:
            raise ValueError(f"{problem}; `*` is only for rows and bad_rows")


PRESETS = msgspec.convert(
    tomli.loads(Path(__file__).with_suffix(".toml").read_text()), dict[str, Preset]
)
if TYPE_CHECKING:
    Format = str
else:  # As a Literal, a wrong format is reported with the nearest right one.
    Format = Literal[tuple(PRESETS)]


def with_preset(format: Format, mapping: Mapping) -> Preset:
    return structs.replace(PRESETS[format], **mapping.given())


def default_hold(format: Format, mapping: Mapping) -> float:
    if format == "json" and not mapping.time:  # Like bare numbers, these are stamped on arrival.
        return PRESETS["number"].hold
    return PRESETS[format].hold


def check_format(format: Format, mapping: Mapping, topics: list[str]) -> None:
    """Raise ValueError unless the three go together."""
    _check_mapping(format, mapping)
    for topic in topics:
        if not re.fullmatch(TOPIC_FILTER, topic) or not 0 < len(topic) <= MAX_TOPIC_LENGTH:
            raise ValueError(f"{topic!r} is no topic filter; + and a final # must be whole levels")
    if format == "sparkplug":
        _check_sparkplug_topics(topics)


def _check_mapping(format: Format, mapping: Mapping) -> None:
    preset = PRESETS[format]
    unused = [key for key in mapping.given() if key not in preset.takes]
    if unused and not preset.takes:
        raise ValueError(f'the format {format} takes no mapping; set format = "json"')
    if unused:
        raise ValueError(
            f"the format {format} has no use for mapping.{unused[0]}; "
            f"it takes only {' and '.join(preset.takes)}"
        )
    for _, field in split_name(mapping.name or ""):
        if field and not any(fnmatchcase(field, known) for known in preset.name_fields):
            raise ValueError(
                f"the format {format} has no field {field!r} for mapping.name; "
                f"it has {', '.join(preset.name_fields)}"
            )


def _check_sparkplug_topics(topics: list[str]) -> None:
    if not topics:
        raise ValueError('Sparkplug needs topics = ["spBv1.0/GROUP/+/NODE/DEVICE"]')
    for topic in topics:
        if not re.fullmatch(SPARKPLUG_NODE, topic):
            raise ValueError(
                f"{topic!r} names no edge node; write spBv1.0/GROUP/+/NODE, or NODE/DEVICE"
            )
