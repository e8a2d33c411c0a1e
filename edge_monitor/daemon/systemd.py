"""systemd's notification protocol."""

import os
import socket

import structlog

log = structlog.get_logger()


def notify(state: str) -> None:
    """Tell systemd the daemon's state. This does nothing outside a `Type=notify` unit."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # The name is in Linux's abstract namespace.
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(state.encode(), address)
    except OSError as error:
        log.warning("cannot notify systemd", cause=str(error))
