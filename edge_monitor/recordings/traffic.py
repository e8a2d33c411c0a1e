"""The messages that a recording's sensors would have sent."""

import math

import msgspec

from edge_monitor.alerts.coverage import MAX_LOST_CYCLES
from edge_monitor.config.machine import MARK, Machine
from edge_monitor.config.settings import Asset
from edge_monitor.recordings.numbers import as_written
from edge_monitor.recordings.recording import Piece, Recording

# When the message is due, the last level of its topic, and its payload.
Outgoing = tuple[float, str, bytes]

MIN_PAUSE = 20.0  # The daemon takes a silence of this many seconds for a jump in time.


def pause_between_stretches(settings: Asset, machine: Machine) -> float:
    """The seconds to leave between stretches that have no times of their own.

    No sliding window may span two stretches, and the daemon must take the pause for a stop of the
    machine: a gap shorter than `data_timeout` would count as running time that went unwatched.
    Cycles need no pause.
    """
    return settings.data_timeout + MIN_PAUSE if machine.window.hop else 0.0


def jumps_look_like_loss(recording: Recording, settings: Asset, machine: Machine) -> bool:
    """Whether the daemon could take rows that the user left out for data that was lost."""
    if recording.starts is None:
        return False
    pause = pause_between_stretches(settings, machine)
    shortest_stop = pause or (MAX_LOST_CYCLES + 1) * recording.seconds
    for row in recording.jumps:
        silent_from = recording.starts[row - 1] + recording.pieces(row - 1)[-1].end
        if recording.starts[row] - silent_from < shortest_stop:
            return True
    return False


def cycle_messages(
    recording: Recording,
    cycle: int,
    start: float,
    machine: Machine,
    marks: bool = True,
    singly: bool = False,
) -> list[Outgoing]:
    """The messages of one cycle, with those of the samples that follow it."""
    return [
        message
        for piece in recording.pieces(cycle)
        for message in piece_messages(recording, piece, start, machine, marks, singly)
    ]


def piece_messages(
    recording: Recording,
    piece: Piece,
    row_start: float,
    machine: Machine,
    marks: bool,
    singly: bool,
) -> list[Outgoing]:
    """Single samples, or blocks of a second that are each due when full, in sending order."""
    start = row_start + piece.offset
    messages = []
    if marks and piece.is_row and recording.marked and not machine.window.hop:
        messages.append((start, MARK, msgspec.json.encode({"t": start})))
    for sensor, stream in piece.streams.items():
        hz = recording.hz(sensor)
        rate = {} if math.isclose(hz, machine.sensors[sensor].hz) else {"hz": hz}
        values = as_written(stream)  # NaN is encoded as null.
        if singly:
            for index, value in enumerate(values):
                t = start + index / hz
                messages.append((t, sensor, msgspec.json.encode({"t": t, "v": value, **rate})))
        else:
            block_size = math.ceil(hz)
            for index in range(0, len(values), block_size):
                t = start + index / hz
                block = values[index : index + block_size]
                payload = msgspec.json.encode({"t": t, "v": block, **rate})
                messages.append((t + len(block) / hz, sensor, payload))
    return sorted(messages, key=lambda message: message[0])
