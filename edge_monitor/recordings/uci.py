"""The UCI layout: a `<SENSOR>.txt` per sensor with one row per cycle, and `profile.txt`."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from edge_monitor.base.arrays import Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.config.tomlfile import PositiveSeconds, Table, read_toml
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.names import state_number
from edge_monitor.recordings.numbers import format_numbers, read_numbers, split_rows
from edge_monitor.recordings.recording import Recording

LABELS = "profile.txt"
ABOUT = "recording.toml"
MAX_PACE_FACTOR = 2  # Cycles that are this many times longer or shorter are another machine's.
MAX_STRAY_COLUMNS = 2  # So many columns too many or too few are a slip, and no other rate.
MIN_CHECKED_WIDTH = 11  # In narrower rows, a slip cannot be told from another rate.

Widths = dict[str, int]  # The number of values in a row of each sensor.


class About(Table, frozen=True):
    """What the layout itself cannot say. The original download has no such file."""

    format: Literal[1] = 1
    cycle_seconds: PositiveSeconds | None = None
    simulated: bool = False


def read_uci(path: Path, found: list[File], machine: Machine) -> Recording:
    files = _by_name(path, found)
    absent = [f"{sensor}.txt" for sensor in machine.sensors if f"{sensor.lower()}.txt" not in files]
    if absent:
        raise UserError(
            f"{path} lacks {', '.join(absent)}; a recording of {machine.name} has one such "
            "file for each sensor"
        )
    about = read_toml(files[ABOUT], About) if ABOUT in files else About()
    streams = {}
    row_counts = {}
    for sensor in machine.sensors:
        file = files[f"{sensor.lower()}.txt"]
        streams[sensor] = read_numbers(str(file), file.read_text())
        row_counts[file.path.name] = len(streams[sensor])
    labels = None
    if LABELS in files and machine.components:
        labels = _read_labels(files[LABELS], machine)
        row_counts[LABELS] = len(labels)
    _check_row_counts(path, row_counts)

    widths = {sensor: stream.shape[1] for sensor, stream in streams.items()}
    seconds = about.cycle_seconds or _infer_seconds(widths, machine)
    _check_length(path, seconds, widths, machine)
    warnings = () if about.cycle_seconds else _about_guessed_length(path, seconds, widths, machine)
    return Recording(seconds, streams, labels, about.simulated, warnings=warnings)


def _check_row_counts(path: Path, counts: dict[str, int]) -> None:
    fewest = min(counts, key=lambda name: counts[name])
    most = max(counts, key=lambda name: counts[name])
    if counts[fewest] != counts[most]:
        raise UserError(
            f"{path}: {fewest} has {counts[fewest]} rows but {most} has {counts[most]}; "
            "every file needs one row per cycle"
        )


def _infer_seconds(widths: Widths, machine: Machine) -> float:
    """The length of a row, where the recording does not state it.

    A row is one of the machine's cycles, unless that gives odd rates and another length gives
    usual ones. Reading such rows at an odd rate would hide that the machine's pace has changed.
    """
    native_lengths = _native_lengths(widths, machine)
    if machine.window.hop:
        return max(native_lengths)

    def misfit(seconds: float) -> float:
        return max(
            abs(width - _usual_width(width, machine.sensors[sensor].hz, seconds))
            for sensor, width in widths.items()
        )

    cycle = machine.window.seconds
    # Sensors of different rates would hardly all be recorded at the same share of their rate.
    rates_agree = len(set(widths.values())) > 1 and _all_alike(native_lengths)
    if misfit(cycle) == 0 and not rates_agree:
        return cycle
    for seconds in native_lengths:
        columns_off = max(widths.values()) * abs(1 - cycle / seconds)
        is_slip = round(columns_off) <= MAX_STRAY_COLUMNS
        if not is_slip and _could_be_a_cycle(seconds, machine) and misfit(seconds) <= 1:
            return seconds
    return cycle


def _all_alike(lengths: list[float]) -> bool:
    return math.isclose(min(lengths), max(lengths))


def _native_lengths(widths: Widths, machine: Machine) -> list[float]:
    """How long each sensor's rows last at its native rate, the widest and most exact first."""
    widest_first = sorted(widths, key=lambda sensor: -widths[sensor])
    return [widths[sensor] / machine.sensors[sensor].hz for sensor in widest_first]


