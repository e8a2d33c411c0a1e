"""Messages as gateways send them, in; samples, out."""

import json
import math
import random
import struct
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import gateways
from lab.parts import Client, Daemon
from lab.plant import play
from support.line import Aligned
from support.press import MACHINE, START, bundle, make_recording

from edge_monitor.config.bundle import Input, read_bundle
from edge_monitor.config.machine import Sensor, load_machine
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.decoders import guess_format
from edge_monitor.payloads.entries import Mark, Samples
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.source import Source
from edge_monitor.recordings.read import read_recording

MS, ISO = int(START * 1000), "2026-01-01T00:00:00.0000000Z"


def asset(format, **settings):
    return msgspec.convert({"format": format, "topics": ["gw/#"], **settings}, Asset)


def read(format, *payloads, topic="gw/P", complain=print, **settings):
    """(sensor, seconds from the start, values), with None for a missing one."""
    source, result = Source("a", MACHINE, asset(format, **settings), complain), []
    for payload in payloads:
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        for entry in source.read(topic, data, START + 9):
            if isinstance(entry, Mark):
                result.append(("cycle", round(entry.t - START, 3), []))
            elif isinstance(entry, Samples):
                block = np.frombuffer(entry.block, np.float32)
                values = [None if math.isnan(value) else value for value in block]
                result.append((entry.sensor, round(entry.t - START, 3), values))
    return result


def kepware(*rows):
    return {
        "timestamp": MS,
        "values": [{"id": i, "v": v, "q": q, "t": MS + t} for i, v, q, t in rows],
    }


@pytest.mark.parametrize(
    ("format", "payload", "samples"),
    [
        (
            "kepware",
            kepware(
                ("P", 3, True, 20), ("T", 9, False, 5), ("P", 1, True, 0), ("P", "2", True, 10)
            ),
            [("P", 0, [1, 2, 3]), ("T", 0.005, [None])],
        ),
        (
            "kepware",
            kepware(("P", 1, True, 0), ("P", 2, True, 70)),
            [("P", 0, [1]), ("P", 0.07, [2])],
        ),
        ("kepware", kepware(), []),
        (
            "telegraf",
            {"name": "m", "fields": {"T": 1, "x": 2}, "timestamp": START},
            [("T", 0, [1])],
        ),
        (
            "telegraf",
            {"metrics": [{"fields": {"T": n}, "timestamp": START + n} for n in (0, 1)]},
            [("T", 0, [0]), ("T", 1, [1])],
        ),
        (
            "siemens",
            {
                "vals": [
                    {"id": "P", "val": 1, "ts": ISO, "qc": 2},
                    {"id": "F", "val": 1, "ts": ISO, "qc": 1},
                ]
            },
            [("P", 0, [1]), ("F", 0, [None])],
        ),
        (
            "siemens",
            {"records": [{"ts": ISO, "vals": [{"id": "P", "val": [1, 2]}]}]},
            [("P", 0, [1, 2])],
        ),
        (
            "opcua",
            {
                "Messages": [
                    {
                        "Payload": {
                            "P": {
                                "Value": {"Type": 10, "Body": 1},
                                "SourceTimestamp": "2026-01-01T01:00:00+01:00",
                            },
                            "F": {"StatusCode": {"Code": 0x80000000, "Symbol": "Bad"}},
                            "T": {"Value": 5, "StatusCode": 0x40000000, "SourceTimestamp": ISO},
                        }
                    }
                ]
            },
            [("P", 0, [1]), ("F", 0, [None]), ("T", 0, [None])],
        ),
        ("opcua", [{"Timestamp": ISO, "Payload": {"P": 4}}], [("P", 0, [4])]),
        (
            "neuron",
            {"timestamp": MS, "values": {"P": 1}, "errors": {"F": 3002}},
            [("P", 0, [1]), ("F", 0, [None])],
        ),
        ("umh", {"timestamp_ms": MS, "value": True}, [("P", 0, [1])]),
        ("umh", b'{"timestamp_ms": %d, "value": NaN}' % MS, [("P", 0, [None])]),
        (
            "influx",
            b'# note\r\nmy\\ rig,at=a\\,b note="x, P=9 \\"y",P=1.5,F=-2i,T=true '
            b"1767225600000000000\r\n\r\n",
            [("P", 0, [1.5]), ("F", 0, [-2]), ("T", 0, [1])],
        ),
        ("influx", b"rig P=7u", [("P", 9, [7])]),
        ("number", b" 1.5e2\n", [("P", 9, [150])]),
        ("float32", struct.pack("<d3f", START, 0, 1.5, math.nan), [("P", 0, [1.5, None])]),
    ],
)
def test_each_format(format, payload, samples):
    assert read(format, payload) == samples


