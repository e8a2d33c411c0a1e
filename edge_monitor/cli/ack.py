"""Acknowledge an alert."""

from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments, operate


def configure(parser: ArgumentParser) -> None:
    operate.add_alert(parser)
    parser.add_argument(
        "--seq",
        type=arguments.whole(1, 2**53),
        metavar="N",
        help="the event that you saw; refused if there has been another since",
    )


def run(options: Namespace) -> None:
    operate.carry_out(options, "acknowledge", seq=options.seq)
