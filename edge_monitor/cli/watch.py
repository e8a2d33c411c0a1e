"""Show every asset on the broker, worst first. Piped, it prints each message as a JSON line."""

from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "assets", nargs="*", type=arguments.name, metavar="ASSET", help="default: all"
    )
    arguments.add_broker(parser)


def run(options: Namespace) -> None:
    import asyncio
    import contextlib

    from edge_monitor.base.logs import configure_logs
    from edge_monitor.views.terminal import watch

    broker = arguments.client_config(options).broker
    configure_logs()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(watch(broker, options.assets))
