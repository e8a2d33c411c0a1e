"""List past alert events, with who did what. Piped, it prints JSON lines."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge_monitor.base.columns import format_columns
from edge_monitor.cli import arguments
from edge_monitor.config.load import load_config
from edge_monitor.protocol.messages import Alert

COLUMNS = ["time", "asset", "component", "seq", "event", "state", "id", "by", "reason"]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("asset", nargs="?", metavar="ASSET", help="default: all")
    parser.add_argument(
        "--last", type=arguments.whole(1, 10**9), default=50, metavar="N", help="default: 50"
    )
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    from edge_monitor.store.history import read_history

    config = load_config(options.config)
    events = read_history(Path(config.state_dir), options.asset, options.last)
    if options.asset and not events:
        config.asset(options.asset)  # This fails for a mistyped name.
    if not sys.stdout.isatty():
        sys.stdout.writelines(event.encode().decode() + "\n" for event in events)
        return
    rows = [[_cell(event, column) for column in COLUMNS] for event in events]
    print(format_columns([COLUMNS, *rows]))


def _cell(event: Alert, column: str) -> str:
    value = getattr(event, column)
    return "" if value is None else str(value)
