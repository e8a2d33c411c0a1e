"""Write an asset's recorded windows as a table: a time range, or an alert's evidence."""

import itertools
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments
from edge_monitor.config.load import load_config
from edge_monitor.protocol.messages import format_time

SUFFIXES = (".csv", ".tsv", ".parquet")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("asset", type=arguments.name, metavar="ASSET")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="a .csv, .tsv or .parquet file"
    )
    for option, key in (("--from", "first"), ("--to", "last")):
        parser.add_argument(
            option, dest=key, type=arguments.moment, metavar="TIME", help="default: all there is"
        )
    parser.add_argument("--alert", type=arguments.name, metavar="ID", help="as `history` shows it")
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    from edge_monitor.recordings.export import table_of, write_table
    from edge_monitor.store.recorder import find_windows, start_of

    def from_first_to_last(files: list[Path]) -> str:
        return f"from {format_time(start_of(files[0]))} to {format_time(start_of(files[-1]))}"

    config = load_config(options.config)
    asset = options.asset
    out = options.out
    if out.suffix.lower() not in SUFFIXES:
        raise UserError(f"cannot tell the format of {out}; end its name in .csv, .tsv or .parquet")
    arguments.check_writable(out)
    files = find_windows(Path(config.state_dir), asset, options.alert)
    if not files:
        config.asset(asset)  # This raises a better error if the name is misspelt.
        if options.alert:
            raise UserError(
                f"nothing is kept of the alert {options.alert} of {asset}; `history` lists the ids"
            )
        raise UserError(
            f'nothing is recorded of {asset} in {config.state_dir}; set record = "all" for it'
        )

    first = options.first or 0
    last = options.last or math.inf
    chosen = [file for file in files if first <= start_of(file) < last]
    parts = table_of(chosen)
    first_part = next(parts, None)
    if not first_part:
        raise UserError(
            f"no window of {asset} starts in that time; they go {from_first_to_last(files)}"
        )
    write_table(itertools.chain([first_part], parts), out)
    print(f"Wrote {out}: {len(chosen)} windows, starting {from_first_to_last(chosen)}")
