"""Run the daemon."""

import os
import signal
from argparse import ArgumentParser, Namespace

from edge_monitor.base.stderr import protect_stderr
from edge_monitor.cli import arguments
from edge_monitor.config.credentials import check_access
from edge_monitor.config.load import load_config


def configure(parser: ArgumentParser) -> None:
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    protect_stderr()
    config = load_config(options.config)  # A mistake shows at once, before the slow imports.
    check_access(config)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # There is nothing to reload yet.
    # The matrices are small, so more threads would only spin. numpy reads this when imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    import asyncio

    from edge_monitor.base.logs import configure_logs
    from edge_monitor.daemon.service import serve

    configure_logs()
    asyncio.run(serve(options.config, config))
