"""The UCI layout: a `<SENSOR>.txt` per sensor with one row per cycle, and `profile.txt`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from edge_monitor.base.arrays import Floats, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.config.tomlfile import PositiveSeconds, Table, read_toml
from edge_monitor.recordings.archive import File
from edge_monitor.recordings.numbers import format_numbers, read_numbers, split_rows
from edge_monitor.recordings.recording import Recording, state_number

LABELS = "profile.txt"
ABOUT = "recording.toml"


class About(Table, frozen=True):
    """What the layout itself cannot say. The original download has no such file."""

    format: Literal[1] = 1
    cycle_seconds: PositiveSeconds | None = None
    simulated: bool = False


def read_uci(path: Path, found: list[File], machine: Machine) -> Recording:
    files = _by_name(path, found)
    if absent := [f"{s}.txt" for s in machine.sensors if f"{s.lower()}.txt" not in files]:
        raise UserError(
            f"{path} lacks {', '.join(absent)}; a recording of {machine.name} has one such "
            "file for each sensor"
        )
    sources = {sensor: files[f"{sensor.lower()}.txt"] for sensor in machine.sensors}
    streams = {s: read_numbers(str(file), file.read_bytes()) for s, file in sources.items()}
    labelled = LABELS in files and machine.components
    labels = _read_labels(files[LABELS], machine) if labelled else None
    about = read_toml(files[ABOUT], About) if ABOUT in files else About()

    cycles = {sources[sensor].path.name: len(stream) for sensor, stream in streams.items()}
    if labels is not None:
        cycles[LABELS] = len(labels)
    fewest, most = min(cycles, key=cycles.__getitem__), max(cycles, key=cycles.__getitem__)
    if cycles[fewest] != cycles[most]:
        raise UserError(
            f"{path}: {fewest} has {cycles[fewest]} rows but {most} has {cycles[most]}; "
            "every file needs one row per cycle"
        )
    return Recording(
        _cycle_seconds(path, streams, about, machine), streams, labels, about.simulated
    )


def _cycle_seconds(path: Path, streams: dict[str, Floats], about: About, machine: Machine) -> float:
    seconds = about.cycle_seconds or machine.window.seconds
    if machine.window.hop and not about.cycle_seconds:
        # Sliding windows say nothing of a row's length, so the native rate must.
        seconds = max(streams[name].shape[1] / s.hz for name, s in machine.sensors.items())
    if not machine.window.hop and seconds != machine.window.seconds:
        raise UserError(
            f"{path} has cycles of {seconds:g} s, but those of {machine.name} last "
            f"{machine.window.seconds:g} s; use the model of the machine that was recorded"
        )
    for sensor, stream in streams.items():
        # Taken for an odd rate, a column too many or too few would shift the whole cycle.
        width, native = stream.shape[1], round(machine.sensors[sensor].hz * seconds)
        usual = min((native, round(round(width / seconds) * seconds)), key=lambda n: abs(n - width))
        if usual > 10 and 0 < abs(width - usual) <= 2:
            raise UserError(
                f"{path}: {sensor} has {width} values per row where {usual} would fill "
                f"{seconds:g} s; remove any column of row numbers, and write NaN for a lost sample"
            )
    return seconds


def write_recording(
    parts: Iterable[Recording],
    folder: Path,
    machine: Machine,
    on_part: Callable[[], None] = lambda: None,
) -> None:
    """Write the parts one after another as one recording, holding only one in memory."""
    names = [[state.name for state in c.states] for c in machine.components.values()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UserError(f"{folder} is not empty; remove it or choose another folder")
        for part in parts:
            texts = {f"{s}.txt": format_numbers(stream) for s, stream in part.streams.items()}
            if part.labels is not None:
                rows = ([n[i] for n, i in zip(names, row, strict=True)] for row in part.labels)
                texts[LABELS] = "".join("\t".join(row) + "\n" for row in rows).encode()
            for name, text in texts.items():
                with (folder / name).open("ab") as file:
                    file.write(text)
            about = About(cycle_seconds=part.seconds, simulated=part.simulated)
            values = msgspec.structs.asdict(about).items()
            (folder / ABOUT).write_text("".join(f"{key} = {str(v).lower()}\n" for key, v in values))
            on_part()
    except OSError as error:
        raise UserError(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _by_name(path: Path, files: list[File]) -> dict[str, File]:
    """Only those nearest the top: a folder within may hold some other recording."""
    named: dict[str, File] = {}
    for file in sorted(files, key=lambda file: len(file.path.parts)):
        first = named.setdefault(file.name, file)
        if (
            first is not file
            and len(first.path.parts) == len(file.path.parts)
            and ".txt" in file.name
        ):
            raise UserError(f"{path} holds both {first} and {file}; keep one recording in it")
    return named


def _read_labels(file: File, machine: Machine) -> Integers:
    """A column per component, in the machine's order. Further columns are ignored."""
    components = machine.components
    words = frozenset(state.name.lower() for c in components.values() for state in c.states)
    labels = []
    for line, text in split_rows(str(file), file.read_bytes(), words):
        where, cells = f"{file}, line {line}", text.split("\t")
        if len(cells) < len(components):
            raise UserError(f"{where}: expected a label for each of {', '.join(components)}")
        pairs = zip(components.items(), cells, strict=False)
        labels.append(
            [state_number(f"{where}: {name}", c, cell.strip()) for (name, c), cell in pairs]
        )
    return np.array(labels, np.int64)
