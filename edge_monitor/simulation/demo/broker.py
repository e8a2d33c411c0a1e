"""A throwaway broker on a free loopback port: Mosquitto if it is installed, otherwise amqtt."""

import asyncio
import contextlib
import importlib
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge_monitor.base.errors import Failure
from edge_monitor.config.settings import Broker
from edge_monitor.simulation.demo.child import child

HOST = "127.0.0.1"


def find_program(name: str) -> str | None:
    # Debian installs Mosquitto in /usr/sbin, which is not on an ordinary user's path.
    folders = os.get_exec_path()
    siblings = [str(Path(folder).parent / "sbin") for folder in folders if folder]
    return shutil.which(name, path=os.pathsep.join(folders + siblings))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextlib.contextmanager
def local_broker(folder: Path) -> Iterator[Broker]:
    port = free_port()
    log = folder / "broker.log"
    if mosquitto := find_program("mosquitto"):
        config = folder / "mosquitto.conf"
        config.write_text(f"listener {port} {HOST}\nallow_anonymous true\nset_tcp_nodelay true\n")
        command = [mosquitto, "-c", str(config)]
    else:
        importlib.import_module("amqtt")  # A missing extra must be reported by this process.
        command = [sys.executable, "-m", __name__, str(port)]
    with child(command, log) as process:
        while not is_listening(port):
            if process.poll() is not None:
                raise Failure(f"the broker did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield Broker(HOST, port)


async def _serve_amqtt(port: int) -> None:
    import amqtt.broker

    class Amqtt(amqtt.broker.Broker):  # type: ignore[misc]
        """amqtt sends a newcomer the retained messages for every other client's filters, and hangs
        up on it if one of those filters comes or goes meanwhile."""

        async def _publish_retained_messages_for_subscription(
            self, subscription: tuple[str, int], session: Any
        ) -> None:
            if any(holder is session for holder, _ in self.subscriptions.get(subscription[0], ())):
                await super()._publish_retained_messages_for_subscription(subscription, session)

    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    await Amqtt(settings).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve_amqtt(int(sys.argv[1])))
