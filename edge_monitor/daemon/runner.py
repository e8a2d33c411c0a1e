"""Drives the pipeline from the broker and the clock.

The subscriber feeds the pipeline's intake side, on the event loop. The worker runs its diagnosis
side on a thread, and hands the resulting messages to the publisher. `service.py` starts the tasks.
"""

import asyncio
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import NoReturn

import structlog

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.base.stderr import stderr_problems
from edge_monitor.config.machine import DATA
from edge_monitor.config.settings import Config
from edge_monitor.daemon import stages
from edge_monitor.daemon.pipeline import Models, Pipeline
from edge_monitor.daemon.worker import Worker, now
from edge_monitor.mqtt.hang_ups import Outages
from edge_monitor.mqtt.link import Incoming, Received
from edge_monitor.mqtt.other_daemons import ask_other_daemons
from edge_monitor.mqtt.outbox import Outbox
from edge_monitor.mqtt.publisher import Publisher
from edge_monitor.mqtt.subscriber import Subscriber
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Command, DaemonStatus, Presence, Reply
from edge_monitor.protocol.topics import BROKER, OutboundMessage
from edge_monitor.store.recorder import Recorded
from edge_monitor.views.fleet import FleetState
from edge_monitor.views.web.daemon_view import NoAnswer, Snapshot

log = structlog.get_logger()

STALLED_SECONDS = 30
HANDOVER_SECONDS = 15  # Another daemon has this long to come forward for a removed asset.
ASK_AGAIN_SECONDS = 30
MAX_NAMED = 5  # The status names this many of each kind of refusal.


