"""Finds out whether another daemon on the broker has an asset."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec

from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import connect
from edge_monitor.mqtt.link import ClientOptions, Incoming, Refused
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import DaemonStatus, Ping


@dataclass
class Claims:
    """What was heard of some assets."""

    watched: set[str] = field(default_factory=set)  # Another daemon is online with these.
    listed: set[str] = field(default_factory=set)  # Another daemon has these, but may be down.
    alerts: dict[str, bytes] = field(default_factory=dict)  # These are retained, by topic.


async def ask_other_daemons(
    broker: Broker, own_name: str, assets: list[str], seconds: float
) -> Claims:
    """Listen for `seconds`. Raises ConnectionError unless the broker was heard to the end.

    A daemon's retained status lists its assets. Some brokers keep retained messages from a
    subscription with a wildcard, so each asset is also pinged.
    """
    claims = Claims()
    pongs = {topics.pong(asset): asset for asset in assets}
    alert_filters = [topics.alert(asset, "+") for asset in assets]
    statuses: dict[str, bytes] = {}

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            if message.topic in pongs:
                claims.watched.add(pongs[message.topic])
            elif topics.asset_of(message.topic) in assets:
                claims.alerts[message.topic] = message.payload
            elif message.topic != topics.status(own_name):
                statuses[message.topic] = message.payload

    options = ClientOptions(f"edge-monitor-{own_name}-ask", hear, retained=True)
    async with connect(broker, options) as link:
        if refused := await link.subscribe([topics.status("+"), *pongs, *alert_filters]):
            raise Refused(f"the broker refused a subscription to {refused[0]}")
        await asyncio.sleep(seconds / 2)
        # Pings for a daemon that is down would pile up in its queue.
        listed = {asset for status in _decoded(statuses) for asset in status.models}
        for asset in set(assets) - listed:
            await link.publish(topics.ping(asset), Ping(secrets.token_hex(6)).encode())
        await asyncio.sleep(seconds / 2)
        await link.unsubscribe(alert_filters)  # The answer shows that the link was alive.

    for status in _decoded(statuses):
        claims.listed.update(status.models)
        if status.status == "online":
            claims.watched.update(status.models)
    return claims


def _decoded(statuses: dict[str, bytes]) -> Iterator[DaemonStatus]:
    for payload in statuses.values():
        with contextlib.suppress(ValueError, RecursionError):
            yield msgspec.json.decode(payload, type=DaemonStatus)
