"""TCP relays between the daemon and the broker, which fail as networks and brokers do."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

from edge_monitor.simulation.demo.broker import HOST

READ_BYTES = 1 << 16
PUBLISH = 3  # This and the next are MQTT packet types.
SUBSCRIBE = 8


class Trap(NamedTuple):
    words: bytes
    fault: Callable[[], None]
    passes: bool


class Wire:
    """A network that can be cut, or fall silent."""

    def __init__(self, broker_port: int) -> None:
        self._server = socket.create_server((HOST, 0))
        self._broker = (HOST, broker_port)
        self.port: int = self._server.getsockname()[1]
        self.down = False  # While it is down, no new connection gets through.
        self._open: set[socket.socket] = set()
        self._silent: set[socket.socket] = set()
        self._traps: list[Trap] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.cut()

    @property
    def armed(self) -> bool:
        return bool(self._traps)

    def trap(self, words: bytes, fault: Callable[[], None], passes: bool) -> None:
        """Cause the fault when the daemon next sends these words, which may still get through."""
        self._traps.append(Trap(words, fault, passes))

    def cut(self) -> None:
        for end in self._open.copy():
            _shut(end)

    def silence(self) -> None:
        """The present connections carry nothing more, not even their closing."""
        self._silent |= self._open

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._server.accept()
                try:
                    if self.down:
                        raise ConnectionRefusedError
                    far = socket.create_connection(self._broker)
                except OSError:
                    near.close()
                    continue
                self._open |= {near, far}
                for source, sink, outward in ((near, far, True), (far, near, False)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = (source, sink, outward)
                    threading.Thread(target=self._relay, args=arguments, daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket, outward: bool) -> None:
        with contextlib.suppress(OSError):
            for data in self._from_client(source) if outward else _chunks(source):
                if source in self._silent:
                    continue
                if outward and self._traps and self._traps[0].words in data:
                    trap = self._traps.pop(0)
                    if trap.passes:
                        sink.sendall(data)
                    trap.fault()
                else:
                    sink.sendall(data)
        if source not in self._silent:
            _shut(sink)
        self._open.discard(source)

    def _from_client(self, source: socket.socket) -> Iterator[bytes]:
        """The connection ends when this does."""
        return _chunks(source)


class StrictBroker(Wire):
    """In front of Mosquitto, it hangs up on a client that does what is forbidden, as RabbitMQ does.

    A topic is forbidden when it contains one of the given texts.
    """

    def __init__(self, broker_port: int) -> None:
        super().__init__(broker_port)
        self.no_publish: list[str] = []
        self.no_subscription: list[str] = []

    def _from_client(self, source: socket.socket) -> Iterator[bytes]:
        for header, body in _packets(source):
            if self._is_forbidden(header[0] >> 4, body):
                return
            yield header + body

    def _is_forbidden(self, packet_type: int, body: bytes) -> bool:
        if packet_type == PUBLISH:
            topic = body[2 : 2 + int.from_bytes(body[:2])].decode()
            return any(text in topic for text in self.no_publish)
        if packet_type == SUBSCRIBE:
            return any(text.encode() in body for text in self.no_subscription)
        return False


def _chunks(source: socket.socket) -> Iterator[bytes]:
    while data := source.recv(READ_BYTES):
        yield data


def _packets(source: socket.socket) -> Iterator[tuple[bytes, bytes]]:
    """A header is the type, and then the body's length at seven bits a byte, lowest first."""
    with source.makefile("rb") as stream:
        while len(header := stream.read(2)) == 2:
            while header[-1] & 0x80:
                header += stream.read(1) or b"\0"
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
            yield header, stream.read(length)


def _shut(end: socket.socket) -> None:
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
