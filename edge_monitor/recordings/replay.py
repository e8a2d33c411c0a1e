"""Publishes a recording to a daemon, and waits for all that the daemon will say about it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edge_monitor.base.arrays import Doubles
from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.mqtt.feeder import Feeder
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.scorecard import Scorecard
from edge_monitor.recordings.traffic import piece_messages

if TYPE_CHECKING:
    from edge_monitor.recordings.diagnose import Outcome

SPARE_SECONDS = 10  # The daemon gets this long beyond its timeout to answer the last window.


@dataclass
class Replay:
    recording: Recording
    times: Doubles  # When each row of the recording starts.
    bundle: Bundle
    settings: Asset
    marks: bool

    async def send(self, feeder: Feeder, singly: bool, on_row: Callable[[], None]) -> None:
        """Pauses stay in the timestamps, and are not waited out."""
        machine = self.bundle.manifest.machine
        played = 0.0
        for row, start in enumerate(self.times.tolist()):
            for piece in self.recording.pieces(row):
                messages = piece_messages(self.recording, piece, start, machine, self.marks, singly)
                shift = played - (start + piece.offset)
                await feeder.send((due + shift, sensor, body) for due, sensor, body in messages)
                played += piece.seconds
            on_row()
        await feeder.finish()

    async def await_diagnoses(self, feeder: Feeder, scorecard: Scorecard) -> None:
        """The daemon says nothing of a window at rest, and closes an unfinished one only when its
        timeout runs out. Where either may be the case, the model is run here too, to tell which.
        """
        recording = self.recording
        last_row = len(recording) - 1
        may_end_in_an_open_window = not recording.marked or recording.outside_of(last_row)
        if not (scorecard.missing or may_end_in_an_open_window):
            return
        awaited = []
        for start, diagnosis in await asyncio.to_thread(self._predict):
            if diagnosis is None:
                scorecard.add_rest(start)
            elif not scorecard.has_diagnosis_at(start):
                awaited.append(start)
        longest_block = max(1 / recording.hz(sensor) for sensor in recording.streams)
        seconds = self.settings.timeout + longest_block + SPARE_SECONDS
        await feeder.wait(lambda: all(map(scorecard.has_diagnosis_at, awaited)), seconds)

    def _predict(self) -> list["Outcome"]:
        # These imports are slow, and most replays never need them.
        from edge_monitor.inference.model import open_model
        from edge_monitor.recordings.diagnose import judge_recording

        model = open_model(self.bundle)
        return list(
            judge_recording(self.recording, model, self.settings, "", self.times, self.marks)
        )
