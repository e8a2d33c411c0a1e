"""Recordings whose cycles are much shorter or longer than the description says."""

import numpy as np
import pandas as pd
import pytest

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Component, Machine, Sensor, State, Windowing
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import MAX_CYCLE_ROWS, UNLABELLED

HZ = 200
START = 1_767_225_600
JOINT = Component([State("ok", "ok"), State("loose", "warning")])
MACHINE = Machine("driver", Windowing(1), {"torque": Sensor(HZ)}, {"joint": JOINT})
LENGTHS = [1, 0.3, 0.95, 2.6, 1.05]


def work(seconds):
    return np.linspace(1, 5, round(seconds * HZ), dtype=np.float32) ** 2


def table(lengths, silence=0.0, wait=0.0):
    """After its work, each cycle has `wait` seconds of zeros and then `silence`."""
    frames = []
    start = START
    for number, seconds in enumerate(lengths, 1):
        torque = np.append(work(seconds), np.zeros(round(wait * HZ), np.float32))
        times = start + np.arange(len(torque)) / HZ
        frames.append(pd.DataFrame({"time": times, "cycle": number, "torque": torque}))
        start += seconds + wait + silence
    return pd.concat(frames, ignore_index=True)


def read(folder, frame, labels=()):
    frame.to_parquet(folder / "day.parquet")
    if labels:
        lines = [f"{START + start},{START + end},{state}" for start, end, state in labels]
        (folder / "day.labels.csv").write_text("\n".join(["start,end,joint", *lines]))
    return read_recording(folder / "day.parquet", MACHINE)


def assert_cycles(recording, lengths):
    np.testing.assert_allclose(recording.cycle_seconds(), lengths, atol=1e-5)
    for row, seconds in enumerate(lengths):
        np.testing.assert_equal(recording.cycle(row)["torque"], work(seconds))


@pytest.mark.parametrize("silence", [0, 0.1, 4, 1e6])
def test_a_cycle_ends_with_its_samples(tmp_path, silence):
    assert_cycles(read(tmp_path, table(LENGTHS, silence)), LENGTHS)


def test_a_hole_does_not_end_a_cycle_but_a_pause_does(tmp_path):
    frame = table([5, 5], silence=3).drop([*range(300, 340), *range(1400, 1800)])
    recording = read(tmp_path, frame)
    np.testing.assert_allclose(recording.cycle_seconds(), [5, 2], atol=1e-5)
    assert np.flatnonzero(np.isnan(recording.cycle(0)["torque"])).tolist() == [*range(300, 340)]


def test_a_night_without_a_mark_is_not_all_one_cycle(tmp_path):
    recording = read(tmp_path, table([100, 1]))
    assert len(recording.cycle(0)["torque"]) == MAX_CYCLE_ROWS * HZ


def test_a_file_per_cycle_may_have_any_length(tmp_path):
    for number, seconds in enumerate(LENGTHS):
        pd.DataFrame({"torque": work(seconds)}).to_csv(tmp_path / f"{number}.csv", index=False)
    assert_cycles(read_recording(tmp_path, MACHINE), LENGTHS)


def test_a_label_may_end_with_the_work(tmp_path):
    labels = [(0, 0.3, "loose"), (3.3, 8.2, "ok")]
    recording = read(tmp_path, table([0.3, 1, 0.6, 1], wait=3), labels)
    assert recording.labels[:, 0].tolist() == [1, 0, 0, UNLABELLED]
    assert not recording.missed_faults


def test_a_cycle_in_which_the_state_changes_has_no_label(tmp_path):
    recording = read(tmp_path, table([1, 1, 1]), [(0, 1.7, "ok"), (1.7, 3, "loose")])
    assert recording.labels[:, 0].tolist() == [0, UNLABELLED, 1]


def test_of_a_few_values_at_one_time_the_last_wins(tmp_path):
    frame = table([1, 1])
    earlier = frame.iloc[[7, 90, 91, 300]].assign(torque=-1)
    assert_cycles(read(tmp_path, pd.concat([earlier, frame])), [1, 1])


def test_a_clock_that_was_set_back_is_refused(tmp_path):
    frame = table([1] * 10)
    with pytest.raises(UserError, match="clock was set back"):
        read(tmp_path, pd.concat([frame, frame.iloc[-40:].assign(torque=-1)]))