def test_a_mapping_of_ones_own_with_tags_scale_and_offset():
    mapping = {"rows": "d.points", "name": "{unit.id}/{ch}", "value": "raw", "time": "at"}
    mapping |= {"time_unit": "us", "quality": "state", "good": ["OK"]}
    points = [{"ch": 1, "raw": 800, "state": "OK"}, {"ch": 2, "raw": 5, "state": "?"}, {"ch": 3}]
    tags = {"1": {"sensor": "T", "scale": 0.1, "offset": -40}, "2": "F"}
    message = {"at": MS * 1000, "unit": {"id": "a"}, "d": {"points": points}}
    settings = {"mapping": mapping, "tags": tags, "prefix": "{asset}/"}
    assert read("json", message, **settings) == [("T", 0, [40]), ("F", 0, [None])]
    assert read("json", message | {"unit": {"id": "b"}}, **settings) == []


def test_line_protocol_can_be_told_apart_by_its_tags():
    lines = b"T,unit=a value=1 1767225600\nT,unit=b value=2 1767225600"
    mapping = {"name": "{tags.unit}.{name}", "time_unit": "s"}
    assert read("influx", lines, mapping=mapping, prefix="b.") == [("T", 0, [2])]


@pytest.mark.parametrize(
    ("values", "step", "marks"),
    [([0, 1, 1, 0, 1], 1, [1, 4]), ([7, 7, 8, 8], 1, [0, 2]), ([1, 1], 20, [0, 20])],
)
def test_a_flag_a_counter_or_an_event_marks_cycles(values, step, marks):
    messages = [kepware(("Go", value, True, 1000 * step * n)) for n, value in enumerate(values)]
    assert [t for _, t, _ in read("kepware", *messages, tags={"Go": "cycle"})] == marks


