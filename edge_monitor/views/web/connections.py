"""Accepts the dashboard's connections, and keeps them from using up the daemon's open files.

There is a limit on their number, and at the limit a new connection takes the place of the one that
has been idle longest. A connection also ends if it takes too long to finish its TLS handshake, to
send a whole request, or to read the response.
"""

import asyncio
import contextlib
import errno
import math
import resource
import socket
import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from aiohttp import web

IDLE_SECONDS = 20.0
MAX_CONNECTIONS = 512
SHARE_OF_OPEN_FILES = 1 / 8  # A connection may also have a file open, to send it.
SWEEP_SECONDS = 1.0
ACCEPT_RETRY_SECONDS = 0.1
NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


@dataclass
class Connection:
    socket: socket.socket
    deadline: float  # This is on the steady clock.
    transport: asyncio.BaseTransport | None = None  # It is None until the handshake is done.

    def end(self) -> None:
        # The shutdown fails a handshake that is under way, and that closes the socket.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        if isinstance(self.transport, asyncio.Transport):
            self.transport.abort()


class Connections:
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._open: dict[web.RequestHandler, Connection] = {}
        open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._limit = max(1, min(MAX_CONNECTIONS, int(open_files * SHARE_OF_OPEN_FILES)))

    async def serve(self, server: web.Server, listeners: list[socket.socket]) -> None:
        """Serve until cancelled, and then end every connection."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for listener in listeners:
                    tasks.create_task(self._accept(server, listener, tasks))
                tasks.create_task(self._end_idle_connections())
        finally:
            for connection in self._open.values():
                connection.end()

    @contextlib.contextmanager
    def answering(self, request: web.Request) -> Iterator[None]:
        """The time that the daemon takes over a request does not count against the client."""
        self._set_deadline(request, math.inf)
        try:
            yield
        finally:
            self._set_deadline(request, time.monotonic() + IDLE_SECONDS)

    def _set_deadline(self, request: web.Request, deadline: float) -> None:
        if connection := self._open.get(request.protocol):
            connection.deadline = deadline

    async def _accept(
        self, server: web.Server, listener: socket.socket, tasks: asyncio.TaskGroup
    ) -> NoReturn:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # The client has gone already, or the process has no file to spare.
                await asyncio.sleep(ACCEPT_RETRY_SECONDS)
                continue
            self._make_room()
            handler = server()
            self._open[handler] = Connection(client, time.monotonic() + IDLE_SECONDS)
            tasks.create_task(self._begin(handler, self._open[handler]))
            # Accepting does not yield while clients wait, and the rest of the daemon needs turns.
            await asyncio.sleep(0)

    async def _begin(self, handler: web.RequestHandler, connection: Connection) -> None:
        loop = asyncio.get_running_loop()
        try:
            connection.transport, _ = await loop.connect_accepted_socket(
                lambda: handler, connection.socket, ssl=self._tls
            )
        except OSError:  # A failed handshake is the client's trouble.
            connection.end()

    def _make_room(self) -> None:
        if len(self._open) >= self._limit:
            self._forget_closed()
        if len(self._open) >= self._limit:
            idlest = min(self._open, key=lambda handler: self._open[handler].deadline)
            self._open.pop(idlest).end()

    def _forget_closed(self) -> None:
        self._open = {
            handler: connection
            for handler, connection in self._open.items()
            if connection.socket.fileno() != -1
        }

    async def _end_idle_connections(self) -> NoReturn:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._forget_closed()
            now = time.monotonic()
            for connection in self._open.values():
                if connection.deadline < now:
                    connection.end()


async def listen(host: str, port: int, stack: contextlib.ExitStack) -> list[socket.socket]:
    """Listen on each address of `host` that this box has, until `stack` is closed."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    listeners = []
    for family, address in {(family, address) for family, *_, address in found}:
        try:
            listener = stack.enter_context(socket.create_server(address, family=family))
        except OSError as error:
            if error.errno not in NO_SUCH_ADDRESS:
                raise
        else:
            listener.setblocking(False)
            listeners.append(listener)
    if not listeners:
        raise OSError("this box has no such address")
    return listeners
