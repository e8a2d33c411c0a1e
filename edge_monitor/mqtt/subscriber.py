"""The daemon's subscription to samples and commands, on a session that outlasts the daemon."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

import structlog

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.hang_ups import Outages
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link
from edge_monitor.mqtt.reconnect import stay_connected
from edge_monitor.mqtt.subscriptions import FORBIDDEN_SECONDS, Subscriptions

log = structlog.get_logger()


class Subscriber:
    def __init__(
        self,
        broker: Broker,
        name: str,
        old_filters: list[str],
        deliver: Callable[[Sequence[Incoming]], Awaitable[None]],
        hurried: Callable[[], bool],
        on_connected: Callable[[], None],
        on_change: Callable[[], None],
        outages: Outages,
        other_outages: Outages,
    ) -> None:
        """`old_filters` are the filters that the session may have; with none, it starts anew.

        `on_change` is called when `active` or `refused` may have changed. `other_outages` are those
        of the daemon's other connection.
        """
        self.active = False
        self.refused: list[str] = []
        self.filters_ever = set(old_filters)
        self._broker = broker
        self._options = ClientOptions(f"edge-monitor-{name}-in", deliver, hurried=hurried)
        self._on_connected = on_connected
        self._on_change = on_change
        self._resumes = bool(old_filters)
        self._wanted: list[str] = []
        self._wanted_changed = asyncio.Event()
        self._subscriptions = Subscriptions(other_outages)
        self._cancellations = Subscriptions(other_outages)
        self._outages = outages
        self._link: Link | None = None

    @property
    def responsive(self) -> bool:
        return self._link is not None and self._link.responsive

    def want(self, filters: list[str]) -> None:
        self._wanted = filters
        self.filters_ever.update(filters)
        self._wanted_changed.set()

    async def run(self) -> None:
        if not self._resumes:
            # An old session is ended on a connection of its own, because Mosquitto 2.0.11 never
            # saves a session that began clean.
            await self._stay_connected(self._options, lambda _: asyncio.sleep(0))
        await self._stay_connected(self._options._replace(persistent=True), self._session)

    async def _stay_connected(
        self, options: ClientOptions, session: Callable[[Link], Awaitable[None]]
    ) -> None:
        use_aiomqtt = self._broker.subscriber == "aiomqtt"
        await stay_connected(
            "subscriber", self._broker, options, session, use_aiomqtt, self._suspect, self._outages
        )

    def _suspect(self) -> str:
        if self._cancellations.was_interrupted:
            return "the end of a subscription"
        return "a subscription" if self._subscriptions.was_interrupted else ""

    async def _session(self, link: Link) -> None:
        self._link = link
        self._on_connected()
        try:
            while True:
                self._wanted_changed.clear()
                await self._subscribe(link)
                # A refused filter is tried again now and then, in case it has been allowed since.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(FORBIDDEN_SECONDS if self.refused else None):
                        await self._wanted_changed.wait()
        finally:
            self._link = None
            self.active = False
            self._on_change()

    async def _subscribe(self, link: Link) -> None:
        # A broker that hangs up on a filter also does so when asked to drop it.
        unwanted = sorted(self.filters_ever.difference(self._wanted))
        await self._cancellations.ask(link.unsubscribe, unwanted)
        # One refused filter is no reason to leave the other assets unwatched.
        self.refused = await self._subscriptions.ask(link.subscribe, self._wanted)
        for pattern in self.refused:
            log.error("the broker refused a subscription", topic=pattern)
        log.info("subscribed", broker=str(self._broker), subscriber=link.protocol)
        self.active = True
        self._on_change()
