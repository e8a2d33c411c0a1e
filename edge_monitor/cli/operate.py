"""What `ack`, `shelve` and `unshelve` share."""

import getpass
import os
import secrets
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments
from edge_monitor.protocol.messages import Command


def add_alert(parser: ArgumentParser, needs_reason: bool = False) -> None:
    parser.add_argument("asset", type=arguments.name, metavar="ASSET")
    parser.add_argument("component", metavar="COMPONENT")
    parser.add_argument(
        "--reason", required=needs_reason, default="", metavar="TEXT", help="kept in the history"
    )
    parser.add_argument("--by", metavar="NAME", help="who does it (default: your login name)")
    arguments.add_broker(parser)


def carry_out(options: Namespace, action: str, **more: Any) -> None:
    import asyncio

    from edge_monitor.mqtt.commands import send_command

    config = arguments.client_config(options)
    if config.assets and options.config:
        config.asset(options.asset)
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
