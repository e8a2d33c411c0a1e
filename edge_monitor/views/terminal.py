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
REFRESH_SECONDS = 0.25
FRAME_LINES = 3  # These are a blank line, the table's heading and the line below the table.


async def watch(broker: Broker, assets: list[str]) -> None:
    """Without `assets`, all are watched."""
    filters = [topics.status("+")]
    for asset in assets or ["+"]:
        filters += [topics.diagnosis(asset), topics.health(asset), topics.alert(asset, "+")]
    fleet = FleetState()
    connected = asyncio.Event()

    async def hear(batch: Sequence[Incoming]) -> None:
        for message in batch:
            if sys.stdout.isatty():
                fleet.hear(message.topic, message.payload, time.monotonic())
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

    options = ClientOptions(f"edge-monitor-cli-{secrets.token_hex(6)}", hear, retained=True)
    async with visit(broker, options):
        pass  # A wrong address or login is an error now, while a later outage is waited out.
    if not sys.stdout.isatty():
        await stay_connected("watch", broker, options, session)
        return

    # A line of the log would spoil the screen.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    listening = asyncio.create_task(stay_connected("watch", broker, options, session))
    console = Console()
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while not listening.done():
            await asyncio.wait([listening], timeout=REFRESH_SECONDS)
            heading = Text(f"Edge Monitor on {broker}", "bold")
            if not connected.is_set():
                heading = Text("No connection: this is out of date", "reverse red")
            live.update(render(fleet, assets, heading, console.height), refresh=True)
    listening.result()


def render(fleet: FleetState, only: list[str], heading: Text, height: int) -> Group:
    """One screen of `height` lines. Assets that do not fit are counted."""
    lines = [heading]
    for daemon in fleet.daemons.values():
        troubles = daemon.problems if daemon.status == "online" else [daemon.status]
        lines += [Text(printable(f"daemon {daemon.name}: {each}"), "yellow") for each in troubles]

    assets = [asset for asset in fleet.worst_first() if not only or asset.name in only]
    # Those whose daemon has died come first, and those that no daemon has any more come last.
    assets.sort(key=lambda asset: (not asset.daemon, _is_watched(fleet, asset)))
    table = Table("asset", "components", "data", "last verdict", box=None, pad_edge=False)
    room = height - len(lines) - FRAME_LINES
    for asset in assets:
        is_watched = _is_watched(fleet, asset)
        components = _components(asset, is_watched)
        room -= len(components)
        if room < 0:
            break
        name = Text(printable(asset.name), "bold")
        table.add_row(name, Text("\n").join(components), _data(asset, is_watched), _age(asset))

    footer = ""
    if not assets:
        footer = "No daemon has reported yet."
    elif len(assets) > table.row_count:
        footer = f"and {len(assets) - table.row_count} more"
    return Group(*lines, "", table, Text(footer, "dim"))


def _is_watched(fleet: FleetState, asset: AssetState) -> bool:
    daemon = fleet.daemons.get(asset.daemon)
    return daemon is not None and daemon.status == "online"


def _components(asset: AssetState, is_watched: bool) -> list[Text]:
    """A line for each component that is worth a look, or else one line for them all."""
    if notable := [each for each in asset.components if each.urgency or each.shelved]:
        return [_component(each) for each in notable]
    return [Text("all well" if is_watched and asset.all_well else "no alert", "dim")]


def _component(component: ComponentStatus) -> Text:
    notes: list[str] = []
    if alert := component.alert:
        notes.append(alert.severity)
        if alert.acknowledged:
            notes.append("acknowledged")
        if alert.unconfirmed:
            notes.append("unconfirmed")
    if component.shelved:
        notes.append("shelved")
    text = f"{SIGNS[component.severity]} {component.name}: {component.words}"
    if notes:
        text += f" ({', '.join(notes)})"
    return Text(printable(text), "dim" if component.shelved else COLOURS[component.severity])


def _data(asset: AssetState, is_watched: bool) -> Text:
    if not is_watched:
        return Text("not watched", "yellow")
    return Text(printable(asset.data), "yellow" if asset.has_data_trouble else "dim")


def _age(asset: AssetState) -> Text:
    if not asset.judged_at:
        return Text("-", "dim")
    age = timedelta(seconds=int(time.monotonic() - asset.judged_at))
    return Text(f"{age} ago", "dim")


def _print_line(message: Incoming) -> None:
    with contextlib.suppress(ValueError, RecursionError):
        fields = {"topic": message.topic, **msgspec.json.decode(message.payload, type=dict)}
        try:
            print(msgspec.json.encode(fields).decode(), flush=True)
        except BrokenPipeError:
            # The reader has had enough. If this were raised, it would pass for a lost connection.
            os._exit(0)
