"""What intake hands to the diagnostician."""

from edge_monitor.messages import Command, Pong
from edge_monitor.store.journal import Bookmark
from edge_monitor.windows.aligner import Window


class Silence:
    """No usable sample has come for the asset's `data_timeout`."""


# A pong queues behind the windows, so that it is published after their diagnoses.
Item = Window | Silence | Command | Pong | Bookmark
Work = list[tuple[str, Item]]  # by asset
