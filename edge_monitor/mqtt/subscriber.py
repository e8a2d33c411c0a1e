"""The daemon's subscription to samples and commands, on a session that outlasts the daemon."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import structlog

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link
from edge_monitor.mqtt.reconnect import stay_connected

log = structlog.get_logger()


class Subscriber:
    def __init__(
        self,
        broker: Broker,
        name: str,
        earlier: list[str],
        deliver: Callable[[Sequence[Incoming]], Awaitable[None]],
        hurried: Callable[[], bool],
    ) -> None:
        """`earlier` are the filters that the session may have; with none, it starts anew."""
        self.active, self.connections = False, 0
        self.changed = asyncio.Event()  # either of those
        self.refused: list[str] = []
        self.filters_ever = set(earlier)
        self._broker, self._wanted = broker, list[str]()
        self._wanted_changed = asyncio.Event()
        self._hello = ClientOptions(f"edge-monitor-{name}-in", deliver, hurried=hurried)
        self._resumes = bool(earlier)
        self._link: Link | None = None

    @property
    def responsive(self) -> bool:
        return self._link is not None and self._link.responsive

    def want(self, filters: list[str]) -> None:
        self._wanted = filters
        self.filters_ever.update(filters)
        self._wanted_changed.set()

    async def run(self) -> None:
        broker, old = self._broker, self._broker.subscriber == "aiomqtt"
        if not self._resumes:
            # On a connection of its own: Mosquitto 2.0.11 never saves a session that began clean.
            await stay_connected("subscriber", broker, self._hello, lambda _: asyncio.sleep(0), old)
        hello = self._hello._replace(persistent=True)
        await stay_connected("subscriber", broker, hello, self._session, old)

    async def _session(self, link: Link) -> None:
        self._link, self.connections = link, self.connections + 1
        self.changed.set()
        try:
            while True:
                self._wanted_changed.clear()
                await link.unsubscribe(sorted(self.filters_ever.difference(self._wanted)))
                # One refused filter is no reason to leave the other assets unwatched.
                self.refused = await link.subscribe(self._wanted)
                for pattern in self.refused:
                    log.error("the broker refused a subscription", topic=pattern)
                log.info("subscribed", broker=str(self._broker), subscriber=link.protocol)
                self.active = True
                self.changed.set()
                await self._wanted_changed.wait()
        finally:
            self._link, self.active = None, False
            self.changed.set()
