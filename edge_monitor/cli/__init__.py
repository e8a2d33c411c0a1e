"""The `edge-monitor` command. Each subcommand is a module with `configure` and `run`.

A subcommand imports numpy, torch and the like inside `run`, so that the others start quickly.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from edge_monitor.base.errors import Failure, UserError
from edge_monitor.cli import (
    ack,
    check,
    demo,
    diagnose,
    evaluate,
    export,
    history,
    replay,
    run,
    schemas,
    shelve,
    simulate,
    train,
    unshelve,
    watch,
)

COMMANDS = [demo, run, check, watch, ack, shelve, unshelve, history]
COMMANDS += [export, replay, diagnose, train, evaluate, simulate, schemas]
EXTRAS = {"safetensors": "train", "sklearn": "train", "matplotlib": "train", "amqtt": "demo"}
EXTRAS["pyarrow"] = "tables"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="edge-monitor", description="Tells which part of a hydraulic machine is failing."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.configure(command)
    try:
        options = parser.parse_args(argv)
        options.run(options)
    except Failure as error:
        return _report(error)
    except ModuleNotFoundError as error:
        if not (extra := EXTRAS.get(str(error.name).partition(".")[0])):
            raise
        return _report(UserError(f"this needs the {extra!r} extra: pip install '.[{extra}]'"))
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 1
    return 0


def _report(error: Failure) -> int:
    print(f"edge-monitor: {error}", file=sys.stderr)
    return error.exit_status
