"""Arguments that several commands share."""

import math
import os
import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import structs

from edge_monitor.base.errors import UserError
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import Machine, Windowing, load_machine
from edge_monitor.config.settings import Broker, Config, Device
from edge_monitor.config.tomlfile import check_name

DEFAULT_CONFIG = Path("monitor.toml")
DAY = 86_400
SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": DAY}
MAX_EPOCH = 1e10  # A larger number is more likely milliseconds than a time after 2286.


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=DEFAULT_CONFIG,
        metavar="FILE",
        help="the daemon's configuration (default: monitor.toml)",
    )


def add_broker(parser: ArgumentParser) -> None:
    """For a command that needs no more of the configuration than how to reach the broker."""
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--config", type=Path, metavar="FILE", help="default: monitor.toml, if there is one"
    )
    either.add_argument("--broker", metavar="HOST[:PORT]", help="one that needs no login")


def client_config(options: Namespace) -> Config:
    """The configuration for a command that took `add_broker`."""
    if options.broker:
        return Config(broker=_broker_at(options.broker))
    if options.config or DEFAULT_CONFIG.exists():
        return load_config(options.config or DEFAULT_CONFIG, needs_assets=False)
    return Config()


def _broker_at(address: str) -> Broker:
    # An IPv6 address stands in square brackets.
    match = re.fullmatch(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?", address, re.DOTALL)
    assert match
    port = int(match["port"]) if match["port"] else None
    try:
        return msgspec.convert({"host": match["host"], "port": port}, Broker)
    except msgspec.ValidationError:
        raise UserError(f"{address!r} is not a host, or a host and :port") from None


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=get_args(Device), default="auto", help="default: CUDA if present"
    )


def add_start(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--start",
        type=moment,
        metavar="TIME",
        help="when the first cycle starts, in RFC 3339 or epoch seconds "
        f"(default: the recording's own time, or else {default})",
    )


def add_speed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--speed",
        type=_speed,
        default=1.0,
        metavar="N|max",
        help="times faster than real time (default: 1)",
    )


def _speed(text: str) -> float:
    return math.inf if text == "max" else number(0.001, 1e9)(text)


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=whole(0, 2**32 - 1), default=0, metavar="N", help="default: 0"
    )


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--arch",
        metavar="NAME",
        help="ma-ms1dcnn (default for cycles), cnn-lstm-attention (default for sliding windows), "
        "1dffcnn, stacked-lstm, or anomaly (default for a recording with no faults)",
    )
    parser.add_argument(
        "--recipe",
        choices=["default", "paper"],
        default="default",
        help="paper: a network per component as in the MA-MS1DCNN paper, with no linear path",
    )
    parser.add_argument(
        "--window",
        type=number(0.1, 3600),
        metavar="SECONDS",
        help="length of the sliding windows (default: the machine's)",
    )
    parser.add_argument(
        "--epochs", type=whole(1, 100_000), metavar="N", help="default: the recipe's"
    )
    add_seed(parser)
    add_device(parser)


def machine_to_train(options: Namespace) -> Machine:
    machine = load_machine(str(options.machine))
    if not options.window:
        return machine
    if not machine.window.hop:
        raise UserError(f"{machine.name} is diagnosed cycle by cycle; leave out --window")
    return structs.replace(machine, window=Windowing(options.window, machine.window.hop))


def check_writable(path: Path) -> None:
    """Call this before long work, whose result would otherwise be lost."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"cannot write the file {path}; choose a folder that you can write to")


def moment(text: str) -> float:
    """Reads a time as epoch seconds."""
    if text == "now":
        return int(time.time())
    try:
        when = datetime.fromisoformat(text.upper()) if "-" in text else None
        epoch = when.timestamp() if when else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-01-01T00:00Z") from None
    if when and not when.tzinfo:
        raise ArgumentTypeError(f"{text!r} has no time zone; write it like 2026-01-01T00:00Z")
    if not 0 <= epoch < MAX_EPOCH:
        raise ArgumentTypeError(f"{text!r} is not between 1970 and 2286")
    return epoch


def name(text: str) -> str:
    try:
        check_name("an asset", text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def duration(most: float) -> Callable[[str], float]:
    """Makes a reader of durations such as 30m, which gives seconds."""

    def parse(text: str) -> float:
        match = re.fullmatch(r"(\d*\.?\d+) ?(|s|m|min|h|d)", text.lower())
        if match:
            seconds = float(match[1]) * SECONDS_PER_UNIT[match[2]]
            if 0 < seconds <= most:
                return seconds
        raise ArgumentTypeError(
            f"{text!r} is not a duration such as 30m or 8h, of up to {most / DAY:g} days"
        )

    return parse


def number(least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not re.fullmatch(r"\d*\.?\d+", text) or not least <= float(text) <= most:
            raise ArgumentTypeError(f"{text!r} is not a number from {least:g} to {most:g}")
        return float(text)

    return parse


def whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse
