"""The arguments that name a recording and the part of it to use."""

import re
import zoneinfo
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from edge_monitor.cli import arguments
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.options import Options

if TYPE_CHECKING:
    from edge_monitor.config.bundle import Manifest
    from edge_monitor.recordings.recording import Recording


def add_recording(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recording", type=Path, metavar="RECORDING", help="a table, or a folder or archive of files"
    )
    add = parser.add_argument_group("the recording").add_argument
    add(
        "--cycles",
        type=_cycle_range,
        default=("", ""),
        metavar="A:B",
        help="only these cycles, counted from zero, B excluded; or shares, as in 0:70%%",
    )
    add(
        "--per",
        metavar="COLUMN",
        help="count --cycles within each value of this column of the labels",
    )
    add(
        "--where",
        type=_condition,
        action="append",
        default=[],
        metavar="COLUMN=A,B",
        help="only cycles so labelled",
    )
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="default: labels.csv within, or NAME.labels.csv beside",
    )
    add("--dates", choices=["dmy", "mdy"], help="the order in a date such as 01/02/2026")
    add(
        "--timezone",
        type=_zone,
        metavar="ZONE",
        help="of times that have none, such as Europe/Berlin",
    )
    add(
        "--hold",
        type=arguments.number(0, 86_400),
        default=0.0,
        metavar="SECONDS",
        help="for which a value stands, if only changes were stored",
    )


def hints(options: Namespace) -> Options:
    return Options(options.labels, options.dates, options.timezone, options.hold)


def read(options: Namespace, subject: "Machine | Manifest") -> "Recording":
    from edge_monitor.recordings.read import read_recording
    from edge_monitor.recordings.selection import select

    machine, labelled = (
        (subject, None) if isinstance(subject, Machine) else (subject.machine, subject.labelled)
    )
    if labelled is not None:
        machine = structs.replace(machine, components=labelled)
    recording = read_recording(options.recording, machine, hints(options))
    recording = select(recording, machine, options.cycles, options.per, options.where)
    if labelled is not None:
        return recording.healthy_or_not() if labelled else recording.without_labels()
    return (
        recording
        if machine.components or isinstance(subject, Machine)
        else recording.without_labels()
    )


def first_number(options: Namespace) -> int:
    """What the first cycle is called in a table of results."""
    first: str = options.cycles[0]
    return int(first) if first.isdecimal() and not (options.per or options.where) else 0


def _cycle_range(text: str) -> tuple[str, str]:
    if match := re.fullmatch(r"(\d+%?|):(\d+%?|)", text):
        first, stop = match.groups()
        comparable = first and stop and ("%" in first) == ("%" in stop)
        if stop != "0" and not (comparable and int(stop.rstrip("%")) <= int(first.rstrip("%"))):
            return first, stop
    raise ArgumentTypeError(f"{text!r} is not a range such as 0:10 or 70%:, with B above A")


def _condition(text: str) -> tuple[str, list[str]]:
    column, _, values = text.partition("=")
    if not (column and values):
        raise ArgumentTypeError(f"{text!r} is not a condition such as unit=1,2")
    return column, values.split(",")


def _zone(text: str) -> str:
    if text not in zoneinfo.available_timezones():
        raise ArgumentTypeError(f"{text!r} is not a time zone such as Europe/Berlin or UTC")
    return text
