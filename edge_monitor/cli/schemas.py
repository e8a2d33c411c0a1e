"""Write the JSON Schema of each message into a folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.payloads import native
from edge_monitor.protocol import messages

PUBLISHED = {
    "diagnosis": messages.Diagnosis,
    "alert": messages.Alert,
    "health": messages.Health,
    "status": messages.DaemonStatus,
    "reply": messages.Reply,
    "pong": messages.Pong,
}
TAKEN = {
    "samples": native.Samples,
    "mark": native.Mark,
    "command": messages.Command,
    "ping": messages.Ping,
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")


def run(options: Namespace) -> None:
    for name, shape in (PUBLISHED | TAKEN).items():
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **msgspec.json.schema(shape),
        }
        message = schema["$defs"][shape.__name__]
        if name in PUBLISHED:
            message["required"] = list(message["properties"])
        else:
            message["required"] = [key for key in message["required"] if key != "schema"]
        try:
            options.folder.mkdir(parents=True, exist_ok=True)
            text = msgspec.json.format(msgspec.json.encode(schema), indent=1)
            (options.folder / f"{name}.json").write_bytes(text + b"\n")
        except OSError as error:
            raise UserError(f"cannot write to {options.folder}: {error.strerror}") from None
