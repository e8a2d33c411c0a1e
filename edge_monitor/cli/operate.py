"""What the commands that act on an alert share: their arguments, and the way to the daemon."""

import getpass
import os
import secrets
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments
from edge_monitor.protocol.messages import MAX_SEQ, Action, Command


def add_alert(parser: ArgumentParser, needs_reason: bool = False) -> None:
    parser.add_argument("asset", type=arguments.name, metavar="ASSET")
    parser.add_argument("component", metavar="COMPONENT")
    parser.add_argument(
        "--reason", required=needs_reason, default="", metavar="TEXT", help="kept in the history"
    )
    parser.add_argument("--by", metavar="NAME", help="who does it (default: your login name)")
    arguments.add_broker(parser)


def add_seq(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seq",
        type=arguments.whole(0, MAX_SEQ),
        metavar="N",
        help="the event that you saw; declined if there has been another since",
    )


def carry_out(options: Namespace, action: Action, **more: Any) -> None:
    """Send the command, and print the daemon's reply. `more` has further fields of `Command`."""
    import asyncio

    from edge_monitor.mqtt.commands import send_command

    config = arguments.client_config(options)
    if config.assets and options.config:
        config.asset(options.asset)  # This fails for an asset that the file does not have.
    fields = {
        "request": secrets.token_hex(12),
        "action": action,
        "component": options.component,
        "by": options.by or os.environ.get("SUDO_USER") or getpass.getuser(),
        "reason": options.reason,
    }
    try:
        command = msgspec.convert(fields | more, Command)
    except msgspec.ValidationError as error:
        raise UserError(str(error).replace("$.", "")) from None
    reply = asyncio.run(send_command(config.broker, options.asset, command))
    if not reply.done:
        raise UserError(reply.message)
    print(reply.message)
