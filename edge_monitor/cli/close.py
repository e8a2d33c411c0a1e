"""Close an alert that verdicts cannot clear, as after a repair. New faults raise it again."""

from argparse import ArgumentParser, Namespace

from edge_monitor.cli import operate


def configure(parser: ArgumentParser) -> None:
    operate.add_alert(parser)
    operate.add_seq(parser)


def run(options: Namespace) -> None:
    operate.carry_out(options, "close", seq=options.seq)
