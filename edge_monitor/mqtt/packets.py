"""Reads MQTT 5 packets from a stream, many at a time."""

import asyncio

import mqtt5

from edge_monitor.payloads.limits import MAX_BYTES

READ_BYTES = 1 << 18
LONGEST_PACKET = MAX_BYTES + (1 << 18)  # leaves room for any topic and properties


class PacketReader:
    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream, self._buffer = stream, bytearray()
        self.reads, self.full = 0, False  # after a full read, more is waiting

    async def read(self) -> list[mqtt5.Packet]:
        """At least one packet, and all the others that have come. ValueError for a bad one."""
        packets: list[mqtt5.Packet] = []
        while not packets:
            self._buffer += await self._more(READ_BYTES)
            if len(self._buffer) > LONGEST_PACKET:
                await self._cut_short()
            used = 0
            with memoryview(self._buffer) as view:
                try:
                    while used < len(view):
                        packet, size = mqtt5.read(view[used:])
                        packets.append(packet)
                        used += size
                except IndexError:
                    pass  # the rest of this packet is still on its way
            del self._buffer[:used]
        return packets

    async def _more(self, most: int) -> bytes:
        if not (data := await self._stream.read(most)):
            raise ConnectionResetError("the broker closed the connection")
        self.reads, self.full = self.reads + 1, len(data) == READ_BYTES
        return data

    async def _cut_short(self) -> None:
        """Skip the rest of a huge message. What is left is acknowledged, and refused for its size.

        Telling the broker a Maximum Packet Size would do, but Mosquitto then stalls by and by.
        """
        buffer = self._buffer
        width = next((n for n in range(1, 4) if buffer[n] < 0x80), 4)
        declared = sum((buffer[1 + n] & 0x7F) << 7 * n for n in range(width))
        kept = len(buffer) - 1 - width
        if declared > kept:
            buffer[1 : 1 + width] = [kept & 0x7F | 0x80, kept >> 7 & 0x7F | 0x80, kept >> 14]
            while declared > kept:
                declared -= len(await self._more(min(READ_BYTES, declared - kept)))
