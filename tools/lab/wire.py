"""A TCP relay between the daemon and the broker that can be cut, or fall silent."""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Self

from edge_monitor.simulation.demo.broker import HOST


class Wire:
    def __init__(self, broker_port: int) -> None:
        self._server, self._broker = socket.create_server((HOST, 0)), (HOST, broker_port)
        self.port: int = self._server.getsockname()[1]
        self.down = False  # no new connection gets through
        self._open: set[socket.socket] = set()
        self._silent: set[socket.socket] = set()
        self._traps: list[tuple[bytes, Callable[[], None], bool]] = []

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
        self._traps.append((words, fault, passes))

    def cut(self) -> None:
        for end in self._open.copy():
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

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
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source: socket.socket, sink: socket.socket, outward: bool) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._silent:
                    continue
                if outward and self._traps and self._traps[0][0] in data:
                    _, fault, passes = self._traps.pop(0)
                    sink.sendall(data * passes)
                    fault()
                else:
                    sink.sendall(data)
        if source not in self._silent:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
        self._open.discard(source)
