"""A recording as each kind of gateway would publish it, and the configuration that reads that."""

import json
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Final

import numpy as np

from edge_monitor.payloads.sparkplug_schema import Payload
from edge_monitor.recordings.numbers import as_written
from edge_monitor.recordings.recording import Recording

Sample = tuple[float, str, float]  # It has a time, a sensor and a value.
TIME: Final = 0
SENSOR: Final = 1
Messages = Iterator[tuple[str, bytes]]

SPARKPLUG_FLOAT = 9


def _json(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def _ms(t: float) -> int:
    return round(t * 1000)


def _iso(t: float) -> str:
    return datetime.fromtimestamp(t, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f0Z")


def _by(samples: list[Sample], field: int) -> dict[Any, list[Sample]]:
    groups: dict[Any, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample[field], []).append(sample)
    return groups


def _native(topic: str, samples: list[Sample]) -> Messages:
    for sensor, block in _by(samples, SENSOR).items():
        values = [v for *_, v in block]
        yield (
            f"{topic}/{sensor}",
            _json({"t": block[0][TIME], "v": values if values[1:] else values[0]}),
        )


def _float32(topic: str, samples: list[Sample]) -> Messages:
    for sensor, block in _by(samples, SENSOR).items():
        values = np.array([v for *_, v in block], "<f4").tobytes()
        yield f"{topic}/{sensor}", struct.pack("<df", block[0][TIME], 0) + values


def _kepware(topic: str, samples: list[Sample]) -> Messages:
    rows = [{"id": f"Line.PLC.{s}", "v": v, "q": True, "t": _ms(t)} for t, s, v in samples]
    yield topic, _json({"timestamp": _ms(samples[-1][TIME]), "values": rows[::-1]})


def _telegraf(topic: str, samples: list[Sample]) -> Messages:
    metrics = [
        {
            "name": "opcua",
            "tags": {"host": "gw"},
            "fields": {s: v for _, s, v in row},
            "timestamp": _ms(t),
        }
        for t, row in _by(samples, TIME).items()
    ]
    yield topic, _json({"metrics": metrics} if metrics[1:] else metrics[0])


def _siemens(topic: str, samples: list[Sample]) -> Messages:
    rows = [{"id": s, "val": v, "ts": _iso(t), "qc": 3} for t, s, v in samples]
    yield topic, _json({"seq": 1, "vals": rows})


def _opcua(topic: str, samples: list[Sample]) -> Messages:
    messages = [
        {"Payload": {s: {"Value": v, "SourceTimestamp": _iso(t)} for _, s, v in row}}
        for t, row in _by(samples, TIME).items()
    ]
    yield topic, _json({"MessageType": "ua-data", "Messages": messages})


def _neuron(topic: str, samples: list[Sample]) -> Messages:
    for t, row in _by(samples, TIME).items():
        values = {s: v for _, s, v in row}
        yield topic, _json({"timestamp": _ms(t), "node": "plc", "values": values, "errors": {}})


def _umh(topic: str, samples: list[Sample]) -> Messages:
    for t, sensor, value in samples:
        yield f"{topic}/{sensor}", _json({"timestamp_ms": _ms(t), "value": value})


def _influx(topic: str, samples: list[Sample]) -> Messages:
    lines = [
        f"rig,host=gw {','.join(f'{s}={v}' for _, s, v in row)} {_ms(t) * 10**6}"
        for t, row in _by(samples, TIME).items()
    ]
    yield topic, "\n".join(lines).encode()


class _Sparkplug:
    def __init__(self, sensors: list[str]) -> None:
        self._aliases = {sensor: n for n, sensor in enumerate(sensors, 1)}
        self._seq = 0

    def __call__(self, topic: str, samples: list[Sample]) -> Messages:
        node = topic.rpartition("/")[2]
        now = _ms(samples[0][TIME])
        if not self._seq:
            born = [
                {"name": s, "alias": n, "datatype": SPARKPLUG_FLOAT, "is_null": True}
                for s, n in self._aliases.items()
            ]
            birth = Payload(timestamp=now - 1000, seq=0, metrics=born)
            yield f"spBv1.0/plant/NBIRTH/{node}", birth.SerializeToString()
        self._seq += 1
        metrics = [
            {"alias": self._aliases[s], "timestamp": _ms(t), "float_value": v}
            for t, s, v in samples
        ]
        data = Payload(timestamp=now, seq=self._seq % 256, metrics=metrics)
        yield f"spBv1.0/plant/NDATA/{node}", data.SerializeToString()


ENCODERS: dict[str, Callable[[str, list[Sample]], Messages]] = {
    "native": _native,
    "float32": _float32,
    "kepware": _kepware,
    "telegraf": _telegraf,
    "siemens": _siemens,
    "opcua": _opcua,
    "neuron": _neuron,
    "umh": _umh,
    "influx": _influx,
}
FORMATS = [*ENCODERS, "sparkplug"]


def settings(format: str) -> str:
    """The lines of an asset's table."""
    topic = "spBv1.0/plant/+/{asset}" if format == "sparkplug" else "plant/{asset}/#"
    more = {"kepware": 'prefix = "Line.PLC."', "telegraf": 'mapping.time_unit = "ms"'}
    return f'format = "{format}"\ntopics = ["{topic}"]\n{more.get(format, "")}\n'


def publish_as(
    format: str, asset: str, recording: Recording, start: float, per_second: int = 1
) -> Messages:
    """The samples of each 1 / `per_second` s go together, as far as the format allows."""
    encode = ENCODERS.get(format) or _Sparkplug([*recording.streams])
    for cycle in range(len(recording)):
        batches: dict[int, list[Sample]] = {}
        for sensor, stream in recording.streams.items():
            hz = recording.hz(sensor)
            origin = start + cycle * recording.seconds
            for n, value in enumerate(as_written(stream[cycle])):
                batch = batches.setdefault(int(n * per_second / hz + 1e-6), [])
                batch.append((origin + n / hz, sensor, value))
        for _, samples in sorted(batches.items()):
            yield from encode(f"plant/{asset}", samples)
