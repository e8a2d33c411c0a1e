"""Sends a recording through the daemon's aligner and model, and finds each cycle's verdicts."""

import numpy as np

from edge_monitor.config.bundle import Bundle
from edge_monitor.config.settings import Asset
from edge_monitor.inference.model import open_model
from edge_monitor.protocol.messages import Verdict
from edge_monitor.recordings.diagnose import judge_recording
from edge_monitor.recordings.recording import Recording

EARLY = 0.1  # A diagnosis may start this share of a usual cycle before its cycle does.


def verdicts_by_cycle(
    bundle: Bundle, recording: Recording, marks: bool
) -> list[dict[str, Verdict]]:
    """A cycle that got no verdict has none. Of several diagnoses, its first counts."""
    assert recording.starts is not None
    verdicts: list[dict[str, Verdict]] = [{} for _ in recording.starts]
    model = open_model(bundle)
    outcomes = judge_recording(recording, model, Asset(), "study", recording.starts, marks)
    for start, diagnosis in outcomes:
        cycle = int(np.searchsorted(recording.starts, start + EARLY * recording.seconds)) - 1
        if diagnosis and cycle >= 0 and not verdicts[cycle]:
            verdicts[cycle] = diagnosis.components
    return verdicts
