"""Diagnoses a recording with the daemon's own aligner and model, and no broker."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import BATCH, Model
from edge_monitor.protocol.messages import Diagnosis
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.aligner import Aligner
from edge_monitor.windows.window import Window


class Outcome(NamedTuple):
    """What the daemon makes of one window."""

    start: float
    diagnosis: Diagnosis | None  # The daemon publishes none for a machine at rest.


def judge_recording(
    recording: Recording,
    model: Model,
    settings: Asset,
    asset: str,
    times: Doubles,
    marks: bool = True,
) -> Iterator[Outcome]:
    windows = cut_windows(recording, model.bundle, settings, times, marks)
    while batch := list(islice(windows, BATCH)):
        for window, judgement in zip(batch, model.judge(batch), strict=True):
            if judgement.finding == "idle":
                yield Outcome(window.span.start, None)
            else:
                yield Outcome(window.span.start, model.diagnosis(asset, window, judgement))


def diagnose_recording(
    recording: Recording, model: Model, settings: Asset, asset: str, times: Doubles
) -> Iterator[Diagnosis]:
    """The diagnoses that the daemon would publish."""
    for outcome in judge_recording(recording, model, settings, asset, times):
        if outcome.diagnosis:
            yield outcome.diagnosis


def cut_windows(
    recording: Recording, bundle: Bundle, settings: Asset, times: Doubles, marks: bool
) -> Iterator[Window]:
    aligner = Aligner(bundle, settings)
    for row, row_start in enumerate(times.tolist()):
        for piece in recording.pieces(row):
            if not piece.streams:  # Training reads only the samples that belong to a cycle.
                continue
            start = row_start + piece.offset
            if marks and piece.is_row and recording.marked:
                aligner.mark(start)
            # Training reads no samples that lie outside every cycle.
            for number, sensor in enumerate(aligner.sensors if piece.streams else []):
                if block := piece.streams[sensor].tobytes():
                    aligner.add(number, start, recording.hz(sensor), block)
            yield from aligner.take_windows()
    aligner.flush()
    yield from aligner.take_windows()
