"""The `edge-monitor` command. Each module here with `configure` and `run` is a subcommand.

Its name is the module's, and its help is the module's docstring. All the modules are imported at
each start, so a subcommand imports numpy, torch and the like inside `run`.
"""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import NoReturn

from edge_monitor.base.errors import Failure, UserError

# This names the extra that installs each optional package.
EXTRAS = {
    "safetensors": "train",
    "sklearn": "train",
    "matplotlib": "train",
    "amqtt": "demo",
    "pyarrow": "tables",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="edge-monitor", description="Tells which part of a hydraulic machine is failing."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _subcommands():
        summary = (module.__doc__ or "").replace("%", "%%")  # argparse takes `help` for a format.
        command = commands.add_parser(name, help=summary, description=module.__doc__)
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


def _subcommands() -> Iterator[tuple[str, ModuleType]]:
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "configure"):
            yield found.name, module


def _report(error: Failure) -> int:
    print(f"edge-monitor: {error}", file=sys.stderr)
    return error.exit_status
