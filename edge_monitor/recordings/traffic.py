"""The messages that a recording's sensors would have sent."""

import math

import msgspec

from edge_monitor.config.machine import MARK, Machine
from edge_monitor.recordings.numbers import as_written
from edge_monitor.recordings.recording import Recording

# When the message is due, the last level of its topic, and its payload.
Outgoing = tuple[float, str, bytes]


def cycle_messages(
    recording: Recording,
    cycle: int,
    start: float,
    machine: Machine,
    marks: bool = True,
    singly: bool = False,
) -> list[Outgoing]:
    """One cycle in sending order: blocks of a second, each due when it is full, or samples."""
    marks = marks and recording.marked and not machine.window.hop
    messages = [(start, MARK, msgspec.json.encode({"t": start}))] if marks else []
    for sensor, stream in recording.streams.items():
        hz = recording.hz(sensor)
        rate = {} if math.isclose(hz, machine.sensors[sensor].hz) else {"hz": hz}
        size = 1 if singly else math.ceil(hz)
        values = as_written(stream[cycle])  # NaN is encoded as null
        for at in range(0, len(values), size):
            t, block = start + at / hz, values[at : at + size]
            payload = msgspec.json.encode({"t": t, "v": block[0] if singly else block, **rate})
            messages.append((t if singly else t + len(block) / hz, sensor, payload))
    return sorted(messages, key=lambda message: message[0])
