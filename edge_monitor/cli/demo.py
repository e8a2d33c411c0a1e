"""Run a broker, the daemon and two simulated machines, and print each alert."""

import math
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--duration",
        type=arguments.number(1, 1e9),
        default=math.inf,
        metavar="SECONDS",
        help="stop this long after the machines start (default: run until Ctrl-C)",
    )


def run(options: Namespace) -> None:
    from edge_monitor.simulation.demo.show import show

    show(options.duration)
