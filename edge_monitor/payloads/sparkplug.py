"""Sparkplug B, as a listener: it follows births, aliases, deaths and the sequence of each node.

A birth names a node's metrics, and gives their types and aliases. Later messages may carry only
the aliases. Whenever these are unknown or messages have been missed, a new birth is asked for.
"""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from edge_monitor.config.formats import Mapping
from edge_monitor.payloads.decoder import Decoded, RowDecoder
from edge_monitor.payloads.limits import Malformed, check_time
from edge_monitor.payloads.sparkplug_schema import (
    ARRAYS,
    BOOLEAN,
    GOOD_QUALITY,
    SIGNED_BITS,
    Payload,
)

NAMESPACE = "spBv1.0"
KINDS = {"NBIRTH", "DBIRTH", "NDATA", "DDATA", "NDEATH", "DDEATH"}
ALL_DEVICES = "+"
SEQ_MODULUS = 256
MAX_DEFINED = 100_000  # This many metrics of one node are remembered.

# A metric's tag and data type, by its device and its alias or name.
Defined = dict[tuple[str, int | str], tuple[str, int]]
Aliases = dict[tuple[str, str], Defined]  # The keys are a group and a node.


@dataclass
class Node:
    devices: set[str] = field(default_factory=set)  # These belong to the asset.
    born: bool = False  # All that it has said since its birth has been understood.
    session: int | None = None  # Its bdSeq tells the death of this life from an earlier one's.
    seq: int | None = None
    defined: Defined = field(default_factory=dict)


class Sparkplug(RowDecoder):
    def __init__(self, mapping: Mapping, filters: list[str]) -> None:
        self._nodes: dict[tuple[str, str], Node] = {}
        for topic in filters:
            _, group, _, name, *device = topic.replace("#", ALL_DEVICES).split("/")
            node = self._nodes.setdefault((group, name), Node())
            node.devices.update(device or [ALL_DEVICES])
        # All that a node says is needed, since its devices share one sequence.
        whole_nodes = [f"{NAMESPACE}/{group}/+/{name}/#" for group, name in self._nodes]
        super().__init__(mapping, whole_nodes)
        # These two are news until a message has been decoded to its end.
        self._lost = False
        self._aliases_changed = False

    def recognizes(self, topic: str, payload: bytes) -> bool:
        return topic.startswith(f"{NAMESPACE}/")

    def recall(self, memory: bytes) -> None:
        """The aliases serve for what was queued during a restart, until the next birth."""
        for key, defined in msgspec.msgpack.decode(memory, type=Aliases).items():
            if key in self._nodes:
                self._nodes[key].defined = defined

    def decode(self, topic: str, payload: bytes, arrival: float) -> Decoded:
        _, group, kind, name, *rest = topic.split("/")
        if kind not in KINDS:
            return Decoded([])
        try:
            message = Payload.FromString(payload)
        except DecodeError:
            raise Malformed("not a Sparkplug B payload") from None

        node = self._nodes[group, name]
        device = rest[0] if rest else ""
        decoded = Decoded([])
        if kind == "NDEATH":
            self._note_death(node, message)
        elif self._follow_sequence(node, kind, message):
            if device in node.devices or ALL_DEVICES in node.devices:
                is_birth = kind in ("NBIRTH", "DBIRTH")
                self._aliases_changed = self._aliases_changed or is_birth
                self._lost = self._lost or kind == "DDEATH"
                decoded = _read_metrics(node, device, is_birth, message, arrival)
            if not node.born:
                decoded.ask_for_birth_on = f"{NAMESPACE}/{group}/NCMD/{name}"

        decoded.lost = self._lost
        self._lost = False
        if self._aliases_changed:
            aliases = {key: each.defined for key, each in self._nodes.items()}
            decoded.memory = msgspec.msgpack.encode(aliases)
            self._aliases_changed = False
        return decoded

    def _note_death(self, node: Node, message: Any) -> None:
        if node.session is None or _session_of(message) in (None, node.session):
            node.born = False
            node.defined.clear()  # Its next life may have other aliases.
            self._lost = True

    def _follow_sequence(self, node: Node, kind: str, message: Any) -> bool:
        """Returns whether the message is new, and not the last one again."""
        if kind == "NBIRTH":
            node.born = True
            node.session = _session_of(message)
            node.defined.clear()
            self._aliases_changed = True
            self._lost = True
        elif node.seq is None:
            self._lost = True
        elif message.HasField("seq"):
            step = (message.seq - node.seq) % SEQ_MODULUS
            if step == 0:
                return False
            if step > 1:
                node.born = False
                self._lost = True
        node.seq = message.seq
        return True


def rebirth_request(wall: float) -> bytes:
    metric = {"name": "Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": True}
    return bytes(Payload(timestamp=int(wall * 1000), metrics=[metric]).SerializeToString())


def _read_metrics(node: Node, device: str, is_birth: bool, message: Any, arrival: float) -> Decoded:
    prefix = f"{device}/" if device and device not in node.devices else ""
    defined = node.defined
    sent = message.timestamp
    rows: list[tuple[float, str, Any]] = []
    stored_until = 0.0
    for metric in message.metrics:
        name = metric.name
        if type(name) is not str:
            raise Malformed("a metric's name is not UTF-8")
        if is_birth and len(defined) < MAX_DEFINED:
            defined[device, name] = (prefix + name, metric.datatype)
            if metric.HasField("alias"):
                defined[device, metric.alias] = defined[device, name]
        known = defined.get((device, name or metric.alias))
        if not known:
            node.born = False
            if not _explains_itself(metric):
                continue
            known = (prefix + name, metric.datatype)
        stamp = metric.timestamp or sent
        if stamp and not rows:
            check_time(stamp, "ms")
        t = stamp / 1000 or arrival
        if metric.is_historical and t > stored_until:
            stored_until = t
        tag, datatype = known
        rows.append((t, tag, _value(metric, datatype)))
    if stored_until:
        return Decoded(rows, stored_until=stored_until, sent=sent / 1000 or arrival)
    return Decoded(rows, needs_birth=not rows and bool(message.metrics))


def _explains_itself(metric: Any) -> bool:
    """With no type to go by, an integer's sign and an array's layout cannot be told."""
    is_float = metric.WhichOneof("value") in ("float_value", "double_value")
    return bool(metric.name and (metric.datatype or is_float))


def _session_of(message: Any) -> int | None:
    for metric in message.metrics:
        if metric.name == "bdSeq":
            return int(metric.long_value or metric.int_value)
    return None


def _value(metric: Any, datatype: int) -> Any:
    holder = metric.WhichOneof("value")
    if not holder or metric.is_null:
        return None
    value = getattr(metric, holder)
    good = not metric.HasField("properties") or _has_good_quality(metric.properties)
    if holder == "bytes_value":
        return _array(value, datatype, good)
    if not good:
        return None
    if type(value) is int and datatype in SIGNED_BITS:  # It is sent as if it were unsigned.
        half = 1 << (SIGNED_BITS[datatype] - 1)
        return (value + half) % (2 * half) - half
    return value


def _has_good_quality(properties: Any) -> bool:
    return all(
        (value.int_value or value.long_value) == GOOD_QUALITY
        for key, value in zip(properties.keys, properties.values, strict=False)
        if key == "Quality"
    )


def _array(content: bytes, datatype: int, good: bool) -> Any:
    item = ARRAYS.get(datatype)
    if item is None or len(content) % item.itemsize:
        return None
    if not good:
        return [None] * (len(content) // item.itemsize)
    return np.frombuffer(content, item)
