"""Write the JSON Schema of each message into a folder."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import msgspec

from edge_monitor.base.errors import UserError
from edge_monitor.payloads import native
from edge_monitor.protocol import messages

PUBLISHED: dict[str, type[msgspec.Struct]] = {
    "diagnosis": messages.Diagnosis,
    "alert": messages.Alert,
    "health": messages.Health,
    "status": messages.DaemonStatus,
    "reply": messages.Reply,
    "pong": messages.Pong,
}
TAKEN: dict[str, type[msgspec.Struct]] = {
    "samples": native.Samples,
    "mark": native.Mark,
    "command": messages.Command,
    "ping": messages.Ping,
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")


def run(options: Namespace) -> None:
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        for name, shape in (PUBLISHED | TAKEN).items():
            schema = _schema_of(shape, is_published=name in PUBLISHED)
            text = msgspec.json.format(msgspec.json.encode(schema), indent=1)
            (options.folder / f"{name}.json").write_bytes(text + b"\n")
    except OSError as error:
        raise UserError(f"cannot write to {options.folder}: {error.strerror}") from None


def _schema_of(shape: type[msgspec.Struct], is_published: bool) -> dict[str, Any]:
    schema = msgspec.json.schema(shape)
    message = schema["$defs"][shape.__name__]
    if not is_published:
        # A sender may leave out the schema's number.
        message["required"] = [key for key in message["required"] if key != "schema"]
    elif not shape.__struct_config__.omit_defaults:
        # The daemon sends even the fields that have a default.
        message["required"] = list(message["properties"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
