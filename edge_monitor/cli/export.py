"""Write an asset's recorded windows as a table: a time range, or an alert's evidence."""

import itertools
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from edge_monitor.base.errors import UserError
from edge_monitor.cli import arguments
from edge_monitor.config.load import load_config
from edge_monitor.protocol.messages import format_time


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

    config, asset, out = load_config(options.config), options.asset, options.out
    if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise UserError(f"cannot tell the format of {out}; end its name in .csv, .tsv or .parquet")
    arguments.check_writable(out)
    if not (files := find_windows(Path(config.state_dir), asset, options.alert)):
        config.asset(asset)
        raise UserError(
            f"nothing is kept of the alert {options.alert} of {asset}; `history` lists the ids"
            if options.alert
            else f'nothing is recorded of {asset} in {config.state_dir}; set record = "all" for it'
        )
    first, last = options.first or 0, options.last or math.inf
    chosen = [file for file in files if first <= start_of(file) < last]
    pieces = table_of(chosen)
    if not (head := next(pieces, None)):
        kept = " to ".join(format_time(start_of(file)) for file in (files[0], files[-1]))
        raise UserError(f"no window of {asset} starts in that time; they go from {kept}")
    write_table(itertools.chain([head], pieces), out)
    since, until = (format_time(start_of(file)) for file in (chosen[0], chosen[-1]))
    print(f"Wrote {out}: {len(chosen)} windows, starting from {since} to {until}")
