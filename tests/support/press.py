"""A made-up machine with short cycles at three rates, so that tests need no download."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import tomli

from edge_monitor.config.bundle import Bundle, Input, Manifest
from edge_monitor.config.machine import Machine, Windowing
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages

DESCRIPTION = """
name = "press"
window = { seconds = 20 }

[sensors]
P = { hz = 100, unit = "bar" }
F = { hz = 10, unit = "l/min" }
T = { hz = 1, unit = "C" }

[components.seal]
states = [
    { name = "tight", label = 0, severity = "ok" },
    { name = "worn", label = 1, severity = "warning", advice = "Order a seal." },
    { name = "blown", label = 2, severity = "critical", advice = "Replace the seal." },
]
"""
MACHINE = msgspec.convert(tomli.loads(DESCRIPTION), Machine)
SECONDS = 20
START = 1_767_225_600.0


def bundle(points=(2000, 200, 20), machine=MACHINE):
    """Enough of one for the aligner. It has no template, so its cycles are cut at the marks."""
    inputs = [Input(name, n, 0.0, 1.0) for name, n in zip("PFT", points, strict=True)]
    manifest = Manifest(
        machine=machine, architecture="", inputs=inputs, simulated=True, training={}
    )
    return Bundle(manifest, b"", b"", {})


SLIDING = bundle((600, 60, 6), msgspec.structs.replace(MACHINE, window=Windowing(6, 1)))


def message(sensor, t, **fields):
    return (t, sensor, json.dumps({"t": t, **fields}).encode())


def restamp(messages, shift):
    """Move each sensor message by `shift(sensor)` seconds."""
    moved = []
    for due, sensor, payload in messages:
        fields = json.loads(payload)
        fields["t"] += 0 if sensor == "cycle" else shift(sensor)
        moved.append((due, sensor, json.dumps(fields).encode()))
    return moved


def make_recording(states, seed=0):
    rng, wear = np.random.default_rng(seed), np.array(states)[:, None]
    streams = {}
    for name, level, loss in (("P", 150, -10), ("F", 8, 1), ("T", 40, 3)):
        t = np.arange(SECONDS * MACHINE.sensors[name].hz) / MACHINE.sensors[name].hz
        load = np.digitize(t, [3, 7, 12, 16]) % 3
        noise = rng.normal(0, abs(loss) / 20, (len(states), len(t)))
        streams[name] = (level * (1 + 0.2 * load) + loss * wear + noise).round(3).astype(np.float32)
    return Recording(SECONDS, streams, wear, simulated=True)


def traffic(recording, start=START, singly=False, marks=True):
    """(due time, sensor, payload) for the whole recording."""
    return [
        message
        for cycle in range(len(recording))
        for message in cycle_messages(
            recording, cycle, start + cycle * SECONDS, MACHINE, marks, singly
        )
    ]


def cycles(*wear, after=0):
    return traffic(make_recording(wear), START + SECONDS * after)


def altered(count, change):
    """Healthy cycles, after a change to each sensor's (cycle, sample) array."""
    recording = make_recording([0] * count)
    streams = {name: change(x).astype("f") for name, x in recording.streams.items()}
    return replace(recording, streams=streams)


def unfamiliar(count):
    """Every sensor is so noisy that the seal is unknown."""
    rng = np.random.default_rng(0)
    return altered(count, lambda x: x + rng.normal(0, x.mean() / 20, x.shape))
