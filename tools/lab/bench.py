"""Drives the daemon's pipeline with a clock of its own and no broker, for studies and tests."""

from collections.abc import Iterable
from pathlib import Path

from edge_monitor.base.now import Now
from edge_monitor.config.settings import Asset, Config
from edge_monitor.daemon.pipeline import Pipeline
from edge_monitor.daemon.work import Work
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Received
from edge_monitor.protocol import topics
from edge_monitor.protocol.topics import OutboundMessage

ASSET = "a"


class Bench:
    """One asset. A second bench on the same folder is a restart."""

    def __init__(self, folder: Path, model: Model, settings: Asset) -> None:
        config = Config({ASSET: settings}, state_dir=str(folder), runtime_dir=str(folder / "run"))
        models = {ASSET: model}
        self.now = Now(0, 0)
        self.pipeline = Pipeline(config)
        self.pipeline.watch(config, models, self.now)
        self.published: list[OutboundMessage] = self.pipeline.unsent()
        self._process(self.pipeline.open_feeds(config, models, self.pipeline.bookmarks(models)))

    def send(self, messages: Iterable[tuple[float, str, bytes]]) -> None:
        """Each message is a due time, which is ignored, a sensor and a payload."""
        self.receive([Received(topics.sensor(ASSET, name), data) for _, name, data in messages])

    def receive(self, batch: list[Received]) -> None:
        self._process(self.pipeline.receive(batch, self.now.steady))

    def wait(self, ticks: int, step: float = 1) -> None:
        """Let time pass. At each tick, all that has been published counts as delivered."""
        for _ in range(ticks):
            self.now = Now(self.now.wall + step, self.now.steady + step)
            work, oldest_needed = self.pipeline.tick_intake(self.now.steady, self.now.steady)
            self._process([work])
            self.pipeline.release_samples(oldest_needed)
            self.published += self.pipeline.tick(self.pipeline.unsent(), self.now)

    def close(self) -> None:
        self.pipeline.close(sent=[])

    def _process(self, works: Iterable[Work]) -> None:
        for work in works:
            self.published += self.pipeline.process(work, self.now)
