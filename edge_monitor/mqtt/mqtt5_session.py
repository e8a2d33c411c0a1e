"""One subscribe-only MQTT 5 connection: large reads, and one write to acknowledge each."""

import asyncio
from typing import NoReturn

import mqtt5

from edge_monitor.config import Broker
from edge_monitor.mqtt.subscription import Subscription

ANSWER_SECONDS = 5
READ_BYTES = 1 << 18


class NotMqtt5(Exception):
    """The broker took the connection but did not answer in MQTT 5."""


async def run(broker: Broker, subscription: Subscription) -> NoReturn:
    """Deliver messages until the connection fails with an OSError."""
    async with asyncio.timeout(ANSWER_SECONDS):
        reader, writer = await asyncio.open_connection(broker.host, broker.port, limit=READ_BYTES)
    try:
        session = _Session(broker, subscription, reader, writer)
        keepalive = await session.connect()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(session.keep_alive(keepalive))
            await session.receive()
        raise AssertionError("both tasks end only by raising")
    finally:
        writer.close()


class _Session:
    def __init__(
        self,
        broker: Broker,
        subscription: Subscription,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._broker, self._subscription = broker, subscription
        self._reader, self._writer = reader, writer
        self._buffer = bytearray()
        self._silent = False

    async def connect(self) -> int:
        """Returns the keep-alive time, which the broker may have overruled."""
        keepalive = self._broker.keepalive
        hello = mqtt5.ConnectPacket(
            self._subscription.client_id, clean_start=True, keep_alive=keepalive
        )
        self._writer.write(hello.write())
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                answer = (await self._read())[0]
        except OSError:
            # Older brokers answer with a code that MQTT 5 does not have, hang up, or say nothing.
            raise NotMqtt5 from None
        codes = mqtt5.ConnAckReasonCode
        if (
            not isinstance(answer, mqtt5.ConnAckPacket)
            or answer.reason_code == codes.UNSUPPORTED_PROTOCOL_VERSION
        ):
            raise NotMqtt5
        if answer.reason_code != codes.SUCCESS:
            raise ConnectionError(f"the broker refused the connection: {answer.reason_code.name}")
        return answer.server_keep_alive or keepalive

    async def keep_alive(self, seconds: int) -> NoReturn:
        while not self._silent:
            self._silent = True
            for _ in range(2):
                self._writer.write(mqtt5.PingReqPacket().write())
                await asyncio.sleep(seconds / 2)
        raise ConnectionError(f"the broker has been silent for {seconds} s")

    async def receive(self) -> NoReturn:
        subscription = self._subscription
        requests = dict(enumerate(subscription.requests(), 1))
        for number, patterns in requests.items():
            filters = [
                mqtt5.TopicFilter(
                    pattern,
                    max_qos=mqtt5.QoS.AT_LEAST_ONCE,
                    retain_handling=mqtt5.RetainHandling.SEND_NEVER,
                )
                for pattern in patterns
            ]
            self._writer.write(mqtt5.SubscribePacket(number, filters).write())
        while True:
            batch, acknowledgements = [], []
            for packet in await self._read():
                if type(packet) is mqtt5.PublishPacket:
                    batch.append((packet.topic, packet.payload))
                    if packet_id := packet.packet_id:
                        acknowledgements.append(mqtt5.PubAckPacket(packet_id).write())
                elif type(packet) is mqtt5.SubAckPacket:
                    codes = [int(code) for code in packet.reason_codes]
                    subscription.check(requests.pop(packet.packet_id, []), codes)
                    if not requests:
                        subscription.begin(self._broker, "mqtt5")
                elif type(packet) is mqtt5.DisconnectPacket:
                    raise ConnectionError(f"the broker hung up: {packet.reason_code.name}")
            await subscription.deliver(batch)
            self._writer.write(b"".join(acknowledgements))

    async def _read(self) -> list[mqtt5.Packet]:
        """At least one packet, and all the others that have come."""
        packets: list[mqtt5.Packet] = []
        while not packets:
            if not (data := await self._reader.read(READ_BYTES)):
                raise ConnectionError("the broker closed the connection")
            self._silent = False
            self._buffer += data
            used = 0
            with memoryview(self._buffer) as view:
                try:
                    while used < len(view):
                        packet, size = mqtt5.read(view[used:])
                        packets.append(packet)
                        used += size
                except IndexError:
                    pass  # the rest of this packet is still on its way
                except ValueError as error:
                    raise ConnectionError(f"the broker sent a bad packet: {error}") from None
            del self._buffer[:used]
        return packets
