"""Opens a recording in whichever layout it has."""

from pathlib import Path

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.recordings.archive import TABLES, File, open_files
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.uci import ABOUT, LABELS, read_uci


def read_recording(path: Path, machine: Machine, options: Options | None = None) -> Recording:
    options = with_labels_beside(path, options or Options())
    with open_files(path) as files:
        if is_uci(path, files, machine):
            if options.labels:
                raise UserError(f"{path} has the UCI layout, whose labels are its {LABELS}")
            return read_uci(path, files, machine)
        from edge_monitor.recordings.tables import read_tables  # needs an extra

        return read_tables(files, machine, options)


def is_uci(path: Path, files: list[File], machine: Machine | None) -> bool:
    if not any(file.name.endswith(TABLES) for file in files):
        raise UserError(f"{path} holds no {', '.join(TABLES[:-1])} or {TABLES[-1]} file")
    signs = {
        ABOUT,
        LABELS,
        *(f"{sensor.lower()}.txt" for sensor in (machine.sensors if machine else ())),
    }
    return any(file.name in signs for file in files)


def with_labels_beside(path: Path, options: Options) -> Options:
    """Those of `week.csv` are `week.labels.csv`."""
    if options.labels or path.suffix.lower() not in TABLES:
        return options
    beside = (path.with_suffix(f".labels{suffix}") for suffix in TABLES)
    return options._replace(labels=next(filter(Path.exists, beside), None))
