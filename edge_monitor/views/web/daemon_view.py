"""All that the dashboard may know of the daemon, and ask of it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from edge_monitor.config.bundle import Bundle, Manifest
from edge_monitor.config.machine import Machine
from edge_monitor.protocol.messages import Command, DaemonStatus, Reply
from edge_monitor.store.recorder import Recorded
from edge_monitor.views.fleet import FleetState


class NoAnswer(Exception):
    """The daemon cannot take a command now."""


class ModelView(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def manifest(self) -> Manifest: ...
    @property
    def machine(self) -> Machine: ...
    @property
    def bundle(self) -> Bundle: ...
    @property
    def device(self) -> str: ...


class Counts(NamedTuple):
    messages: dict[str, int]  # The keys are assets.
    dropped: dict[tuple[str, str], int]  # The keys are a topic and a reason.
    windows: dict[tuple[str, str], int]  # The keys are an asset and a status.


class Snapshot(NamedTuple):
    """A copy of the daemon's own state at one moment, which another thread may read."""

    status: DaemonStatus
    counts: Counts
    unsent: int
    reload_refused: bool


class DaemonView(Protocol):
    """Its members are for the event loop only."""

    @property
    def fleet(self) -> FleetState: ...

    @property
    def models(self) -> Mapping[str, ModelView]:
        """The model of each asset that is watched now."""

    @property
    def stalled(self) -> bool:
        """Whether no work has come through the daemon for a long time."""

    def status(self) -> DaemonStatus:
        """It says `online` while the daemon is subscribed and can publish."""

    def snapshot(self) -> Snapshot: ...

    def latest_window(self, asset: str) -> Recorded | None: ...

    async def carry_out(self, asset: str, command: Command) -> Reply:
        """A command that is sent again gets the first reply again. Raises NoAnswer."""