class Runner:
    def __init__(self, config: Config, pipeline: Pipeline, models: Models) -> None:
        self.config = config
        self.models = models
        self.fleet = FleetState()  # The dashboard reads this.
        self.not_reloaded = DaemonProblem("the configuration was not reloaded")
        self.no_dashboard = DaemonProblem(
            f"cannot serve HTTP on {config.http.host}:{config.http.port}"
        )
        self._not_shown = DaemonProblem("the dashboard has missed a message")
        self._not_asked = DaemonProblem("cannot ask whether another daemon has a removed asset")
        self._version = version("edge-monitor")
        self._pipeline = pipeline
        self._worker = Worker(pipeline.process, self._send)
        self._status_changed = asyncio.Event()
        self._broker_read = asyncio.Event()  # `seq` may have to go on from its retained alerts.
        self._intake_turn = asyncio.Lock()
        self._feeds_open = False
        self._listened = 0.0  # These seconds pass only while the broker answers.
        self._last_tick = time.monotonic()

        pipeline.watch(config, models, now())  # Any messages of this are among the unsent.
        self._outbox = Outbox(pipeline.unsent(), pipeline.retained())
        inbound_outages = Outages()
        outbound_outages = Outages()
        self._subscriber = Subscriber(
            config.broker,
            config.name,
            pipeline.session_filters(),
            deliver=self._receive,
            hurried=lambda: pipeline.is_hurried(time.monotonic()),
            on_connected=lambda: pipeline.note_connected(time.monotonic()),
            on_change=self._status_changed.set,
            outages=inbound_outages,
            other_outages=outbound_outages,
        )
        self._publisher = Publisher(
            config.broker,
            self.status("online"),
            self._outbox,
            on_retained=self._adopt,
            on_batch=stages.PUBLISH.observe,
            outages=outbound_outages,
            other_outages=inbound_outages,
        )
        self._publisher.watch_over(_alert_names(models))
        self._show_status()
        self._show(pipeline.retained())

    # Each of these is a task.

    async def take_in(self) -> None:
        await self._broker_read.wait()
        async with self._intake_turn:
            await self._open_feeds(self.config, self.models)
            await self._subscribe()
        await self._subscriber.run()

    async def diagnose(self) -> NoReturn:
        await self._worker.run()

    async def publish(self) -> None:
        await self._publisher.run()

    async def announce(self) -> NoReturn:
        """Keep the status up to date.

        It says `online` only once the subscription stands, since whoever sees that may send.
        """
        while True:
            await self._status_changed.wait()
            self._status_changed.clear()
            self._publisher.announce(self.status("online") if self._subscriber.active else None)
            self._show_status()

    async def settle_removed_assets(self) -> None:
        """Return once no asset that has left the configuration has an open alert here."""
        await self._broker_read.wait()
        while assets := await self._worker.call(self._pipeline.removed_assets):
            with self._not_asked.on_error():
                claims = await ask_other_daemons(
                    self.config.broker, self.config.name, assets, HANDOVER_SECONDS
                )
                await self._worker.call_and_send(
                    self._pipeline.settle_removed, assets, claims, now()
                )
                self._not_asked.end()
            await asyncio.sleep(ASK_AGAIN_SECONDS)
        self._not_asked.end()

    # The service calls these.

    @property
    def connected(self) -> bool:
        return self._publisher.connected

    async def tick(self, seconds: float) -> None:
        """Return only once the worker has got through all that came before."""
        if self._feeds_open:
            if self._subscriber.responsive:
                self._listened += seconds
            work, oldest_needed = self._pipeline.tick_intake(time.monotonic(), self._listened)
            await self._worker.add(work)
            await self._worker.finish()
            self._pipeline.release_samples(oldest_needed)
        if self._broker_read.is_set():
            await self._worker.call_and_send(
                self._pipeline.tick, self._outbox.take_finished(), now()
            )
        self._status_changed.set()
        self._last_tick = time.monotonic()

    async def change(self, config: Config, models: Models) -> None:
        """Open windows and counts of verdicts carry over. If this raises, nothing has changed."""
        async with self._intake_turn:
            has_feeds = self._feeds_open
            self._feeds_open = False
            await self._worker.finish()
            try:
                if has_feeds:
                    await self._open_feeds(config, models)
                await self._worker.call_and_send(self._pipeline.watch, config, models, now())
                self.config = config
                self.models = models
            except Exception:
                if has_feeds:  # Intake may be half changed.
                    self._pipeline.discard_feeds()
                    await self._open_feeds(self.config, self.models)
                raise
            finally:
                if has_feeds:
                    await self._subscribe()
            self._publisher.watch_over(_alert_names(models))
            self._show_status()
            self._show(await self._worker.call(self._pipeline.retained))

    async def drain(self) -> None:
        """Call it after intake has stopped. What is not done in time is done at the next start."""
        await self._worker.finish()
        self._publisher.announce(self.status("stopped"))

    async def close(self) -> None:
        await self._worker.call(self._pipeline.close, self._outbox.take_finished())
        log.info("stopped", dropped=self._pipeline.drops_by_reason(), unsent=len(self._outbox))

    # The dashboard calls these; see `DaemonView`.

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._last_tick > STALLED_SECONDS

    def status(self, presence: Presence | None = None) -> DaemonStatus:
        if presence is None:
            is_online = self._publisher.connected and self._subscriber.active
            presence = "online" if is_online else "offline"
        device = max(model.device for model in set(self.models.values()))
        names = {asset: model.name for asset, model in self.models.items()}
        problems = self._problems()
        return DaemonStatus(self.config.name, presence, self._version, device, names, problems)

    def snapshot(self) -> Snapshot:
        reload_refused = bool(self.not_reloaded.text)
        return Snapshot(self.status(), self._pipeline.counts(), len(self._outbox), reload_refused)

    def latest_window(self, asset: str) -> Recorded | None:
        return self._pipeline.latest_window(asset)

    async def carry_out(self, asset: str, command: Command) -> Reply:
        """The command goes the same way as one from the broker, and its reply is stored."""
        try:
            async with asyncio.timeout(STALLED_SECONDS):
                async with self._intake_turn:  # A reload may have closed the feeds for a moment.
                    if not self._feeds_open:
                        raise NoAnswer
                await self._receive([Received(topics.command(asset), command.encode())])
                await self._worker.finish()
                reply = await self._worker.call(self._pipeline.reply_to, asset, command.request)
        except TimeoutError:
            raise NoAnswer from None
        return reply or Reply(command.request, False, "this `request` was used long ago")

    # The subscriber calls this.

    async def _receive(self, batch: Sequence[Incoming]) -> None:
        async with self._intake_turn:
            began = time.monotonic()
            self._pipeline.begin_read(batch, began)
            for work in self._pipeline.receive(batch, began):
                await self._worker.add(work)
                self._pipeline.review_load(time.monotonic())
            ended = time.monotonic()
            self._pipeline.end_read(ended)
            stages.INTAKE.observe(ended - began)

    # The rest is for the runner itself, and for the publisher's and the worker's callbacks.

    async def _open_feeds(self, config: Config, models: Models) -> None:
        bookmarks = await self._worker.call(self._pipeline.bookmarks, models)
        for work in self._pipeline.open_feeds(config, models, bookmarks):
            await self._worker.add(work)
            await asyncio.sleep(0)  # Reading a fleet's sample log takes seconds.

    async def _subscribe(self) -> None:
        self._feeds_open = True
        self._subscriber.want(self._pipeline.filters)
        filters = list(self._subscriber.filters_ever)
        await self._worker.call(self._pipeline.note_session_filters, filters)

    async def _adopt(self, retained: dict[str, bytes]) -> list[OutboundMessage]:
        adopted = await self._worker.call(self._pipeline.adopt, retained, now())
        self._broker_read.set()
        self._show(adopted)
        return adopted

    def _send(self, messages: list[OutboundMessage]) -> None:
        if messages:
            self._publisher.send(message.only_for(BROKER) for message in messages)
            # The dashboard has its turn after the publisher.
            asyncio.get_running_loop().call_soon(self._show, messages)

    def _show(self, messages: Iterable[OutboundMessage]) -> None:
        for message in messages:
            if topics.asset_of(message.topic) in self.models:
                with self._not_shown.on_error():
                    self.fleet.hear(message.topic, message.payload, time.monotonic())

    def _show_status(self) -> None:
        status = self.status()
        if status != self.fleet.daemons.get(status.name):
            with self._not_shown.on_error():
                self.fleet.note_daemon(status)

    def _problems(self) -> list[str]:
        own = (self.not_reloaded, self.no_dashboard, self._not_shown, self._not_asked)
        problems = self._pipeline.problems + stderr_problems()
        problems += [problem.text for problem in own if problem.text]
        problems += sorted({text for model in set(self.models.values()) for text in model.problems})
        set_aside = [message.topic for message in self._outbox.set_aside]
        for what, names in (
            ("the broker refuses a subscription", self._subscriber.refused),
            ("the broker refuses a publish", self._outbox.refused),
            ("the broker refuses a publish by hanging up, so it is set aside", set_aside),
            ("refusing a flood of messages", self._pipeline.flooding),
        ):
            problems += [f"{what}: {name}" for name in names[:MAX_NAMED]]
        return problems


def _alert_names(models: Models) -> dict[str, list[str]]:
    return {asset: [*model.machine.components, DATA] for asset, model in models.items()}
