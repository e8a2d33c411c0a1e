"""`watch`: the fleet in a terminal, or its messages as JSON lines, from the broker alone."""

import asyncio
import contextlib
import os
import secrets
import sys
import time
from collections.abc import Sequence
from datetime import timedelta

import msgspec
import structlog
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from edge_monitor.base.columns import printable
from edge_monitor.base.errors import UserError
from edge_monitor.config.settings import Broker
from edge_monitor.mqtt.connection import visit
from edge_monitor.mqtt.link import ClientOptions, Incoming, Link
from edge_monitor.mqtt.reconnect import stay_connected
from edge_monitor.protocol import topics
from edge_monitor.protocol.messages import SIGNS
from edge_monitor.views.fleet import AssetState, ComponentStatus, FleetState

COLOURS = {"ok": "", "advisory": "cyan", "warning": "yellow", "critical": "bold red"}


async def watch(broker: Broker, assets: list[str]) -> None:
    kinds = (topics.diagnosis, topics.health, lambda asset: topics.alert(asset, "+"))
    filters = [topics.status("+"), *(kind(asset) for asset in assets or "+" for kind in kinds)]
    picture, console, connected = FleetState(), Console(), asyncio.Event()

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            if sys.stdout.isatty():
                picture.hear(message.topic, message.payload, time.monotonic())
            else:
                _print_line(message)

    async def session(link: Link) -> None:
        if refused := await link.subscribe(filters):
            raise UserError(f"the broker refused a subscription to {refused[0]}")
        try:
            connected.set()
            await asyncio.Event().wait()
        finally:
            connected.clear()

    hello = ClientOptions(f"edge-monitor-cli-{secrets.token_hex(6)}", hear, retained=True)
    async with visit(broker, hello):
        pass  # a wrong address or login is an error now; a later outage is waited out
    if not sys.stdout.isatty():
        await stay_connected("watch", broker, hello, session)
        return
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    listening = asyncio.create_task(stay_connected("watch", broker, hello, session))
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while not (await asyncio.wait([listening], timeout=0.25))[0]:
            heading = f"Edge Monitor on {broker}" if connected.is_set() else ""
            live.update(render(picture, assets, heading, console.height), refresh=True)
    listening.result()


def render(picture: FleetState, only: list[str], heading: str, height: int) -> Group:
    lines = [
        Text(heading, "bold")
        if heading
        else Text("No connection: this is out of date", "reverse red")
    ]
    for daemon in picture.daemons.values():
        troubles = daemon.problems if daemon.status == "online" else [daemon.status]
        lines += [Text(printable(f"daemon {daemon.name}: {each}"), "yellow") for each in troubles]
    table = Table("asset", "components", "data", "last verdict", box=None, pad_edge=False)
    assets = [asset for asset in picture.worst_first() if not only or asset.name in only]
    # Those whose daemon has died come first, and those that no daemon has any more come last.
    assets.sort(key=lambda a: 2 if not a.daemon else _is_watched(picture, a))
    room = height - len(lines) - 3
    for asset in assets:
        row = _row(asset, _is_watched(picture, asset))
        if (room := room - row[1].plain.count("\n") - 1) < 0:
            break
        table.add_row(*row)
    rest = f"and {len(assets) - table.row_count} more" * (len(assets) > table.row_count)
    return Group(*lines, "", table, Text(rest if assets else "No daemon has reported yet.", "dim"))


def _is_watched(picture: FleetState, asset: AssetState) -> bool:
    return asset.daemon in picture.daemons and picture.daemons[asset.daemon].status == "online"


def _row(asset: AssetState, watched: bool) -> list[Text]:
    data = asset.data if watched else "not watched"
    calm = data in ("good", "idle", "recording", "none yet")
    notable = [each for each in asset.standings if each.urgency or each.shelved]
    otherwise = "all well" if watched and asset.all_well else "no alert"
    age = timedelta(seconds=int(time.monotonic() - (asset.judged_at or 0)))
    return [
        Text(printable(asset.name), "bold"),
        Text("\n").join(map(_standing, notable)) or Text(otherwise, "dim"),
        Text(printable(data), "dim" if calm else "yellow"),
        Text(f"{age} ago" if asset.judged_at else "-", "dim"),
    ]


def _standing(standing: ComponentStatus) -> Text:
    alert, text = standing.alert, f"{standing.name}: {standing.words}"
    notes = [alert.severity, *["acknowledged"] * alert.acknowledged] if alert else []
    notes += ["shelved"] * standing.shelved
    text = f"{SIGNS[standing.severity]} {text}" + f" ({', '.join(notes)})" * bool(notes)
    return Text(printable(text), "dim" if standing.shelved else COLOURS[standing.severity])


def _print_line(message: Incoming) -> None:
    with contextlib.suppress(ValueError, RecursionError):
        fields = {"topic": message.topic, **msgspec.json.decode(message.payload, type=dict)}
        try:
            print(msgspec.json.encode(fields).decode(), flush=True)
        except BrokenPipeError:  # which would pass for a lost connection
            os._exit(0)
