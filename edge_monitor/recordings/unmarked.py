"""What the signals of a table with no marks show by themselves, and what a search is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge_monitor.base.arrays import Doubles, Floats
from edge_monitor.recordings.recording import Piece, Recording

# Given each table, and the times in it at which labels begin, a finder says when its cycles start.
StartFinder = Callable[[list[Recording], list[Doubles]], list[Doubles]]

POINTS = 100  # Cycles are compared at this many points.
MIN_POINTS = 10  # A sensor with fewer samples in a row says nothing of it.
MIN_SWING = 3  # A sensor moves if its deviation is this many times its usual step.
MAX_DRIFT = 2  # It only drifts if its mean changes by so many deviations from row to row.
MIN_MOTION = 0.2  # A row is at rest if it moves less than this share of what the others do.
MIN_LIKENESS = 0.7  # This is a correlation.
MIN_SHARE_ALIKE = 0.8
MAX_LAG = 0.01  # This is a share of a cycle.
LAG_COST = 0.1  # A lag of a whole cycle would count as this much less likeness.
NEAR = 0.03  # Two times within this share of a cycle are the same point of it.
MANY_HINTS = 3  # So many times do not fall on the same point of a cycle by chance.


class Stretch(NamedTuple):
    """The samples between two pauses."""

    start: float
    seconds: float
    streams: dict[str, Floats]  # They have the rates of the recording.


def unbroken_stretches(recording: Recording) -> list[Stretch]:
    assert recording.starts is not None
    step = 1 / max(map(recording.hz, recording.streams))
    groups: list[list[Piece]] = []
    for row, start in enumerate(recording.starts.tolist()):
        for piece in recording.pieces(row):
            if not piece.streams:
                continue
            if not groups or start + piece.offset > groups[-1][-1].end + step:
                groups.append([])
            groups[-1].append(piece._replace(offset=start + piece.offset))
    return [_join(group, recording) for group in groups]


def _join(pieces: list[Piece], recording: Recording) -> Stretch:
    start = pieces[0].offset
    seconds = pieces[-1].end - start
    streams = {}
    for sensor in recording.streams:
        hz = recording.hz(sensor)
        streams[sensor] = stream = np.full(round(seconds * hz), np.nan, np.float32)
        for piece in pieces:
            samples = piece.streams[sensor]
            place = stream[round((piece.offset - start) * hz) :][: len(samples)]
            place[:] = samples[: len(place)]
    return Stretch(start, seconds, streams)


def pooled(stream: Floats, points: int) -> Doubles:
    """The stream at evenly spaced points, with its holes bridged. It is NaN if it has no sample."""
    places = np.arange(len(stream)) + 0.5
    values: Floats | Doubles = stream
    if len(stream) > points:
        firsts = np.arange(points) * len(stream) // points
        present = np.isfinite(stream)
        counts = np.add.reduceat(present, firsts, dtype=np.int32)
        sums = np.add.reduceat(np.where(present, stream, 0), firsts, dtype=float)
        values = sums / np.where(counts, counts, np.nan)
        places = (np.arange(points) + 0.5) * len(stream) / points
    known = np.isfinite(values)
    if not known.any():
        return np.full(points, np.nan)
    wanted = (np.arange(points) + 0.5) * len(stream) / points
    result: Doubles = np.interp(wanted, places[known], values[known])
    return result


def rows_are_cycles(recording: Recording) -> bool:
    """Whether all rows are full, and the signals leave it likely that each is one cycle."""
    if (recording.durations() < recording.seconds).any():
        return False
    is_contradicted = False
    for stream in recording.streams.values():
        points = min(POINTS, stream.shape[1])
        rows = pooled(stream.ravel(), len(stream) * points).reshape(-1, points)
        swings = rows.std(axis=1)
        if points < MIN_POINTS or not swings.max() > 0:
            continue
        rows = rows[swings >= MIN_MOTION * np.quantile(swings, 0.95)]
        swing = np.median(rows.std(axis=1))
        if len(rows) < 2 or np.median(np.abs(np.diff(rows.mean(axis=1)))) > MAX_DRIFT * swing:
            continue
        if _line_up(rows):
            return True
        is_contradicted |= bool(swing > MIN_SWING * np.median(np.abs(np.diff(rows))))
    return not is_contradicted


def labels_fit_rows(tables: list[Recording], label_starts: list[Doubles]) -> bool:
    """They do not if many labels begin at one point of the rows, other than at their start."""
    places = [np.empty(0)]
    for table, times in zip(tables, label_starts, strict=True):
        assert table.starts is not None
        if not table.marked:
            row = np.searchsorted(table.starts, times, side="right") - 1
            places.append((times - table.starts[row])[row >= 0] / table.seconds)
    within = np.concatenate(places)
    within = within[within < 1]
    if len(within) < MANY_HINTS:
        return True
    middle = np.median(within)
    agree = np.mean(np.abs(within - middle) <= NEAR) >= MIN_SHARE_ALIKE
    return not (agree and NEAR < middle < 1 - NEAR)


def _line_up(rows: Doubles) -> bool:
    """A row is compared with the usual one at every lag, as if its end were joined to its start."""
    points = rows.shape[1]
    rows = unit_shapes(rows)
    usual = unit_shapes(np.median(rows, axis=0))
    likeness = np.fft.irfft(np.fft.rfft(rows) * np.fft.rfft(usual).conj(), points)
    lags = np.minimum(np.arange(points), points - np.arange(points)) / points
    # A cycle of two like strokes matches about as well half a cycle later.
    best_lag = lags[(likeness - LAG_COST * lags).argmax(axis=1)]
    alike = (best_lag <= MAX_LAG) & (likeness[:, 0] > MIN_LIKENESS)
    return bool(alike.mean() >= MIN_SHARE_ALIKE)


def unit_shapes(rows: Doubles) -> Doubles:
    """Scaled so that the product of two rows is their correlation."""
    centred = rows - rows.mean(axis=-1, keepdims=True)
    size = np.linalg.norm(centred, axis=-1, keepdims=True)
    shapes: Doubles = centred / np.where(size > 0, size, np.inf)
    return shapes
