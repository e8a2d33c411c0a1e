"""The arguments that name a recording and the part of it to use."""

import re
import sys
import zoneinfo
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from edge_monitor.cli import arguments
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.options import Options

if TYPE_CHECKING:
    from edge_monitor.base.arrays import Doubles
    from edge_monitor.config.bundle import Bundle, Manifest
    from edge_monitor.recordings.recording import Recording
    from edge_monitor.recordings.unmarked import StartFinder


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


def how_to_read(options: Namespace) -> Options:
    return Options(options.labels, options.dates, options.timezone, options.hold)


def read(options: Namespace, subject: "Machine | Bundle") -> "Recording":
    """The whole cycles, to train or score on. It prints what is left out."""
    from edge_monitor.recordings.whole import whole_cycles

    machine = subject if isinstance(subject, Machine) else subject.manifest.machine

    def find_starts(tables: list["Recording"], label_starts: list["Doubles"]) -> list["Doubles"]:
        # These imports are slow, and a recording with marks needs neither.
        from edge_monitor.recordings.model_starts import model_starts
        from edge_monitor.training.starts.find import find_starts

        if isinstance(subject, Machine):
            return find_starts(subject, tables, label_starts)
        return model_starts(subject, tables)

    described = subject if isinstance(subject, Machine) else subject.manifest
    part = _read_part(options, described, how_to_read(options), find_starts)
    recording = whole_cycles(part, machine, _may_vary(part, subject))
    _print_warnings(recording)
    return recording


def _may_vary(recording: "Recording", subject: "Machine | Bundle") -> bool:
    from edge_monitor.training.modes.survey import cycles_vary

    if isinstance(subject, Machine):
        return cycles_vary(recording, subject)
    return bool(subject.part("guides"))


def read_as_sent(options: Namespace, manifest: "Manifest") -> "Recording":
    """All that the sensors sent, with short cycles and the samples between cycles."""
    recording = _read_part(options, manifest, how_to_read(options)._replace(every_sample=True))
    _print_warnings(recording)
    return recording


def _read_part(
    options: Namespace,
    subject: "Machine | Manifest",
    how: Options,
    find_starts: "StartFinder | None" = None,
) -> "Recording":
    """The part that the options choose. A model gets the labels in terms of its own states."""
    from edge_monitor.recordings.read import read_recording
    from edge_monitor.recordings.selection import select

    def read_for(machine: Machine) -> "Recording":
        recording = read_recording(options.recording, machine, how, find_starts)
        if recording.starts_found:
            print(_describe_found(recording), flush=True)
        return select(recording, machine, options.cycles, options.per, options.where)

    if isinstance(subject, Machine):
        return read_for(subject)
    if subject.labelled is None:
        recording = read_for(subject.machine)
        return recording if subject.machine.components else recording.without_labels()
    # An anomaly model has one component, but the labels name those that it was trained with.
    recording = read_for(structs.replace(subject.machine, components=subject.labelled))
    return recording.healthy_or_not() if subject.labelled else recording.without_labels()


def _describe_found(recording: "Recording") -> str:
    seconds = sorted(recording.cycle_seconds().tolist())
    return (
        f"Found {len(seconds)} cycles in the signals. They usually last "
        f"{seconds[len(seconds) // 2]:.4g} s, and range from {seconds[0]:.4g} "
        f"to {seconds[-1]:.4g} s."
    )


def _print_warnings(recording: "Recording") -> None:
    for warning in recording.warnings:
        print(f"warning: {warning}", file=sys.stderr)


def first_number(options: Namespace) -> int:
    """What the first cycle is called in a table of results."""
    first: str = options.cycles[0]
    if options.per or options.where or not first.isdecimal():
        return 0
    return int(first)


def _cycle_range(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(\d+%?|):(\d+%?|)", text)
    if not match or _is_empty_range(match[1], match[2]):
        raise ArgumentTypeError(f"{text!r} is not a range such as 0:10 or 70%:, with B above A")
    return match[1], match[2]


def _is_empty_range(first: str, stop: str) -> bool:
    if first and stop and first.endswith("%") == stop.endswith("%"):
        return int(stop.rstrip("%")) <= int(first.rstrip("%"))
    return stop == "0"


def _condition(text: str) -> tuple[str, list[str]]:
    column, _, values = text.partition("=")
    if not (column and values):
        raise ArgumentTypeError(f"{text!r} is not a condition such as unit=1,2")
    return column, values.split(",")


def _zone(text: str) -> str:
    if text not in zoneinfo.available_timezones():
        raise ArgumentTypeError(f"{text!r} is not a time zone such as Europe/Berlin or UTC")
    return text
