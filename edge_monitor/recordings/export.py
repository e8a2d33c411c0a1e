"""Recorded windows as one wide table: `time`, `cycle`, and a column per sensor."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from edge_monitor.base.arrays import Arrays, Integers
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import MARK
from edge_monitor.recordings.numbers import as_written
from edge_monitor.store.recorder import Recorded, read_windows

TIME = "time"  # Within this module, times are whole microseconds.
MICROSECONDS = 1e6
WINDOWS_PER_ROW_GROUP = 100


def table_of(files: list[Path]) -> Iterator[Arrays]:
    """The table in parts, one per window, with no time twice. NaN is no sample at that time."""
    first_and_last = read_windows(files[:1] + files[-1:])
    sensors = list(dict.fromkeys(name for window in first_and_last for name in window.streams))
    written_until = -1
    cycle_number = 0
    for window in read_windows(files):
        columns = _columns(window, sensors)
        is_new = columns[TIME] > written_until
        has_samples = np.isfinite([columns[sensor] for sensor in sensors]).any(axis=0)
        keep = is_new & has_samples
        if window.is_cycle:
            cycle_number += 1
            # A cycle's first row is kept for its mark. If it slightly overlaps the cycle before,
            # the mark goes to the first row that is left.
            first = np.searchsorted(columns[TIME], _start(window))
            keep[first] = is_new[first]
            columns[MARK][first + keep[first:].argmax()] = cycle_number
        if keep.any():
            written_until = columns[TIME][keep][-1]
            yield {name: column[keep] for name, column in columns.items()}


def _columns(window: Recorded, sensors: list[str]) -> Arrays:
    """The window has a row for each time at which any sensor has a sample, and no marks yet."""
    samples = {name: np.frombuffer(data, np.float32) for name, data in window.streams.items()}
    grids = {name: (len(values), window.ticks.get(name)) for name, values in samples.items()}
    times_by_grid = {grid: _sample_times(window, *grid) for grid in set(grids.values())}
    times = np.unique(np.concatenate([[_start(window)], *times_by_grid.values()]))
    columns: Arrays = {TIME: times}
    for name in (MARK, *sensors):
        columns[name] = np.full(len(times), np.nan, np.float32)
        if name in samples:
            rows = np.searchsorted(times, times_by_grid[grids[name]])
            columns[name][rows] = samples[name]
    return columns


def _sample_times(window: Recorded, count: int, ticks: tuple[float, float] | None) -> Integers:
    if ticks:
        hz, first = ticks
        offsets = (first + np.arange(count) / hz) * MICROSECONDS
    else:
        offsets = np.arange(count) * window.seconds * MICROSECONDS / count
    times: Integers = _start(window) + np.rint(offsets).astype(int)
    return times


def _start(window: Recorded) -> int:
    return round(window.start * MICROSECONDS)


def as_text(parts: Iterable[Arrays], separator: str = ",") -> Iterator[bytes]:
    for number, part in enumerate(parts):
        if number == 0:
            # Names begin with a letter or a digit, so a spreadsheet takes none for a formula.
            yield (separator.join(part) + "\n").encode()
        times = np.datetime_as_string(part[TIME].astype("datetime64[us]"), timezone="UTC")
        columns = [as_written(column) for name, column in part.items() if name != TIME]
        rows = list(zip(times.tolist(), *columns, strict=True))
        # The rows are written as JSON and then trimmed, which is much faster than formatting.
        text = msgspec.json.encode(rows).removeprefix(b"[[").removesuffix(b"]]")
        text = text.replace(b"],[", b"\n").replace(b"null", b"").replace(b'"', b"")
        yield text.replace(b",", separator.encode()) + b"\n"


def write_table(parts: Iterable[Arrays], path: Path) -> None:
    """The file appears only once it is whole."""
    unfinished = path.with_name(f"{path.name}.part")
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            _write_parquet(parts, unfinished)
        else:
            with unfinished.open("wb") as file:
                file.writelines(as_text(parts, "\t" if suffix == ".tsv" else ","))
        unfinished.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        unfinished.unlink(missing_ok=True)


def _write_parquet(parts: Iterable[Arrays], path: Path) -> None:
    import pyarrow as pa  # This needs the `tables` extra, which text does not.
    import pyarrow.parquet

    def as_arrow(part: Arrays) -> pa.Table:
        columns = {name: pa.array(column, from_pandas=True) for name, column in part.items()}
        columns[TIME] = columns[TIME].cast(pa.timestamp("us", "UTC"))
        return pa.table(columns)

    tables = map(as_arrow, parts)
    group = list(islice(tables, WINDOWS_PER_ROW_GROUP))
    with pyarrow.parquet.ParquetWriter(path, group[0].schema) as writer:
        while group:
            writer.write_table(pa.concat_tables(group))
            group = list(islice(tables, WINDOWS_PER_ROW_GROUP))
