"""Each vector was encoded from the JSON beside it by Eclipse Tahu's sparkplug-payload 1.0.3 or,
where it has an array, by pysparkplug 0.6.1.
"""

import json
import math
from pathlib import Path

import msgspec
import numpy as np
import pytest
from lab import gateways
from lab.parts import Client, Daemon, until
from support.line import Aligned, Line
from support.press import MACHINE, START, bundle, make_recording

from edge_monitor.config.settings import Asset
from edge_monitor.daemon.work import Rebirth
from edge_monitor.mqtt.link import Received
from edge_monitor.payloads.entries import Loss, Memory
from edge_monitor.payloads.source import Source
from edge_monitor.payloads.sparkplug import rebirth_request

VECTORS = json.loads(Path(__file__).with_name("sparkplug_vectors.json").read_text())
SETTINGS = Asset(format="sparkplug", topics=["spBv1.0/G/+/N/press"], tags={"Burst": "P", "P": "P"})
LOST = Loss("a")
NCMD = "spBv1.0/G/NCMD/N"


def message(name):
    kind = name.rpartition("_")[2].upper() if name[-5:] in ("birth", "death") else "DDATA"
    device = "" if kind[0] == "N" else "/other" if name == "other_device" else "/press"
    return f"spBv1.0/G/{kind}/N{device}", bytes.fromhex(VECTORS[name]["hex"])


class Host:
    def __init__(self, *names):
        self.asked = []
        self.source = Source("a", MACHINE, SETTINGS, print, self.asked.append)
        for name in names:
            self.hear(name)

    def hear(self, name):
        return [
            e if e == LOST else (e.sensor, round(e.t - START, 2), self.values(e.block))
            for e in self.source.read(*message(name), 0)
            if not isinstance(e, Memory)
        ]

    @staticmethod
    def values(block):
        return [None if math.isnan(value) else value for value in np.frombuffer(block, np.float32)]


def test_births_aliases_arrays_nulls_and_quality():
    host = Host("nbirth")
    assert host.source.filters == ["spBv1.0/G/+/N/#"]
    born = [("P", 0, [151.25]), ("F", 0, [-3]), ("T", 0, [40.5]), ("P", 0, [1.5, -2.5])]
    assert host.hear("dbirth") == born
    assert host.hear("aliases") == [("P", 0.99, [152.5]), ("F", 1, [-32768]), ("T", 1, [41])]
    assert host.hear("aliases") == []
    assert host.hear("array") == [("P", 2, [0.25, 1000, -7])]
    assert host.hear("missing") == [("P", 3, [None]), ("F", 3, [None]), ("T", 3, [42])]
    assert host.hear("other_device") == []
    assert host.hear("named") == [("P", 4, [153])]
    assert host.asked == []


def test_a_gap_in_the_sequence_ends_held_values_and_asks_for_a_rebirth():
    host = Host("nbirth", "dbirth")
    assert host.hear("array") == [LOST, ("P", 2, [0.25, 1000, -7])]
    assert host.asked == [NCMD]
    host.hear("nbirth")
    assert host.hear("dbirth") and host.hear("aliases") and host.asked == [NCMD]


def test_aliases_end_with_the_nodes_life():
    assert Host("nbirth", "dbirth", "ndeath").hear("aliases") == []


def test_aliases_and_a_cycle_counter_outlive_a_restart(press, tmp_path):
    settings = msgspec.toml.decode(gateways.settings("sparkplug") + "tags.N = 'cycle'")
    recording = make_recording([0, 1, 2])
    recording.streams["N"] = np.repeat([[1], [2], [3]], 20, 1).astype(np.float32)
    messages = [Received(*each) for each in gateways.publish_as("sparkplug", "a", recording, START)]
    heard = []
    for part in (messages[:17], messages[17:35], messages[35:]):
        line = Line(tmp_path, press / "press.bundle", **settings)
        line.receive(part)
        heard += line.wait(1).diagnoses
        line.close()
    assert [(d.status, d.components["seal"].state) for d in heard] == [
        ("ok", state) for state in ("tight", "worn", "blown")
    ]


def test_many_gaps_do_not_move_the_time_on():
    intake = Aligned({"a": (bundle(), SETTINGS)})
    intake.receive(map(message, ["nbirth", "dbirth", *["aliases", "missing"] * 100]))
    assert [*intake.intake.feeds["a"].aligner.newest_times.values()] == [START + 4]


def test_the_sequence_wraps():
    host, (topic, payload) = Host("nbirth", "dbirth"), message("other_device")
    for seq in range(2, 255):
        host.source.read(topic, payload[:-1] + bytes([seq] + [1] * (seq > 127)), 0)
    assert host.hear("last_seq") + host.hear("wrapped") == [("P", 5, [154]), ("P", 6, [155])]
    assert host.asked == []


@pytest.mark.parametrize(("death", "lost"), [("ddeath", 1), ("ndeath", 1), ("earlier_ndeath", 0)])
def test_a_death_ends_held_values_unless_it_is_that_of_an_earlier_life(death, lost):
    assert Host("nbirth", "dbirth").hear(death) == [LOST] * lost


def test_after_a_loss_the_window_has_a_hole_and_not_a_stale_value():
    intake = Aligned({"a": (bundle(), SETTINGS)})
    intake.intake.feeds["a"].aligner.mark(START)
    intake.receive(map(message, ["nbirth", "dbirth", "aliases", "last_seq", "wrapped"]))
    intake.intake.feeds["a"].aligner.flush()
    intake.tick(0)
    window = intake.out["a"][-1]
    assert np.isfinite(window.streams[0].samples()[:500]).tolist() == [True] * 100 + [False] * 400


@pytest.mark.field
def test_rebirths_are_asked_for_sparingly():
    intake, asked = Aligned(dict.fromkeys("ab", (bundle(), SETTINGS))).intake, []
    for now in range(3600):
        (work,) = intake.receive([Received(*message(["aliases", "array"][now % 2]))], now)
        asked += [now for _, item in work if isinstance(item, Rebirth)]
    assert asked == [0, 30, 90, 210, 450, 930, 1530, 2130, 2730, 3330]
    assert rebirth_request(START).hex() == VECTORS["rebirth"]["hex"]


@pytest.mark.field
def test_a_daemon_that_starts_after_the_birth_asks_for_one(broker, press, tmp_path):
    each, asked = 'format = "sparkplug"\ntopics = ["spBv1.0/G/+/N/press"]', []
    with (
        Daemon(tmp_path, broker.port, {"a": press / "press.bundle"}, each=each),
        Client(broker.port) as node,
    ):
        node.paho.message_callback_add(NCMD, lambda _, __, command: asked.append(command))
        node.paho.subscribe(NCMD)
        node.await_status("online")
        for name in ("aliases", "array", "missing"):
            node.publish(*message(name))
        node.publish("edge-monitor/a/ping", '{"request": "1"}')
        node.expect("a/pong", 1)
        until(lambda: asked)
    assert len(asked) == 1
    assert b"Node Control/Rebirth" in asked[0].payload and not asked[0].retain
