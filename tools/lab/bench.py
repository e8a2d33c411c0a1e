"""The daemon's pipeline without its broker, threads or clock, for studies and tests."""

from collections.abc import Iterable
from pathlib import Path

from edge_monitor.alerts.lifecycle import Now
from edge_monitor.config.settings import Asset, Config
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.work import Work
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Received
from edge_monitor.protocol import topics
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.recorder import Recorder
from edge_monitor.store.sample_log import SampleLog
from edge_monitor.store.state import Store

ASSET = "a"


class Bench:
    """One asset. A second bench on the same folder is a restart."""

    def __init__(self, folder: Path, model: Model, settings: Asset) -> None:
        config = Config({ASSET: settings}, state_dir=str(folder), runtime_dir=str(folder / "run"))
        self.store, self.now = Store(config), Now(0, 0)
        self.journal = SampleLog(folder / "run", config.share_of_disk("journal"))
        self.intake = Intake(self.journal.append)
        recorder = Recorder(folder, config.share_of_disk("recordings"))
        self._diagnostician = Diagnostician(self.store, recorder)
        self.published: list[OutboundMessage] = self.store.unsent()
        self.published += self._diagnostician.watch({ASSET: model}, config.assets, self.now)
        assets, bookmarks = {ASSET: (model.bundle, settings)}, self.store.bookmarks([ASSET])
        self._process(self.intake.watch(assets, bookmarks, self.journal.read()))

    def send(self, messages: Iterable[tuple[float, str, bytes]]) -> None:
        self.receive([Received(topics.sensor(ASSET, s), payload) for _, s, payload in messages])

    def receive(self, batch: list[Received]) -> None:
        self._process(self.intake.receive(batch, self.now.steady))

    def wait(self, ticks: int, step: float = 1) -> None:
        for _ in range(ticks):
            self.now = Now(self.now.wall + step, self.now.steady + step)
            work, needed = self.intake.tick(self.now.steady, self.now.steady)
            self._process([work])
            self.journal.release(needed)
            self.published += self._diagnostician.tick(self.store.unsent(), self.now)

    def close(self) -> None:
        self.journal.close()
        self.store.close()

    def _process(self, works: Iterable[Work]) -> None:
        for work in works:
            self.published += self._diagnostician.process(work, self.now)
