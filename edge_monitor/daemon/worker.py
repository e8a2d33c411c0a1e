"""The one thread that runs the pipeline's diagnosis side, and the work that waits for it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn, ParamSpec, TypeVar

from edge_monitor.base.now import Now
from edge_monitor.daemon import stages
from edge_monitor.daemon.work import Work
from edge_monitor.protocol.topics import OutboundMessage

P = ParamSpec("P")
T = TypeVar("T")

MAX_WAITING = 256  # Intake pauses while more items than this are waiting.


def now() -> Now:
    return Now(time.time(), time.monotonic())


class Worker:
    """A single thread keeps each asset's windows in order, and the store to one user."""

    def __init__(
        self,
        process: Callable[[Work, Now], list[OutboundMessage]],
        send: Callable[[list[OutboundMessage]], None],
    ) -> None:
        self._process = process
        self._send = send
        self._thread = ThreadPoolExecutor(1, "diagnostician")
        self._waiting: Work = []
        self._waiting_since = 0.0
        self._more = asyncio.Event()
        self._next_step_done = asyncio.Event()

    async def add(self, work: Work) -> None:
        """Queue it at once, and then push back if too much is waiting."""
        if not work:
            return
        if not self._waiting:
            self._waiting_since = time.monotonic()
        self._waiting += work
        self._more.set()
        if len(self._waiting) > MAX_WAITING:
            await self.finish()

    async def finish(self) -> None:
        """Wait until all that has been added so far is committed."""
        self._more.set()
        await self._next_step_done.wait()

    async def call(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(job, *args, **kwargs))

    async def call_and_send(
        self, job: Callable[P, list[OutboundMessage]], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Messages are sent in the order in which their jobs ran, even if the caller is gone."""
        loop = asyncio.get_running_loop()
        await self.call(lambda: loop.call_soon_threadsafe(self._send, job(*args, **kwargs)))

    async def run(self) -> NoReturn:
        while True:
            await self._more.wait()
            self._more.clear()
            # All that came due during the last step shares the next one, and its batches.
            work = self._waiting
            done = self._next_step_done
            self._waiting = []
            self._next_step_done = asyncio.Event()
            if work:
                stages.QUEUE.observe(time.monotonic() - self._waiting_since)
                await self.call_and_send(self._process, work, now())
            done.set()
