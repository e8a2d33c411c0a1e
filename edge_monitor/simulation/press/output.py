"""The press's samples as a recording in memory, as files, or as messages."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from edge_monitor.base.arrays import Arrays, Floats
from edge_monitor.config.machine import MARK
from edge_monitor.recordings.export import MICROSECONDS, TIME, write_table
from edge_monitor.recordings.recording import Piece, Recording
from edge_monitor.recordings.traffic import Outgoing, cycle_messages
from edge_monitor.recordings.uci import ABOUT, filling
from edge_monitor.simulation.press.production import Period, Press
from edge_monitor.simulation.solver import HZ

SAMPLES = "samples.parquet"
LABELS = "labels.csv"


def as_recording(periods: Iterable[Period], marked: bool = True) -> Recording:
    """Has a row for each cycle, and the rest of the samples as pieces outside the rows.

    A marked row begins with its cycle, and takes the nearest samples as if read from a table.
    Without marks, it begins with the whole second, and every sample keeps its own time.
    """
    machine = Press.machine()
    seconds = machine.window.seconds
    rows: list[Piece] = []
    outside: list[list[Piece]] = []
    starts: list[float] = []
    labels = []
    stretch = []
    for number, unbroken in enumerate(_stretches(periods)):
        cycles = [period for period in unbroken if period.start is not None]
        first = unbroken[0].first
        end = unbroken[-1].first + unbroken[-1].seconds
        streams = {
            sensor: np.concatenate([period.streams[sensor] for period in unbroken])
            for sensor in machine.sensors
        }
        edges = [*((cycle.start or 0) if marked else cycle.first for cycle in cycles), end]
        before = _pieces(streams, first, first, edges[0], origin=edges[0])
        if not cycles and rows:
            outside[-1] += _pieces(streams, first, first, end, origin=starts[-1])
        for cycle, start, following in zip(cycles, edges, edges[1:], strict=False):
            row, *after = _pieces(streams, first, start, following, origin=start)
            rows.append(row)
            outside.append([*before, *after])
            starts.append(start)
            labels.append(cycle.labels)
            stretch.append(number)
            before = []
    table = {}
    for name, sensor in machine.sensors.items():
        table[name] = np.full((len(rows), round(seconds * sensor.hz)), np.nan, np.float32)
        for cells, row in zip(table[name], rows, strict=True):
            cells[: len(row.streams[name])] = row.streams[name]
    return Recording(
        seconds,
        table,
        np.array(labels),
        simulated=True,
        starts=np.array(starts, float),
        marked=marked,
        stretch=np.array(stretch),
        lasted=np.array([row.seconds for row in rows], float),
        outside=outside,
    )


def _stretches(periods: Iterable[Period]) -> Iterator[list[Period]]:
    unbroken: list[Period] = []
    for period in periods:
        if unbroken and period.first != unbroken[-1].first + unbroken[-1].seconds:
            yield unbroken
            unbroken = []
        unbroken.append(period)
    if unbroken:
        yield unbroken


def _pieces(
    streams: dict[str, Floats], first: int, start: float, end: float, origin: float
) -> list[Piece]:
    """The time from `start` to `end` in pieces, out of streams that begin at `first`."""
    machine = Press.machine()
    longest = machine.window.seconds
    pieces = []
    for number in range(math.ceil((end - start - 0.5 / HZ) / longest)):
        begins = start + number * longest
        seconds = min(longest, end - begins)
        samples = {}
        for name, sensor in machine.sensors.items():
            nearest = round((begins - first) * sensor.hz) + np.arange(round(seconds * sensor.hz))
            samples[name] = streams[name].take(nearest, mode="clip")
        pieces.append(Piece(begins - origin, seconds, samples, in_cycle=begins > origin))
    return pieces


def traffic(periods: Iterable[Period], begins: int) -> Iterator[tuple[list[Outgoing], bool]]:
    """Each period's messages, and whether it is a cycle. The first is moved to `begins`."""
    later = None
    for original in periods:
        later = begins - original.first if later is None else later
        period = original.moved(later)
        one_row = {sensor: stream[np.newaxis] for sensor, stream in period.streams.items()}
        recording = Recording(period.seconds, one_row, marked=False)
        messages = cycle_messages(recording, 0, period.first, Press.machine())
        if period.start is not None:
            messages.insert(0, (period.start, MARK, msgspec.json.encode({"t": period.start})))
        yield messages, period.start is not None


def write_periods(
    periods: Iterable[Period], folder: Path, on_cycle: Callable[[], None] = lambda: None
) -> None:
    """Writes a wide table with a `cycle` column, and its labels. Few periods are held in memory."""
    changes: list[tuple[float, list[int]]] = []

    def parts() -> Iterator[Arrays]:
        cycles = 0
        for period in periods:
            if period.start is not None:
                cycles += 1
                if not changes or changes[-1][1] != period.labels:
                    changes.append((period.start, period.labels))
                on_cycle()
            yield _columns(period, cycles)

    with filling(folder):
        write_table(parts(), folder / SAMPLES)
        (folder / LABELS).write_text(_labels(changes))
        (folder / ABOUT).write_text("format = 1\nsimulated = true\n")


def _columns(period: Period, cycle: int) -> Arrays:
    count = period.seconds * HZ
    times = period.first * round(MICROSECONDS) + np.arange(count) * round(MICROSECONDS / HZ)
    columns: Arrays = {TIME: times, MARK: np.full(count, np.nan, np.float32)}
    for sensor, stream in period.streams.items():
        columns[sensor] = np.full(count, np.nan, np.float32)
        columns[sensor][:: count // len(stream)] = stream
    if period.start is not None:
        mark = round(period.start * MICROSECONDS)
        row = np.searchsorted(times, mark)
        if times[row] != mark:  # The mark lies between samples, and so gets a row of its own.
            columns = {
                name: np.insert(column, row, mark if name == TIME else np.nan)
                for name, column in columns.items()
            }
        columns[MARK][row] = cycle
    return columns


def _labels(changes: list[tuple[float, list[int]]]) -> str:
    """Each row lasts until the next begins, and the last is left open."""
    components = Press.machine().components
    microseconds = np.array([round(start * MICROSECONDS) for start, _ in changes], "datetime64[us]")
    starts = np.datetime_as_string(microseconds, timezone="UTC").tolist()
    rows = [["start", "end", *components]]
    for start, end, (_, labels) in zip(starts, [*starts[1:], ""], changes, strict=True):
        pairs = zip(components.values(), labels, strict=True)
        rows.append([start, end, *(component.states[label].name for component, label in pairs)])
    return "".join(",".join(row) + "\n" for row in rows)
