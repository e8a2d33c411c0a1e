"""Cycles that vary, through a real broker and daemon."""

from datetime import datetime
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from lab.parts import Client, Daemon
from support.press import START
from support.varying import SENSORS, Shift, trained

from edge_monitor.config.bundle import write_bundle


def test_a_lag_raises_an_alert_whose_cycles_are_exported_as_they_were_sent(broker, cli, tmp_path):
    shift = Shift().rest(3).work([1, 2]).cycle(wait=20).rest(25)
    for _ in range(6):
        shift.cycle(clamp=0.3).rest(2)
    write_bundle(trained(), tmp_path / "clamp.bundle")
    daemon = Daemon(tmp_path, broker.port, {"a": tmp_path / "clamp.bundle"})
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        client.send("a", chain(*shift.by_second()))
        client.settle("a")
        diagnoses = client.expect("a/diagnosis", len(shift.starts))
        (alert,) = client.on("a/alerts/#")
    starts = [datetime.fromisoformat(each["start"]).timestamp() - START for each in diagnoses]
    assert starts == pytest.approx(shift.starts, abs=0.3)
    states = [each["components"]["machine"]["state"] for each in diagnoses]
    assert states == ["normal"] * 3 + ["anomaly"] * 6
    assert (alert["component"], alert["event"]) == ("machine", "raised")

    options = ["--alert", alert["id"], "--out", tmp_path / "alert.csv", "--config", daemon.config]
    assert cli("export", "a", *options)[0] == 0
    table = pd.read_csv(tmp_path / "alert.csv", parse_dates=["time"])
    table.index = (table["time"] - pd.Timestamp(START, unit="s", tz="UTC")).dt.total_seconds()
    marks = table["cycle"].dropna().index
    assert marks.tolist() == pytest.approx(starts[3 : 3 + len(marks)], abs=1e-3)
    assert len(marks) >= 4
    for name, sent in shift.signals().items():
        exported = table[name].dropna()
        ticks = exported.index.to_numpy() * SENSORS[name].hz
        np.testing.assert_allclose(ticks, ticks.round(), atol=0.01)
        np.testing.assert_allclose(exported, sent[ticks.round().astype(int)], atol=1e-3)
