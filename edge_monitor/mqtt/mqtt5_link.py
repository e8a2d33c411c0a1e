"""A link on the MQTT 5 codec: large reads, each acknowledged in one write once it is delivered."""

import asyncio
import contextlib
import itertools
import struct
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NoReturn, cast

import mqtt5

from edge_monitor.config.credentials import read_password, tls_context
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.link import SESSION_SECONDS, ClientOptions, Refused, in_requests
from edge_monitor.mqtt.pace import Pace
from edge_monitor.mqtt.packets import PacketReader

ANSWER_SECONDS = 5
PING_SECONDS = 1
QUIET_PINGS = 2  # After so many pings with no answer, the broker no longer counts as responsive.
READ_AHEAD = 1 << 24  # A broker soon drops what a busy client leaves in the socket.
FIRST_FAILURE_CODE = 0x80
PUBACK = 0x40
QOS = mqtt5.QoS.AT_LEAST_ONCE
Code = mqtt5.ConnAckReasonCode
# This packs a PUBACK, whose body is two bytes of packet id, at a fifth of the codec's cost.
_receipt = partial(struct.Struct(">BBH").pack, PUBACK, 2)


class NotMqtt5(ConnectionError):
    """The broker took the connection but did not answer in MQTT 5."""


@contextlib.asynccontextmanager
async def open_mqtt5(broker: Broker, options: ClientOptions) -> AsyncIterator["Mqtt5Link"]:
    async with asyncio.timeout(ANSWER_SECONDS):
        reader, writer = await asyncio.open_connection(
            *broker.address, limit=READ_AHEAD // 2, ssl=tls_context(broker)
        )
    try:
        link = Mqtt5Link(options, PacketReader(reader), writer)
        keepalive = await link.connect(broker)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in (link.receive(), link.watch(keepalive))]
            yield link
            for task in tasks:
                task.cancel()
        writer.write(mqtt5.DisconnectPacket().write())  # This cancels the will.
    finally:
        writer.close()


