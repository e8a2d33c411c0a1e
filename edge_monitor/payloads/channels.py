"""Which of an asset's sensors each tag stands for."""

import math
from dataclasses import dataclass

import numpy as np

from edge_monitor.config.formats import Tag
from edge_monitor.config.machine import MARK, Machine
from edge_monitor.config.settings import Asset


@dataclass(slots=True)
class Channel:
    """Where a tag's values go, and what its latest message was like."""

    sensor: str
    hz: float
    scaling: Tag | None  # It is None where the values are taken as they are.
    t: float = -math.inf
    block: bytes = b""
    rivals: int = 0  # How many other blocks have come with that same time.
    checked_size: int = -1  # Blocks of this size and rate are known to keep to the limits.
    checked_hz: float = 0.0


def find_channel(
    asset: str, machine: Machine, settings: Asset, topic: str, tag: str
) -> Channel | None:
    """There is none for a tag of another machine."""
    prefix = settings.prefix.replace("{asset}", asset)
    names = []
    if tag.startswith(prefix):
        names.append(tag.removeprefix(prefix))
    if tag == topic and not prefix:
        names.append(tag.rpartition("/")[2])

    for name in (tag, *names):
        if name in settings.tags:
            return _channel(Tag.of(settings.tags[name]), machine)
    mapped = {Tag.of(target).sensor for target in settings.tags.values()}
    for name in names:
        if (name in machine.sensors or name == MARK) and name not in mapped:
            return _channel(Tag(name), machine)
    return None


def scale(block: bytes, scaling: Tag) -> bytes:
    with np.errstate(all="ignore"):
        scaled = np.frombuffer(block, np.float32) * np.float64(scaling.scale) + scaling.offset
        return scaled.astype(np.float32).tobytes()


def _channel(target: Tag, machine: Machine) -> Channel:
    native_hz = 1.0 if target.sensor == MARK else machine.sensors[target.sensor].hz
    is_scaled = target.scale != 1 or target.offset != 0
    return Channel(target.sensor, target.hz or native_hz, target if is_scaled else None)
