"""Mistakes in the labels that would give a blind model, or one whose alerts never clear."""

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Machine
from edge_monitor.protocol.messages import format_time
from edge_monitor.recordings.recording import UNLABELLED, Recording


def check_labels(recording: Recording, machine: Machine, only_healthy: bool) -> list[str]:
    """Returns warnings. A log may well go beyond the recording, as long as some of it applies."""
    if recording.labels is None:
        return []
    labelled = recording.labels[recording.labels[:, 0] != UNLABELLED]
    whole = f"the recording{_span(recording)}"
    if not len(labelled):
        raise UserError(f"no label covers a window of {whole}; check their times and --timezone")
    pairs = zip(machine.components, labelled.T, strict=False)  # A machine may have none.
    if never := ", ".join(name for name, states in pairs if states.all()):
        raise UserError(
            f"no part of the recording is labelled healthy for {never}, so an alert could never "
            "clear; add a row with a start, an end and no state, or widen --cycles and --where"
        )
    if not (missed := recording.missed_faults):
        return []
    more = f", like {len(missed) - 1} more," if missed[1:] else ""
    cause = f"{missed[0]}: this fault{more} covers no window of {whole}"
    if not labelled.any() and not only_healthy:
        raise UserError(
            f"{cause}; check its times and --timezone, or pass --arch anomaly if all was healthy"
        )
    return [cause]


def _span(recording: Recording) -> str:
    if recording.starts is None or not recording.dated:
        return ""
    first = recording.starts[0]
    last = recording.starts[-1] + recording.seconds
    return f", which runs from {format_time(first)} to {format_time(last)}"
