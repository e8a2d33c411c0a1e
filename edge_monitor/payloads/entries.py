"""Everything that can change an asset's feed. The sample log stores these, in order.

Each is stored as an array that begins with its tag, so the tags and the order of the fields are
part of the log's format. A new kind of entry needs a new tag.
"""

from typing import Literal

import msgspec


class AssetEntry(msgspec.Struct, array_like=True, gc=False):
    asset: str


class Samples(AssetEntry, tag=0):
    sensor: str
    t: float  # The time of the first sample.
    hz: float
    block: bytes  # The samples, as float32.


class Mark(AssetEntry, tag=1):
    """A cycle starts at about this time."""

    t: float


class Loss(AssetEntry, tag=2):
    """Messages have gone missing, so a held value may be stale."""


class Memory(AssetEntry, tag=3):
    """Something that the asset's source must know again after a restart."""

    name: str
    content: bytes


class History(AssetEntry, tag=4):
    """The gateway says that it had stored the samples which follow."""

    until: float  # The time of the newest of them.
    sent: float  # The time at which it sent them, by the same clock.


class CommandGiven(AssetEntry, tag=5):
    payload: bytes


Conclusion = Literal["replay_begins", "clock_reset", "backlog_paused", "backlog_ended"]


class Concluded(AssetEntry, tag=6):
    """What the daemon concluded about the asset's time from how and when messages arrived.

    A restart reads the log at full speed, and so could not conclude the same again.
    """

    conclusion: Conclusion


Entry = Samples | Mark | Loss | Memory | History | CommandGiven | Concluded
