"""Recordings whose cycles are much shorter or longer than the description says."""

import msgspec
import numpy as np
import pandas as pd
import pytest

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import Component, Machine, Sensor, State, Windowing
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.cycle_starts import CycleStarts
from edge_monitor.protocol.messages import Diagnosis, Verdict, format_time
from edge_monitor.recordings.draft import draft_machine
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import MAX_CYCLE_ROWS, UNLABELLED
from edge_monitor.recordings.scorecard import Scorecard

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


def drafted_seconds(path):
    return msgspec.toml.decode(
        draft_machine(path, "a", Options()).text, type=Machine
    ).window.seconds


@pytest.mark.parametrize("between", ["silence", "wait"])
def test_a_draft_has_the_usual_length_of_the_work(tmp_path, between):
    table([*LENGTHS, 1], **{between: 6}).to_parquet(tmp_path / "day.parquet")
    assert drafted_seconds(tmp_path / "day.parquet") == 1


def test_a_draft_does_not_go_by_the_first_file_alone(tmp_path):
    for number, seconds in enumerate([0.3, *LENGTHS, 1, 1, 1]):
        table([seconds]).drop(columns="cycle").to_parquet(tmp_path / f"{number}.parquet")
    assert drafted_seconds(tmp_path) == 1


def test_a_verdict_belongs_to_the_cycle_that_holds_its_work(tmp_path):
    recording = read(tmp_path, table([3, 0.3, 1], silence=4), [(0, 3, "ok"), (7, 7.3, "loose")])
    scorecard = Scorecard(recording, MACHINE, Asset(model="any"), recording.starts)
    for start, end, state in [(1.5, 3, "ok"), (6.85, 7.3, "loose"), (9, 10, "ok")]:
        times = format_time(START + start), format_time(START + end)
        scorecard.add(Diagnosis("", "", "", *times, "ok", [], {"joint": Verdict(state, "ok", 1)}))
    assert scorecard.table().splitlines()[-1] == (
        "2 of 3 diagnosed; 1 missing; 1 more outside the marked cycles; "
        "2 of 2 states right (100.00%)"
    )


def test_a_tag_that_is_sent_at_each_start_still_counts_after_a_short_cycle():
    starts = CycleStarts(10)
    assert all(starts.is_start(t, 1) for t in (0, 10, 13, 16, 60))


def test_a_flag_that_is_polled_only_during_short_cycles():
    starts = CycleStarts(0.5)
    readings = [(t + n / 100, n > 2) for t in (0, 2, 4) for n in range(40)]
    assert [t for t, value in readings if starts.is_start(t, value)] == [0.03, 2.03, 4.03]


def test_neither_pauses_nor_skipped_samples_lower_the_rate(tmp_path):
    frame = table([0.06] * 40, silence=2)
    assert read(tmp_path, frame).hz("torque") == HZ
    assert read(tmp_path, frame.iloc[::2]).hz("torque") == HZ / 2
    assert read(tmp_path, frame.drop(frame.index[::7])).hz("torque") == HZ
