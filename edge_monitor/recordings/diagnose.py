"""Diagnoses a recording with the daemon's own aligner and model, and no broker."""

from collections.abc import Iterator

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import BATCH, Model
from edge_monitor.protocol.messages import Diagnosis
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.aligner import Aligner, Window


def diagnose_recording(
    recording: Recording, model: Model, settings: Asset, asset: str, times: Doubles
) -> Iterator[Diagnosis]:
    due: list[Window] = []
    aligner = Aligner(model.bundle, settings, due.append, lambda *_: None)
    for cycle, t in enumerate(times.tolist()):
        if recording.marked:
            aligner.mark(t)
        for number, sensor in enumerate(aligner.sensors):
            aligner.add(number, t, recording.hz(sensor), recording.streams[sensor][cycle].tobytes())
        if last := cycle == len(recording) - 1:
            aligner.flush()
        if last or len(due) >= BATCH:
            for window, judgement in zip(due, model.judge(due), strict=True):
                if judgement.finding != "idle":
                    yield model.diagnosis(asset, window, judgement)
            due.clear()
