"""Every format, reader and command, on a usual input and on one ten times as large."""

import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.csv
import pyarrow.parquet

from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.settings import Asset
from edge_monitor.daemon.intake import Intake
from edge_monitor.mqtt.link import Received
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.uci import write_recording
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import run_cycles, training_runs
from edge_monitor.store.recorder import Recorded, Recorder
from lab import gateways
from lab.parts import Daemon
from lab.plant import START
from lab.speed.subjects import DAEMON, running


def formats() -> Iterator[str]:
    """Intake of a cycle, from payloads to its window. The broker's connection is left out."""
    bundle, cycle = read_bundle("sim-rig"), next(run_cycles(Rig(5000), []))
    samples, native = sum(stream.size for stream in cycle.streams.values()), dict[int, float]()
    for format in gateways.FORMATS:
        settings, figures = msgspec.toml.decode(gateways.settings(format), type=Asset), []
        for per_second in (100, 10, 1):
            batch = [
                Received(*m) for m in gateways.publish_as(format, "a", cycle, START, per_second)
            ]
            taken = []
            for _ in range(4):
                intake = Intake()
                list(intake.watch({"a": (bundle, settings)}, {}, []))
                began = time.perf_counter()
                assert any(list(intake.receive(batch, 0))) or settings.hold_seconds
                taken.append((time.perf_counter() - began) * 1e6 / samples)
            cost = statistics.median(taken)
            ratio = cost / native.setdefault(per_second, cost)
            figures.append(f"{cost:.2f} µs ({ratio:.1f}×, {samples / len(batch):.0f} a message)")
        yield f"{format}, per sample when sent each 0.01, 0.1 and 1 s: {', '.join(figures)}"


def starts() -> Iterator[str]:
    """Until each has reached for a broker that is not there."""
    with tempfile.TemporaryDirectory() as name:
        config = Daemon(Path(name), 1, {"a": "sim-rig"}).config
        write_recording([next(run_cycles(Rig(1), []))], Path(name, "cycle"), Rig.machine())
        for command in ("--help", "watch", "ack a valve", f"replay {name}/cycle --asset a"):
            words = [*command.split(), "--config", config]
            taken = statistics.median(_command(*words, check=False)[0] for _ in range(5))
            yield f"{command.split()[0]}: {taken:.2f} s"


def commands() -> Iterator[str]:
    """On 20 and 200 full-rate cycles of the simulated rig."""
    machine, every = Rig.machine(), Recording.join([*training_runs(Rig, 20, 1, 5000)])
    for count in (20, 200):
        recording = every.take(np.arange(count) % 20)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_recording([recording], folder / "uci", machine)
            daemon = Daemon(folder, 1, {"a": "sim-rig"})
            recorder = Recorder(daemon.state, 10**9)
            for n in range(count):
                streams = {s: stream[n].tobytes() for s, stream in recording.streams.items()}
                recorder.add("a", Recorded(START + 60 * n, 60, 0, True, streams), 0, True, False)
            runs = {
                f"export to {kind}": [
                    "export",
                    "a",
                    "--config",
                    daemon.config,
                    "--out",
                    folder / f"wide.{kind}",
                ]
                for kind in ("csv", "parquet")
            }
            runs["diagnose"] = ["diagnose", folder / "uci", "--model", "sim-rig"]
            runs["train, 10 epochs"] = [
                "train",
                folder / "uci",
                "--machine",
                "sim-rig",
                "--epochs",
                10,
                "--no-score",
                "--out",
                folder / "bundle",
            ]
            for title, words in runs.items():
                yield "{} cycles, {}: {:.1f} s, {:.0f} MB".format(count, title, *_command(*words))
            _other_layouts(folder)
            for layout in ("uci", "wide.csv", "wide.parquet", "long.csv", "each"):
                began = time.perf_counter()
                assert len(read_recording(folder / layout, machine)) == count
                yield f"{count} cycles, reading {layout}: {time.perf_counter() - began:.2f} s"


def full_size() -> Iterator[str]:
    """The UCI layout at its true size: 2205 full-rate cycles, of which 21 differ."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "uci")
        write_recording([*training_runs(Rig, 21, 1, 5000)], folder, Rig.machine())
        for file in folder.glob("*.txt"):
            file.write_bytes(file.read_bytes() * 105)
        size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
        read = (
            "from pathlib import Path; from edge_monitor.config.machine import load_machine; "
            "from edge_monitor.recordings.read import read_recording; "
            "assert len(read_recording(Path(sys.argv[1]), load_machine('sim-rig'))) == 2205"
        )
        yield "{:.0f} MB of text: {:.1f} s, {:.0f} MB".format(size, *_python(read, folder))


def pages() -> Iterator[str]:
    for rigs in (100, 1000):
        with running(DAEMON, rigs) as subject:
            assert isinstance(subject.process, Daemon)
            figures = []
            for path in ("/", "/alerts", "/assets/rig1", "/metrics"):
                taken = []
                for _ in range(5):
                    began = time.perf_counter()
                    urllib.request.urlopen(subject.process.url + path).read()
                    taken.append(1e3 * (time.perf_counter() - began))
                figures.append(f"{path} {statistics.median(taken):.0f} ms")
        yield f"{rigs} assets: {', '.join(figures)}"


def _other_layouts(folder: Path) -> None:
    wide = pyarrow.parquet.read_table(folder / "wide.parquet")
    parts = [
        wide.select(["time", tag]).drop_null().rename_columns(["time", "value"])
        for tag in wide.column_names[1:]
    ]
    named = [
        p.append_column("tag", pyarrow.repeat(t, len(p)))
        for t, p in zip(wide.column_names[1:], parts, strict=True)
    ]
    pyarrow.csv.write_csv(pyarrow.concat_tables(named), folder / "long.csv")
    (folder / "each").mkdir()
    for first in range(0, len(wide), 6000):
        pyarrow.csv.write_csv(wide.slice(first, 6000), folder / f"each/{first}.csv")


def _command(*words: object, check: bool = True) -> tuple[float, float]:
    return _python("from edge_monitor.cli import main; sys.exit(main())", *words, check=check)


def _python(line: str, *words: object, check: bool = True) -> tuple[float, float]:
    """Its seconds, and its most megabytes."""
    script = (
        f"import sys\ntry: {line}\n"
        "finally: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, words)], capture_output=True, check=check
    )
    return time.perf_counter() - began, int(done.stdout.split()[-1]) * 1024 / 1e6