class Mqtt5Link:
    protocol = "mqtt5"

    def __init__(
        self, options: ClientOptions, reader: PacketReader, writer: asyncio.StreamWriter
    ) -> None:
        self._options = options
        self._reader = reader
        self._writer = writer
        self._packet_ids = itertools.cycle(range(1, 1 << 16))
        self._asked: dict[int, asyncio.Future[Any]] = {}  # The keys are packet ids.
        self._early: list[mqtt5.Packet] = []  # These came in one read with the CONNACK.
        self._quiet = 0  # This counts the pings since the broker was last heard.
        self._delivering = False
        self._pace = Pace()
        self.max_in_flight = 1

    @property
    def responsive(self) -> bool:
        return self._quiet < QUIET_PINGS and not self._delivering

    async def connect(self, broker: Broker) -> int:
        """Return the keep-alive time, which the broker may have overruled."""
        options = self._options
        password = read_password(broker)
        will = None
        if options.will:
            will = mqtt5.Will(
                options.will.topic, payload=options.will.payload, qos=QOS, retain=True
            )
        packet = mqtt5.ConnectPacket(
            options.client_id,
            username=broker.username or None,
            password=None if password is None else password.encode(),
            clean_start=not options.persistent,
            will=will,
            keep_alive=broker.keepalive,
            receive_max=options.in_flight,
            session_expiry_interval=SESSION_SECONDS if options.persistent else 0,
        )
        self._writer.write(packet.write())
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                # A resumed session's messages may follow at once.
                answer, *self._early = await self._reader.read()
        except (ValueError, ConnectionResetError) as error:
            if broker.uses_tls and isinstance(error, ConnectionResetError):
                raise Refused(
                    "the broker hung up; it may want another client certificate"
                ) from None
            # Older brokers answer with a code that MQTT 5 does not have, or hang up.
            raise NotMqtt5(str(error)) from None
        code = answer.reason_code if isinstance(answer, mqtt5.ConnAckPacket) else None
        if code is None or code == Code.UNSUPPORTED_PROTOCOL_VERSION:
            raise NotMqtt5("the broker does not speak MQTT 5")
        if code != Code.SUCCESS:
            login = code in (Code.NOT_AUTHORIZED, Code.BAD_USER_NAME_OR_PASSWORD)
            what = "login" if login else "connection"
            raise Refused(f"the broker refused the {what}: {_words(code.name)}")
        assert isinstance(answer, mqtt5.ConnAckPacket)
        self.max_in_flight = answer.receive_max
        return answer.server_keep_alive or broker.keepalive

    async def subscribe(self, filters: list[str]) -> list[str]:
        handling = mqtt5.RetainHandling.SEND_NEVER
        if self._options.retained:
            handling = mqtt5.RetainHandling.SEND_ALWAYS
        refused = []
        for patterns in in_requests(filters):
            wanted = [mqtt5.TopicFilter(p, max_qos=QOS, retain_handling=handling) for p in patterns]
            codes = await self._ask(mqtt5.SubscribePacket(next(self._packet_ids), wanted))
            answers = zip(patterns, codes, strict=False)
            refused += [pattern for pattern, code in answers if int(code) >= FIRST_FAILURE_CODE]
        return refused

    async def unsubscribe(self, filters: list[str]) -> None:
        for patterns in in_requests(filters):
            await self._ask(mqtt5.UnsubscribePacket(next(self._packet_ids), patterns))

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> asyncio.Future[str]:
        number = next(self._packet_ids)
        return self._ask(
            mqtt5.PublishPacket(topic, payload, qos=QOS, retain=retain, packet_id=number)
        )

    async def watch(self, keepalive: int) -> NoReturn:
        """Ping the broker, and fail once it has been silent for the keep-alive time."""
        reads = self._reader.reads
        heard = time.monotonic()
        while time.monotonic() - heard < keepalive or self._quiet < QUIET_PINGS:
            self._writer.write(mqtt5.PingReqPacket().write())
            await asyncio.sleep(PING_SECONDS)
            self._quiet += 1
            if self._delivering or reads != self._reader.reads:
                reads = self._reader.reads
                heard = time.monotonic()
                self._quiet = 0
        raise ConnectionError(f"the broker has been silent for {keepalive} s")

    async def receive(self) -> NoReturn:
        packets = self._early
        while True:
            batch = []
            receipts = []
            for packet in packets:
                if type(packet) is mqtt5.PublishPacket:
                    batch.append(packet)
                    if number := packet.packet_id:
                        receipts.append(_receipt(number))
                else:
                    self._on_answer(packet)
            if batch:
                self._delivering = True
                await self._options.deliver(batch)
                self._delivering = False
                self._writer.write(b"".join(receipts))
                if self._options.hurried and not self._options.hurried():
                    await self._let_messages_gather(len(batch))
            try:
                packets = await self._reader.read()
            except ValueError as error:
                raise ConnectionError(f"the broker sent a bad packet: {error}") from None

    async def _let_messages_gather(self, read: int) -> None:
        transport = cast(asyncio.Transport, self._writer.transport)
        pause = self._pace.after(read, time.monotonic())
        if pause and transport.is_reading() and not self._reader.full:
            transport.pause_reading()
            await asyncio.sleep(pause)
            transport.resume_reading()

    def _ask(
        self, packet: mqtt5.PublishPacket | mqtt5.SubscribePacket | mqtt5.UnsubscribePacket
    ) -> asyncio.Future[Any]:
        self._writer.write(packet.write())
        answer = asyncio.Future[Any]()
        self._asked[packet.packet_id or 0] = answer
        return answer

    def _on_answer(self, packet: mqtt5.Packet) -> None:
        result: object
        if isinstance(packet, mqtt5.PubAckPacket):
            is_refusal = int(packet.reason_code) >= FIRST_FAILURE_CODE
            result = _words(packet.reason_code.name) if is_refusal else ""
        elif isinstance(packet, mqtt5.SubAckPacket | mqtt5.UnsubAckPacket):
            result = packet.reason_codes
        elif isinstance(packet, mqtt5.DisconnectPacket):
            raise ConnectionResetError(f"the broker hung up: {_words(packet.reason_code.name)}")
        else:
            return
        if (answer := self._asked.pop(packet.packet_id, None)) and not answer.cancelled():
            answer.set_result(result)


def _words(code: str) -> str:
    return code.lower().replace("_", " ")
