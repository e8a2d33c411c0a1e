"""Sends a command to whichever daemon watches an asset, and waits for its reply."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence

import msgspec

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import visit
from edge_monitor.mqtt.link import ClientOptions, Incoming
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import Command, Ping, Pong, Reply

PATIENCE = 5  # It waits this many seconds for each answer.


async def send_command(broker: Broker, asset: str, command: Command) -> Reply:
    answers: asyncio.Queue[Pong | Reply] = asyncio.Queue()
    shapes: dict[str, type[Pong | Reply]] = {topics.pong(asset): Pong, topics.reply(asset): Reply}

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            with contextlib.suppress(ValueError):
                answer = msgspec.json.decode(message.payload, type=shapes[message.topic])
                if answer.request == command.request:
                    answers.put_nowait(answer)

    async def ask(topic: str, message: Ping | Command, unanswered: str) -> Pong | Reply:
        if refusal := await link.publish(topic, message.encode()):
            raise UserError(f"the broker refused a publish to {topic}: {refusal}")
        try:
            return await asyncio.wait_for(answers.get(), PATIENCE)
        except TimeoutError:
            raise Failure(f"no daemon answers for {asset} on {broker}; {unanswered}") from None

    options = ClientOptions(f"edge-monitor-cli-{secrets.token_hex(6)}", hear)
    async with visit(broker, options) as link:
        if refused := await link.subscribe(list(shapes)):
            raise UserError(f"the broker refused a subscription to {refused[0]}")
        # The broker would keep a command for an absent daemon, to take effect at some later time.
        await ask(topics.ping(asset), Ping(command.request), "nothing was changed")
        reply = await ask(topics.command(asset), command, "it may carry this out when it is back")
    assert isinstance(reply, Reply)
    return reply
