"""Wires subscriber → intake and journal → diagnostician and store → publisher."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

import msgspec
import structlog

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.config.settings import Config
from edge_monitor.daemon import load_shedder, stages
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.worker import Worker, now
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Incoming, Received
from edge_monitor.mqtt.outbox import Outbox
from edge_monitor.mqtt.publisher import Publisher
from edge_monitor.mqtt.subscriber import Subscriber
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Command, DaemonStatus, Presence, Reply
from edge_monitor.protocol.topics import OutboundMessage
from edge_monitor.store.recorder import Recorder
from edge_monitor.store.sample_log import SampleLog
from edge_monitor.store.state import Store
from edge_monitor.views.fleet import FleetState

log = structlog.get_logger()


class Pipeline:
    def __init__(self, config: Config, store: Store, models: dict[str, Model]) -> None:
        self.config, self.models = config, models
        self.not_reloaded = DaemonProblem("the configuration was not reloaded")
        self.no_dashboard = DaemonProblem(
            f"cannot serve HTTP on {config.http.host}:{config.http.port}"
        )
        self.picture, self.last_tick = FleetState(), time.monotonic()
        self._replies: dict[str, asyncio.Future[Reply]] = {}  # that the dashboard waits for
        self._store, self._version = store, version("edge-monitor")
        self._journal = SampleLog(Path(config.runtime_dir), config.share_of_disk("journal"))
        if not store.resumes:
            self._journal.clear()
        self.intake = Intake(self._journal.append, time.time() - time.monotonic())
        self.recorder = Recorder(Path(config.state_dir), config.share_of_disk("recordings"))
        self.diagnostician = Diagnostician(store, self.recorder)
        self.diagnostician.watch(models, config.assets, now())
        self.outbox = Outbox(store.unsent(), store.retained())
        self.outbox.keep_only(models)
        self._subscriber = Subscriber(
            config.broker,
            config.name,
            store.filters,
            self._receive,
            lambda: time.monotonic() - self.intake.gate.last_ping < 1,
        )
        self._publisher = Publisher(
            config.broker, self.status(), self.outbox, self._adopt, stages.PUBLISH.observe
        )
        self._worker = Worker(self.diagnostician, self._send)
        self._broker_read = asyncio.Event()  # its retained alerts, which `seq` may have to follow
        self._intake_turn = asyncio.Lock()
        self._feeds_ready = False
        self._listened, self._connections = 0.0, 0
        self._show(store.retained())

    async def take_in(self) -> None:
        await self._broker_read.wait()
        async with self._intake_turn:
            await self._rebuild_feeds()
        await self._subscriber.run()

    async def diagnose(self) -> NoReturn:
        await self._worker.run()

    async def publish(self) -> None:
        await self._publisher.run()

    async def announce(self) -> NoReturn:
        """Whoever sees `online` may send samples."""
        while True:
            await self._subscriber.changed.wait()
            self._subscriber.changed.clear()
            if self._subscriber.connections != self._connections:
                self._connections = self._subscriber.connections
                self.intake.gate.connected(time.monotonic())
            self._publisher.announce(self.status() if self._subscriber.active else None)
            self._show([])

    async def tick(self, seconds: float) -> None:
        """Returns only once the worker has got through all that came before."""
        if self._feeds_ready:
            self._listened += seconds * self._subscriber.responsive
            work, needed = self.intake.tick(time.monotonic(), self._listened)
            await self._worker.add(work)
            await self._worker.finish()
            self._journal.release(needed)
        if self._broker_read.is_set():
            await self._mark_sent()
        self._subscriber.changed.set()
        self.last_tick = time.monotonic()

    async def change(self, config: Config, models: dict[str, Model]) -> None:
        """Open windows and counts of verdicts carry over."""
        async with self._intake_turn:
            self._feeds_ready = False
            await self._worker.finish()
            await self._worker.post(self.diagnostician.watch, models, config.assets, now())
            self.config, self.models = config, models
            self._publisher.watch_over(models)
            self._show([])
            self._show(await self._worker.call(self._store.retained))
            if self.intake.feeds:
                await self._rebuild_feeds()

    async def carry_out(self, asset: str, command: Command) -> Reply:
        """As if it had come through the broker. Raises TimeoutError if there is no reply."""
        if not self._feeds_ready:
            raise TimeoutError
        self._replies[command.request] = reply = asyncio.Future[Reply]()
        try:
            await self._receive([Received(topics.command(asset), command.encode())])
            return await asyncio.wait_for(reply, 5)
        finally:
            self._replies.pop(command.request, None)

    async def drain(self) -> None:
        """After intake has stopped. What is not done in time is done after the next start."""
        await self._worker.finish()
        self._publisher.announce(self.status("stopped"))

    @property
    def connected(self) -> bool:
        return self._publisher.connected

    @property
    def online(self) -> bool:
        return self._publisher.connected and self._subscriber.active

    async def close(self) -> None:
        self._journal.close()
        await self._worker.call(self._store.mark_sent, self.outbox.done)
        await self._worker.call(self._store.close)
        log.info("stopped", dropped=self.intake.drops.totals(), unsent=len(self.outbox))

    def status(self, status: Presence = "online") -> DaemonStatus:
        models = set(self.models.values())
        faults = [
            self.not_reloaded,
            self.no_dashboard,
            self._journal.unwritable,
            self._journal.overfull,
            self.recorder.unwritable,
        ]
        problems = [*self._store.faults, *sorted({fault.text for fault in faults if fault.text})]
        problems += sorted({text for model in models for text in model.problems})
        for what, names in (
            ("the broker refuses a subscription", self._subscriber.refused),
            ("the broker refuses a publish", self.outbox.refused),
            ("refusing a flood of messages", sorted(self.intake.gate.closed)),
        ):
            problems += [f"{what}: {name}" for name in names[:5]]
        device = max(model.device for model in models)
        by_asset = {asset: model.name for asset, model in self.models.items()}
        return DaemonStatus(self.config.name, status, self._version, device, by_asset, problems)

    def _send(self, outbound: list[OutboundMessage]) -> None:
        self._publisher.send(outbound)
        asyncio.get_running_loop().call_soon(self._note, outbound)  # after the publisher's turn

    def _note(self, outbound: list[OutboundMessage]) -> None:
        for _, topic, payload in outbound:
            self.picture.hear(topic, payload, time.monotonic())
            if self._replies and topic == topics.reply(topics.asset_of(topic)):
                reply = msgspec.json.decode(payload, type=Reply)
                if (waiting := self._replies.get(reply.request)) and not waiting.done():
                    waiting.set_result(reply)

    def _show(self, retained: Iterable[OutboundMessage]) -> None:
        """Bring the picture up to date with what is not sent anew."""
        status = self.status("online" if self.online else "offline")
        if status != self.picture.daemons.get(status.name):
            self.picture.note_daemon(status)
        for _, topic, payload in retained:
            if topics.asset_of(topic) in self.models:
                self.picture.hear(topic, payload, time.monotonic())

    async def _receive(self, batch: Sequence[Incoming]) -> None:
        gate = self.intake.gate
        async with self._intake_turn:
            size = sum(len(message.payload) for message in batch[::16]) * min(16, len(batch))
            gate.reading(
                len(batch) + size // load_shedder.BYTES_PER_MESSAGE, began := time.monotonic()
            )
            for work in self.intake.receive(batch, began):
                await self._worker.add(work)
                gate.review(time.monotonic(), self.intake.feeds)
            gate.done_reading(ended := time.monotonic())
            stages.INTAKE.observe(ended - began)

    async def _rebuild_feeds(self) -> None:
        # An asset that joins a running daemon has nothing to resume.
        joining_at = self.intake.position if self.intake.feeds else None
        bookmarks = await self._worker.call(self._store.bookmarks, self.models, joining_at)
        assets = {a: (self.models[a].bundle, s) for a, s in self.config.assets.items()}
        for work in self.intake.watch(assets, bookmarks, self._journal.read()):
            await self._worker.add(work)
            await asyncio.sleep(0)  # a fleet's journal takes seconds
        self._feeds_ready = True
        self._subscriber.want(self.intake.filters)
        await self._worker.call(self._store.note_filters, [*self._subscriber.filters_ever])

    async def _adopt(self, retained: dict[str, bytes]) -> list[str]:
        adopted = await self._worker.call(self.diagnostician.adopt, retained, now())
        self._broker_read.set()
        self._show(OutboundMessage(0, topic, retained[topic]) for topic in adopted)
        return adopted

    async def _mark_sent(self) -> None:
        sent, self.outbox.done = self.outbox.done, []
        await self._worker.post(self.diagnostician.tick, sent, now())
