"""Hold back a component's alerts for a time."""

from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments, operate
from edge_monitor.protocol.messages import LONGEST_SHELF


def configure(parser: ArgumentParser) -> None:
    operate.add_alert(parser, needs_reason=True)
    parser.add_argument(
        "--for",
        "--seconds",
        dest="seconds",
        type=arguments.duration(LONGEST_SHELF),
        default="8h",
        metavar="DURATION",
        help="such as 90s, 30m, 8h (the default) or 2d",
    )
    operate.add_seq(parser)


def run(options: Namespace) -> None:
    operate.carry_out(options, "shelve", seconds=options.seconds, seq=options.seq)