def _usual_width(width: int, native_hz: float, seconds: float) -> int:
    """The nearest width that the native rate, or a whole number of hertz, would give."""
    at_native_rate = round(native_hz * seconds)
    at_whole_rate = round(round(width / seconds) * seconds)
    return min(at_native_rate, at_whole_rate, key=lambda usual: abs(usual - width))


def _could_be_a_cycle(seconds: float, machine: Machine) -> bool:
    return 1 / MAX_PACE_FACTOR < seconds / machine.window.seconds < MAX_PACE_FACTOR


def _check_length(path: Path, seconds: float, widths: Widths, machine: Machine) -> None:
    if not machine.window.hop and not _could_be_a_cycle(seconds, machine):
        raise UserError(
            f"{path} has cycles of {seconds:g} s, but those of {machine.name} last "
            f"{machine.window.seconds:g} s; use the model of the machine that was recorded"
        )
    for sensor, width in widths.items():
        native_hz = machine.sensors[sensor].hz
        if abs(width - native_hz * seconds) < 1:  # A cycle need not end on a slow sensor's sample.
            continue
        # Taken for an odd rate, a column too many or too few would shift the whole cycle.
        usual = _usual_width(width, native_hz, seconds)
        if usual >= MIN_CHECKED_WIDTH and 0 < abs(width - usual) <= MAX_STRAY_COLUMNS:
            raise UserError(
                f"{path}: {sensor} has {width} values per row where {usual} would fill "
                f"{seconds:g} s; remove any column of row numbers, and write NaN for a lost sample"
            )


def _about_guessed_length(
    path: Path, seconds: float, widths: Widths, machine: Machine
) -> tuple[str, ...]:
    """Where all sensors are off their native rate alike, the rows may have another length."""
    lengths = _native_lengths(widths, machine)
    other = lengths[0]
    differs = abs(other - seconds) * max(widths.values()) / seconds >= 1
    if not (_all_alike(lengths) and differs and _could_be_a_cycle(other, machine)):
        return ()
    return (
        f"{path}: each row is taken to last {seconds:g} s, but at the native rate it would last "
        f"{other:g} s; say which with `cycle_seconds` in {ABOUT}",
    )


def write_recording(
    parts: Iterable[Recording],
    folder: Path,
    machine: Machine,
    on_part: Callable[[], None] = lambda: None,
) -> None:
    """Writes the parts one after another as one recording, holding only one in memory."""
    with filling(folder):
        for part in parts:
            _append(part, folder, machine)
            on_part()


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Makes sure of an empty folder, and tells the user if writing to it fails."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"{folder} is not empty; remove it or choose another folder")
        yield
    except OSError as error:
        raise UserError(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _append(part: Recording, folder: Path, machine: Machine) -> None:
    texts = {f"{sensor}.txt": format_numbers(stream) for sensor, stream in part.streams.items()}
    if part.labels is not None:
        lines = []
        for row in part.labels:
            pairs = zip(machine.components.values(), row, strict=True)
            lines.append("\t".join(component.states[label].name for component, label in pairs))
        texts[LABELS] = "".join(f"{line}\n" for line in lines).encode()
    for name, text in texts.items():
        with (folder / name).open("ab") as file:
            file.write(text)
    simulated = "true" if part.simulated else "false"
    about = f"format = 1\ncycle_seconds = {part.seconds}\nsimulated = {simulated}\n"
    (folder / ABOUT).write_text(about)


def _by_name(path: Path, files: list[File]) -> dict[str, File]:
    """Of files with one name, the topmost counts: a folder within may hold another recording."""
    named: dict[str, File] = {}
    for file in sorted(files, key=lambda file: len(file.path.parts)):
        first = named.setdefault(file.name, file)
        equally_deep = len(first.path.parts) == len(file.path.parts)
        if first is not file and equally_deep and ".txt" in file.name:
            raise UserError(f"{path} holds both {first} and {file}; keep one recording in it")
    return named


def _read_labels(file: File, machine: Machine) -> Integers:
    """The file has a column per component, in the machine's order. Further columns are ignored."""
    components = machine.components
    state_names = frozenset(
        state.name.lower() for component in components.values() for state in component.states
    )
    labels = []
    for line, text in split_rows(str(file), file.read_text(), state_names):
        where = f"{file}, line {line}"
        cells = text.split("\t")
        if len(cells) < len(components):
            raise UserError(f"{where}: expected a label for each of {', '.join(components)}")
        row = []
        for (name, component), cell in zip(components.items(), cells, strict=False):
            row.append(state_number(f"{where}: {name}", component, cell.strip()))
        labels.append(row)
    return np.array(labels, np.int64)