def test_a_counter_whose_readings_come_out_of_order_marks_each_cycle_once():
    seconds = [*range(18), 20, 18, 19, *range(21, 41)]
    messages = [kepware(("Go", 1 + second // 20, True, 1000 * second)) for second in seconds]
    assert [t for _, t, _ in read("kepware", *messages, tags={"Go": "cycle"})] == [0, 20, 40]


def test_a_counter_as_the_released_sample_log_remembered_it_marks_no_cycle_twice():
    source = Source("a", MACHINE, asset("kepware", tags={"Go": "cycle"}), print)
    source.recall({"=mark": struct.pack("<d?", 7, True)})
    message = kepware(("Go", 7, True, 0), ("Go", 8, True, 1000))
    entries = source.read("gw", json.dumps(message).encode(), START)
    assert [entry for entry in entries if isinstance(entry, Mark)] == [Mark("a", START + 1)]


@pytest.mark.field
@pytest.mark.parametrize(
    ("format", "payload", "cause"),
    [
        (
            "umh",
            {"timestamp_ms": START, "value": 1},
            "probably in seconds, where epoch milliseconds",
        ),
        ("telegraf", {"fields": {"P": 1}, "timestamp": MS}, "probably in milliseconds"),
        ("influx", b"rig P=1 %d" % MS, "probably in milliseconds, where epoch nanoseconds"),
        ("influx", b"rig P 1", "not line protocol"),
        ("umh", {"value": 1}, "no time at 'timestamp_ms'"),
        ("kepware", {"vals": []}, "nothing at 'values'"),
        ("siemens", {"vals": [{"id": "P", "val": 1, "ts": ISO[:-1]}]}, "has no zone"),
        ("number", b"1,5", "not a number with a decimal point"),
        ("float32", bytes(13), "13 bytes"),
    ],
)
def test_a_message_that_cannot_be_read_says_why(format, payload, cause):
    with pytest.raises(Malformed, match=cause):
        read(format, payload)


def test_whole_seconds_for_a_fast_sensor_are_called_too_coarse():
    complaints, message = (
        [],
        {"metrics": [{"fields": {"P": v}, "timestamp": START} for v in range(5)]},
    )
    read("telegraf", message, message, complain=lambda *what: complaints.append(what))
    assert [what[1] for what in complaints] == ["coarse"]
    assert "too coarse for 100 Hz" in complaints[0][2]


def changes_only(recording, lose=lambda sensor, second: False):
    rows, latest = {}, {}
    for sensor, stream in recording.streams.items():
        for n, value in enumerate(stream.ravel().tolist()):
            t = n / recording.hz(sensor)
            if value != latest.get(sensor) and not lose(sensor, t):
                rows.setdefault(int(t), []).append((sensor, value, True, round(1000 * t)))
            latest[sensor] = value
    for second in range(0, 60, 20):
        rows[second].append(("cycle", second + 1, True, 1000 * second))
    return [("gw", json.dumps(kepware(*each)).encode()) for _, each in sorted(rows.items())]


def test_a_value_that_does_not_change_is_held_for_a_bounded_time():
    recording = make_recording([0, 0, 1])
    recording.streams["P"][:] = recording.streams["P"].round()
    recording.streams["T"][:] = 40
    intake = Aligned({"a": (bundle(), asset("kepware", hold=30))})
    intake.receive(changes_only(recording))
    first, second = intake.out["a"]
    for got, stream in zip(first.streams, recording.streams.values(), strict=True):
        np.testing.assert_array_equal(got.samples(), stream[0])
    assert np.isfinite(second.streams[2].samples()).tolist() == [True] * 11 + [False] * 9


def test_no_value_is_held_past_the_moment_when_the_gateway_fell_silent():
    intake = Aligned({"a": (bundle(), asset("kepware"))})
    intake.receive(changes_only(make_recording([0, 0, 0]))[:12])
    for now in range(15):
        intake.tick(now)
    (window,) = intake.out["a"]
    assert [np.isfinite(stream.samples()).mean() for stream in window.streams] == [0.6] * 3


def test_a_cycle_that_begins_without_a_change_after_a_quiet_pause_is_found(press):
    levels = {0: 1.0, 3: 1.2, 7: 1.4, 12: 1.0, 16: 1.2, 20: 1.0}
    messages = []
    for start in (0, 50):
        for second in range(3 if start else 0, 21):
            level = levels[max(step for step in levels if step <= second)]
            values = {"P": 150 * level, "F": 8 * level, "T": 40 * level}
            rows = [(tag, value, True, 1000 * (start + second)) for tag, value in values.items()]
            messages.append(("gw", json.dumps(kepware(*rows)).encode()))
    intake = Aligned({"a": (read_bundle(str(press / "press.bundle")), asset("kepware"))})
    intake.receive(messages)
    for now in range(15):
        intake.tick(now)
    found = [window.span.start - START for window in intake.out["a"] if window.span.kind == "whole"]
    assert found == pytest.approx([0, 50], abs=0.1)


@cache
def sound(format):
    return [*gateways.publish_as(format, "a", make_recording([0]), START, 10)][:30]


@pytest.mark.parametrize("format", gateways.FORMATS)
@given(seed=st.integers(0, 10**6))
def test_damaged_messages_are_refused_or_read_and_never_crash(format, seed):
    settings = msgspec.toml.decode(gateways.settings(format), type=Asset)
    rng, intake = random.Random(seed), Aligned({"a": (bundle(), settings)})
    for topic, payload in sound(format):
        damaged = bytearray(payload)
        for _ in range(rng.randrange(3)):
            at, junk = (
                rng.randrange(len(damaged)),
                rng.choice([b"[]", b"{}", b"null", b"9" * 400, b"e"]),
            )
            damaged[at : at + rng.randrange(4)] = rng.choice([junk, rng.randbytes(1)])
        intake.receive([(topic, bytes(damaged))])
    assert "bug" not in intake.intake.drops.totals()


@pytest.mark.parametrize("format", [each for each in gateways.FORMATS if each != "telegraf"])
def test_each_format_is_recognized(format):
    """The lab's Telegraf writes milliseconds, which takes a mapping."""
    assert guess_format(*sound(format)[0]) == format


def test_the_same_real_cycles_give_the_same_states_in_every_format(data, broker, tmp_path):
    machine = load_machine("uci-rig")
    recording = read_recording(data / "uci-hydraulic-100hz", machine).take(np.array([0, 5]))
    daemon = Daemon(tmp_path, broker.port, {})
    with daemon.config.open("a") as config:
        for format in gateways.FORMATS:
            config.write(f'[assets.{format}]\nmodel = "uci-rig"\n{gateways.settings(format)}')
    with daemon, Client(broker.port) as client:
        client.await_status("online")
        for format in gateways.FORMATS:
            play(broker.port, format, gateways.publish_as(format, format, recording, START))
        heard = {format: client.expect(f"{format}/diagnosis", 2) for format in gateways.FORMATS}
    components = machine.components.items()
    truth = [
        {n: c.states[i].name for (n, c), i in zip(components, row, strict=True)}
        for row in recording.labels
    ]
    for format, diagnoses in heard.items():
        assert [{n: v["state"] for n, v in d["components"].items()} for d in diagnoses] == truth, (
            format
        )
        assert [d["status"] for d in diagnoses] == ["ok", "ok"], format


def test_a_few_stale_or_impossible_times_cost_no_cycle():
    recording = make_recording([0, 0, 0])
    machine = msgspec.structs.replace(
        MACHINE, sensors=MACHINE.sensors | dict.fromkeys("UV", Sensor(1))
    )
    model, messages = bundle(machine=machine), changes_only(recording)
    model.manifest.inputs.extend(Input(name, 20, 0, 1) for name in "UV")
    stale = kepware(
        ("U", 1, False, -MS), ("V", 1, False, -MS), ("T", 1, False, -2 * MS), ("T", 9, True, 9500)
    )
    intake = Aligned({"a": (model, asset("kepware"))})
    intake.receive([*messages[:10], ("gw", json.dumps(stale).encode()), *messages[10:]])
    np.testing.assert_array_equal(
        intake.out["a"][0].streams[0].samples(), recording.streams["P"][0]
    )
