"""The commands and the readers, on a usual input and on one ten times as large."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.uci import write_recording
from edge_monitor.simulation.demo.broker import free_port
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import training_runs
from edge_monitor.store.recorder import Recorded, Recorder
from lab.parts import Daemon
from lab.plant import START
from lab.speed.load import SEED

REPEATS = 5
DISTINCT_CYCLES = 21
UCI_CYCLES = 2205
ROWS_PER_CYCLE = 6000
LAYOUTS = ("uci", "wide.csv", "wide.parquet", "long.csv", "each")

RUN_COMMAND = "from edge_monitor.cli import main; sys.exit(main())"
READ_RECORDING = (
    "from pathlib import Path; from edge_monitor.config.machine import load_machine; "
    "from edge_monitor.recordings.read import read_recording; "
    f"assert len(read_recording(Path(sys.argv[1]), load_machine('sim-rig'))) == {UCI_CYCLES}"
)
PRINT_PEAK_KIB = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # This is the peak of resident memory.

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def starts() -> Iterator[str]:
    """The time until each command has reached for a broker that is not there."""
    with tempfile.TemporaryDirectory() as name:
        config = Daemon(Path(name), free_port(), {"a": "sim-rig"}).config
        write_recording(training_runs(Rig, 1, 1, SEED), Path(name, "cycle"), Rig.machine())
        for command in ("--help", "watch", "ack a valve", f"replay {name}/cycle --asset a"):
            words = [*command.split(), "--config", config]
            taken = [_run(RUN_COMMAND, words, check=False).seconds for _ in range(REPEATS)]
            yield f"{words[0]}: {statistics.median(taken):.2f} s"


def commands() -> Iterator[str]:
    """The input is 20 and then 200 full-rate cycles of the simulated rig."""
    distinct = Recording.join(list(training_runs(Rig, 20, 1, SEED)))
    for count in (20, 200):
        recording = distinct.take(np.arange(count) % len(distinct))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_recording([recording], folder / "uci", Rig.machine())
            config = _record(recording, folder)
            for title, words in _command_lines(folder, config).items():
                yield f"{count} cycles, {title}: {_run(RUN_COMMAND, words)}"
            _write_other_layouts(folder)
            for layout in LAYOUTS:
                began = time.perf_counter()
                assert len(read_recording(folder / layout, Rig.machine())) == count
                yield f"{count} cycles, reading {layout}: {time.perf_counter() - began:.2f} s"


def full_size() -> Iterator[str]:
    """Reads as many full-rate cycles in the UCI layout as the real data has. Most are repeats."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "uci")
        write_recording(training_runs(Rig, DISTINCT_CYCLES, 1, SEED), folder, Rig.machine())
        for file in folder.glob("*.txt"):
            file.write_bytes(file.read_bytes() * (UCI_CYCLES // DISTINCT_CYCLES))
        megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        yield f"{megabytes:.0f} MB of text: {_run(READ_RECORDING, [folder])}"


def _record(recording: Recording, folder: Path) -> Path:
    """Stores the cycles as a daemon would have, and returns that daemon's configuration."""
    daemon = Daemon(folder, free_port(), {"a": "sim-rig"})
    recorder = Recorder(daemon.state, 10**9)
    for row in range(len(recording)):
        streams = {sensor: stream[row].tobytes() for sensor, stream in recording.streams.items()}
        start = START + row * recording.seconds
        window = Recorded(start, recording.seconds, timeline=0, is_cycle=True, streams=streams)
        recorder.add("a", window, 0, everything=True, suspect=False)
    return daemon.config


def _command_lines(folder: Path, config: Path) -> dict[str, list[object]]:
    export = ["export", "a", "--config", config, "--out"]
    train = ["train", folder / "uci", "--machine", "sim-rig", "--out", folder / "bundle"]
    return {
        "export to csv": [*export, folder / "wide.csv"],
        "export to parquet": [*export, folder / "wide.parquet"],
        "diagnose": ["diagnose", folder / "uci", "--model", "sim-rig"],
        "train, 10 epochs": [*train, "--epochs", 10, "--no-score"],
    }


def _write_other_layouts(folder: Path) -> None:
    """Makes a long table and a table per cycle from the exported wide one."""
    wide = pyarrow.parquet.read_table(folder / "wide.parquet")
    parts = []
    for tag in wide.column_names[1:]:
        part = wide.select(["time", tag]).drop_null().rename_columns(["time", "value"])
        parts.append(part.append_column("tag", pyarrow.repeat(tag, len(part))))
    pyarrow.csv.write_csv(pyarrow.concat_tables(parts), folder / "long.csv")
    (folder / "each").mkdir()
    for first in range(0, len(wide), ROWS_PER_CYCLE):
        pyarrow.csv.write_csv(wide.slice(first, ROWS_PER_CYCLE), folder / f"each/{first}.csv")


def _run(code: str, words: Sequence[object], check: bool = True) -> Cost:
    """Runs a line of Python in a process of its own, with these arguments."""
    script = f"import sys\ntry: {code}\nfinally: {PRINT_PEAK_KIB}"
    command = [sys.executable, "-c", script, *map(str, words)]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=check)
    seconds = time.perf_counter() - began
    peak_kib = int(done.stdout.split()[-1])
    return Cost(seconds, peak_kib * 1024 / 1e6)
