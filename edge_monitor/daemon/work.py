"""What intake hands to the diagnostician."""

from typing import NamedTuple

from edge_monitor.protocol.messages import Command, Pong
from edge_monitor.store.sample_log import Bookmark
from edge_monitor.windows.window import Window


class Silence:
    """No usable sample has come for the asset's `data_timeout`."""


class Rebirth(NamedTuple):
    """A Sparkplug node is to be asked for its births."""

    topic: str


# A pong queues behind the windows, so that it is published after their diagnoses.
# A bookmark makes the store save the asset's progress.
Item = Window | Silence | Command | Pong | Rebirth | Bookmark
Work = list[tuple[str, Item]]  # Each item comes with its asset.
