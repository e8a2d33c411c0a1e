"""Run the daemon."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments
from edge_monitor.config.credentials import check_access
from edge_monitor.config.load import load_config


def configure(parser: ArgumentParser) -> None:
    arguments.add_config(parser)


def run(options: Namespace) -> None:
    config = load_config(options.config)  # first, so that a mistake does not wait for torch
    check_access(config)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    # The matrices are small: more threads would only spin. Read when numpy is first imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # numba and structlog load these wherever they are installed, which costs the daemon 10 MB.
    unused = {"scipy", "cffi", "yaml", "rich", "greenlet"}
    sys.modules.update(dict.fromkeys(unused - sys.modules.keys()))  # type: ignore[arg-type]

    import asyncio

    from edge_monitor.base.logs import configure_logs
    from edge_monitor.daemon.service import serve

    configure_logs()
    asyncio.run(serve(options.config, config))
