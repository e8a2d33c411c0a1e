"""What a plant does to a clean recording."""

import numpy as np

from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages
from support.press import START, message


def retimed(recording, machine, moved, marks=True, start=START):
    """The messages of cycles in which each second in `moved` happens at another one.

    `moved` must have the cycle's end. The sensors keep their rates, as real ones would.
    """
    before = [0, *moved]
    after = [0, *moved.values()]
    length = after[-1]
    seconds = round(len(recording) * length)
    streams = {}
    for sensor, stream in recording.streams.items():
        hz = recording.hz(sensor)
        cycle, within = np.divmod((np.arange(round(seconds * hz)) + 0.5) / hz, length)
        source = (cycle * recording.seconds + np.interp(within, after, before)) * hz - 0.5
        samples = np.interp(source, np.arange(stream.size), stream.ravel())
        streams[sensor] = samples.astype(np.float32)[None]
    messages = cycle_messages(Recording(seconds, streams), 0, start, machine, marks=False)
    if marks:
        messages += [message("cycle", start + n * length) for n in range(len(recording))]
    return sorted(messages, key=lambda each: each[0])


def step_changed_by(seconds, at=24):
    """For `retimed`: the load step around second `at` of a minute lasts so much longer."""
    return {at - 2: at - 2, at + 2: at + 2 + seconds, 60: 60 + seconds}


def repeating(start, stop):
    """For `alter`: those seconds of a minute fill all of it."""

    def change(stream):
        hz = stream.shape[1] // 60
        return np.tile(stream[:, start * hz : stop * hz], 60 // (stop - start))

    return change
