"""Opens a recording in whichever layout it has."""

from dataclasses import replace
from pathlib import Path

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.config.tomlfile import read_toml
from edge_monitor.recordings.archive import TABLES, TABLES_IN_WORDS, File, open_files
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.uci import ABOUT, LABELS, About, read_uci
from edge_monitor.recordings.unmarked import StartFinder


def read_recording(
    path: Path,
    machine: Machine,
    options: Options | None = None,
    find_starts: StartFinder | None = None,
) -> Recording:
    """Every cycle is kept, however short. `whole.whole_cycles` picks those fit for training.

    Tables with no marks are cut where `find_starts` says. Without it they stay unmarked.
    """
    options = with_labels_beside(path, options or Options())
    with open_files(path) as files:
        if is_uci(path, files, machine):
            if options.labels:
                raise UserError(f"{path} has the UCI layout, whose labels are its {LABELS}")
            return read_uci(path, files, machine)
        from edge_monitor.recordings.tables import read_tables  # This needs the `tables` extra.

        simulated = any(read_toml(file, About).simulated for file in files if file.name == ABOUT)
        return replace(read_tables(files, machine, options, find_starts), simulated=simulated)


def is_uci(path: Path, files: list[File], machine: Machine | None) -> bool:
    if not any(file.name.endswith(TABLES) for file in files):
        raise UserError(f"{path} holds no {TABLES_IN_WORDS} file")
    uci_names = {LABELS}
    if any(file.name.endswith(".txt") for file in files):  # Other tables may have the file too.
        uci_names.add(ABOUT)
    if machine:
        uci_names.update(f"{sensor.lower()}.txt" for sensor in machine.sensors)
    return any(file.name in uci_names for file in files)


def with_labels_beside(path: Path, options: Options) -> Options:
    """Unless the options name others, the labels of `week.csv` are in `week.labels.csv`."""
    if options.labels or path.suffix.lower() not in TABLES:
        return options
    for suffix in TABLES:
        labels = path.with_suffix(f".labels{suffix}")
        if labels.exists():
            return options._replace(labels=labels)
    return options
