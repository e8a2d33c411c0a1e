"""Run the daemon."""

import os
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments
from edge_monitor.config import load_config


def configure(parser: ArgumentParser) -> None:
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    config = load_config(options.config)  # first, so that a mistake does not wait for torch
    # The matrices are small: more threads would only spin. Read when numpy is first imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import asyncio

    from edge_monitor.daemon.service import Service
    from edge_monitor.logs import configure_logs

    configure_logs()
    asyncio.run(Service(config).run())
