"""The one thread that runs the diagnostician, and the work that waits for it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn, ParamSpec, TypeVar

from edge_monitor.alerts.lifecycle import Now
from edge_monitor.daemon import stages
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.work import Work
from edge_monitor.protocol.topics import OutboundMessage

P = ParamSpec("P")
T = TypeVar("T")

MAX_WAITING = 256  # items; intake pauses beyond this


def now() -> Now:
    return Now(time.time(), time.monotonic())


class Worker:
    """A single thread keeps each asset's windows in order, and the store to one user."""

    def __init__(
        self, diagnostician: Diagnostician, send: Callable[[list[OutboundMessage]], None]
    ) -> None:
        self._diagnostician, self._send = diagnostician, send
        self._thread = ThreadPoolExecutor(1, "diagnostician")
        self._waiting: Work = []
        self._since = 0.0
        self._more, self._next_done = asyncio.Event(), asyncio.Event()

    async def add(self, work: Work) -> None:
        """Queues it at once, and then pushes back if too much is waiting."""
        if work:
            self._since = self._since if self._waiting else time.monotonic()
            self._waiting += work
            self._more.set()
            if len(self._waiting) > MAX_WAITING:
                await self.finish()

    async def finish(self) -> None:
        """Wait until all that has been added so far is committed."""
        self._more.set()
        await self._next_done.wait()

    async def call(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(job, *args, **kwargs))

    async def post(
        self, job: Callable[P, list[OutboundMessage]], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Its outbound are sent in the order in which jobs ran, even if the caller has gone."""
        loop = asyncio.get_running_loop()
        await self.call(lambda: loop.call_soon_threadsafe(self._send, job(*args, **kwargs)))

    async def run(self) -> NoReturn:
        while True:
            await self._more.wait()
            self._more.clear()
            # All that came due during the last forward pass shares the next one.
            work, done = self._waiting, self._next_done
            self._waiting, self._next_done = [], asyncio.Event()
            if work:
                stages.QUEUE.observe(time.monotonic() - self._since)
                await self.post(self._diagnostician.process, work, now())
            done.set()
