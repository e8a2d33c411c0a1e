"""Reads MQTT 5 packets from a stream, many at a time."""

import asyncio

import mqtt5

from edge_monitor.payloads.limits import MAX_BYTES

READ_BYTES = 1 << 18
LONGEST_PACKET = MAX_BYTES + (1 << 18)  # This leaves room for any topic and properties.
# A packet's length follows its first byte, at seven bits a byte and lowest first.
LENGTH_BITS = 0x7F
MORE_FOLLOWS = 0x80
MAX_LENGTH_BYTES = 4


class PacketReader:
    def __init__(self, stream: asyncio.StreamReader) -> None:
        self.reads = 0
        self.full = False  # After a full read, more is waiting.
        self._stream = stream
        self._buffer = bytearray()

    async def read(self) -> list[mqtt5.Packet]:
        """Give all the packets that have come, and at least one. A bad one raises ValueError."""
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
                    pass  # The rest of this packet is still on its way.
            del self._buffer[:used]
        return packets

    async def _more(self, most: int) -> bytes:
        if not (data := await self._stream.read(most)):
            raise ConnectionResetError("the broker closed the connection")
        self.reads += 1
        self.full = len(data) == READ_BYTES
        return data

    async def _cut_short(self) -> None:
        """Skip the rest of a huge message. What is left is acknowledged, and refused for its size.

        Telling the broker a Maximum Packet Size would do, but Mosquitto then stalls by and by.
        """
        declared, header_size = _read_length(self._buffer)
        kept = len(self._buffer) - header_size
        if declared > kept:
            self._buffer[1:header_size] = _encode_length(kept)
            while declared > kept:
                declared -= len(await self._more(min(READ_BYTES, declared - kept)))


def _read_length(packet: bytearray) -> tuple[int, int]:
    """Give the length of the packet's body, and that of its header."""
    length = 0
    for place, byte in enumerate(packet[1 : 1 + MAX_LENGTH_BYTES]):
        length |= (byte & LENGTH_BITS) << (7 * place)
        if not byte & MORE_FOLLOWS:
            return length, place + 2
    raise ValueError("its length has too many bytes")


def _encode_length(length: int) -> bytes:
    if length <= LENGTH_BITS:
        return bytes([length])
    return bytes([length & LENGTH_BITS | MORE_FOLLOWS]) + _encode_length(length >> 7)
