"""The sensor subscription: on the MQTT 5 codec where the broker allows, otherwise on aiomqtt."""

import asyncio
import contextlib
from typing import NoReturn

import aiomqtt

from edge_monitor.config import Broker
from edge_monitor.mqtt import mqtt5_session
from edge_monitor.mqtt.connection import open_client, stay_connected
from edge_monitor.mqtt.subscription import Subscription


async def subscribe(broker: Broker, subscription: Subscription) -> NoReturn:
    async def session() -> None:
        try:
            if broker.subscriber == "auto":
                # Tried on each connection, since a broker may have been upgraded in between.
                with contextlib.suppress(mqtt5_session.NotMqtt5):
                    await mqtt5_session.run(broker, subscription)
            await _run_aiomqtt(broker, subscription)
        finally:
            subscription.active.clear()

    await stay_connected("subscriber", broker, session)


async def _run_aiomqtt(broker: Broker, subscription: Subscription) -> None:
    # aiomqtt hands over messages more slowly than it reads them, so its queue would grow without
    # end. Owning the queue lets each turn empty it.
    inbox: asyncio.Queue[aiomqtt.Message] = asyncio.Queue()
    client = open_client(broker, subscription.client_id, queue_type=lambda maxsize: inbox)
    async with client:
        for filters in subscription.requests():
            codes = await client.subscribe([(pattern, 1) for pattern in filters])
            subscription.check(filters, [getattr(code, "value", code) for code in codes])
        subscription.begin(broker, "aiomqtt")
        async for first in client.messages:
            batch = [first, *(inbox.get_nowait() for _ in range(inbox.qsize()))]
            await subscription.deliver([(m.topic.value, m.payload) for m in batch if not m.retain])
