"""Wires subscriber → intake → diagnostician → publisher, and starts and stops them."""

import asyncio
import signal
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any, NoReturn

import structlog

from edge_monitor.config import Config
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.intake import Intake, Work
from edge_monitor.daemon.systemd import notify
from edge_monitor.messages import Alert, DaemonStatus
from edge_monitor.mqtt import topics
from edge_monitor.mqtt.publisher import Publisher
from edge_monitor.mqtt.subscriber import subscribe
from edge_monitor.mqtt.subscription import Subscription

log = structlog.get_logger()

MOST_QUEUED = 64  # reads whose windows wait for the network; intake pauses beyond this
DRAIN_SECONDS = 3


class Service:
    def __init__(self, config: Config) -> None:
        self._config = config
        # One thread keeps each asset's windows in order, and the store to a single user.
        self._worker = ThreadPoolExecutor(1, "diagnostician")
        self._diagnostician = self._worker.submit(Diagnostician, config).result()
        models = self._diagnostician.models
        self._intake = Intake({a: (models[a].bundle, s) for a, s in config.assets.items()})
        self._queue: asyncio.Queue[Work] = asyncio.Queue(MOST_QUEUED)
        self._subscription = Subscription(
            f"edge-monitor-{config.name}-in", self._intake.filters, self._receive
        )
        status = DaemonStatus(
            config.name,
            "online",
            version("edge-monitor"),
            self._diagnostician.device.type,
            {asset: model.name for asset, model in models.items()},
        )
        self._publisher = Publisher(config.broker, status, self._subscription.active, self._sent)
        for alert in self._diagnostician.store.unsent():
            self._publisher.send(topics.alert(alert.asset, alert.component), alert)

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT. If any part crashes, so does the whole."""
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        inflow = _start(subscribe(self._config.broker, self._subscription), self._tick())
        outflow = _start(self._diagnose(), self._publisher.run())
        notify("READY=1")
        log.info("ready", name=self._config.name, assets=len(self._config.assets))
        try:
            await _unless_failing(inflow + outflow, stop.wait())
            notify("STOPPING=1")
            await _cancel(inflow)
            await _unless_failing(outflow, self._queue.join())
            await self._publisher.drain(DRAIN_SECONDS)
        finally:
            await _cancel(inflow + outflow)
        self._worker.shutdown()
        self._diagnostician.store.close()
        log.info("stopped", dropped=self._intake.drops.totals())

    async def _receive(self, batch: list[tuple[str, bytes]]) -> None:
        if work := self._intake.receive(batch, time.monotonic()):
            await self._queue.put(work)

    async def _tick(self) -> NoReturn:
        while True:
            await asyncio.sleep(1)
            # While intake waits for the network, the silence is the daemon's and not a source's.
            if not self._queue.full() and (work := self._intake.tick(time.monotonic())):
                self._queue.put_nowait(work)

    async def _diagnose(self) -> NoReturn:
        while True:
            # All that came due during the last forward pass shares the next one.
            parts = [await self._queue.get()]
            parts += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
            work = [item for part in parts for item in part]
            job = self._worker.submit(self._diagnostician.process, work)
            for topic, message in await asyncio.wrap_future(job):
                self._publisher.send(topic, message)
            for _ in parts:
                self._queue.task_done()

    async def _sent(self, alerts: list[Alert]) -> None:
        await asyncio.wrap_future(self._worker.submit(self._diagnostician.store.mark_sent, alerts))


def _start(*jobs: Coroutine[Any, Any, Any]) -> list[asyncio.Task[Any]]:
    return [asyncio.create_task(job) for job in jobs]


async def _unless_failing(tasks: list[asyncio.Task[Any]], job: Coroutine[Any, Any, Any]) -> None:
    """Wait for `job`, or raise the error of the first task to fail."""
    done, _ = await asyncio.wait([*tasks, *_start(job)], return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        task.result()


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    # More than once if need be: a cancellation is lost when a connection fails at that moment.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.7)
