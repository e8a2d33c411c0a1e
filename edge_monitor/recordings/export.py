"""Recorded windows as one wide table: `time`, `cycle`, and a column per sensor."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from edge_monitor.base.arrays import Arrays
from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import MARK
from edge_monitor.recordings.numbers import as_written
from edge_monitor.store.recorder import read_windows


def table_of(files: list[Path]) -> Iterator[Arrays]:
    """A piece per window, without what the one before had. NaN is no sample at that time."""
    sensors = {name: None for end in read_windows(files[:1] + files[-1:]) for name in end.streams}
    written, cycles = -1, 0
    for window in read_windows(files):
        samples = {name: np.frombuffer(data, np.float32) for name, data in window.streams.items()}
        times = {  # in microseconds
            n: round(window.start * 1e6)
            + np.rint(np.arange(n) * window.seconds * 1e6 / n).astype(int)
            for n in set(map(len, samples.values()))
        }
        clock = np.unique(np.concatenate([*times.values()]))
        columns: Arrays = {"time": clock, MARK: np.full(len(clock), np.nan, np.float32)}
        if window.is_cycle:
            columns[MARK][0] = cycles = cycles + 1
        for name in sensors:
            columns[name] = np.full(len(clock), np.nan, np.float32)
            if name in samples:
                columns[name][np.searchsorted(clock, times[len(samples[name])])] = samples[name]
        keep = np.isfinite([columns[name] for name in (MARK, *sensors)]).any(0) & (clock > written)
        if window.is_cycle and clock[0] <= written:  # it overlaps the last by a hair
            columns[MARK][keep.argmax()] = cycles
        if keep.any():
            written = clock[keep][-1]
            yield {name: column[keep] for name, column in columns.items()}


def as_text(pieces: Iterable[Arrays], separator: str = ",") -> Iterator[bytes]:
    for number, piece in enumerate(pieces):
        if not number:  # names begin with a letter or a digit, so none is a spreadsheet's formula
            yield (separator.join(piece) + "\n").encode()
        times = np.datetime_as_string(piece["time"].astype("datetime64[us]"), timezone="UTC")
        columns = [as_written(column) for column in [*piece.values()][1:]]
        # As JSON and then trimmed, which is much faster than formatting each number.
        text = msgspec.json.encode([*zip(times.tolist(), *columns, strict=True)])[3:-2]
        text = text.replace(b'],["', b"\n").replace(b"null", b"").replace(b'"', b"")
        yield text.replace(b",", separator.encode()) + b"\n"


def write_table(pieces: Iterable[Arrays], path: Path) -> None:
    draft = path.with_name(f"{path.name}.part")
    try:
        if path.suffix.lower() == ".parquet":
            _write_parquet(pieces, draft)
        else:
            with draft.open("wb") as file:
                file.writelines(as_text(pieces, "\t" if path.suffix.lower() == ".tsv" else ","))
        draft.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _write_parquet(pieces: Iterable[Arrays], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def arrow(piece: Arrays) -> pa.Table:
        columns = {name: pa.array(column, from_pandas=True) for name, column in piece.items()}
        return pa.table(columns | {"time": columns["time"].cast(pa.timestamp("us", "UTC"))})

    tables = map(arrow, pieces)
    waiting = [*islice(tables, 100)]
    with pyarrow.parquet.ParquetWriter(path, waiting[0].schema) as writer:
        while waiting:
            writer.write_table(pa.concat_tables(waiting))
            waiting = [*islice(tables, 100)]
