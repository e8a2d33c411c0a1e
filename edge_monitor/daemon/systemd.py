"""systemd's notification protocol."""

import os
import socket

import structlog

log = structlog.get_logger()


def notify(state: str) -> None:
    """Does nothing outside a `Type=notify` unit."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
        except OSError as error:
            log.warning("cannot notify systemd", cause=str(error))
