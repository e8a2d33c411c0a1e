"""Sparkplug B, as a listener: it follows births, aliases, deaths and the sequence of each node."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError

from edge_monitor.payloads.limits import Malformed, check_time
from edge_monitor.payloads.rows import Row
from edge_monitor.payloads.sparkplug_schema import ARRAYS, BOOLEAN, GOOD, SIGNED_BITS, Payload

MAX_DEFINED = 100_000  # metrics of one node

Defined = dict[tuple[str, int | str], tuple[str, int]]  # name and type, by device and alias or name
Aliases = dict[tuple[str, str], Defined]  # by group and node


@dataclass
class Node:
    devices: set[str]  # that belong to the asset; "+" for all
    born: bool = False
    session: int | None = None  # bdSeq, which tells the death of this life from an earlier one's
    seq: int | None = None
    defined: Defined = field(default_factory=dict)


class Sparkplug:
    def __init__(
        self,
        topics: list[str],
        lost: Callable[[], None],
        want_birth: Callable[[str], None],
        complain: Callable[[str, str, str], None],
    ) -> None:
        """`lost` hears that held values may be stale, and `want_birth` gets the topic to ask on."""
        self._lost, self._want_birth, self._complain = lost, want_birth, complain
        self.changed = False  # the aliases; whoever stores them resets it
        self._nodes: dict[tuple[str, str], Node] = {}
        for topic in topics:
            _, group, _, name, *device = topic.replace("#", "+").split("/")
            self._nodes.setdefault((group, name), Node(set())).devices.update(device or ["+"])

    @property
    def filters(self) -> list[str]:
        """All that each node says, since its devices share one sequence."""
        return [f"spBv1.0/{group}/+/{name}/#" for group, name in self._nodes]

    @property
    def aliases(self) -> bytes:
        return msgspec.msgpack.encode({key: node.defined for key, node in self._nodes.items()})

    def recall(self, aliases: bytes) -> None:
        """They serve for what was queued during a restart, until the rebirth that it asks for."""
        for key, defined in msgspec.msgpack.decode(aliases, type=Aliases).items():
            if key in self._nodes:
                self._nodes[key].defined = defined

    def __call__(self, topic: str, payload: bytes, arrival: float) -> list[Row]:
        _, group, kind, name, *rest = topic.split("/")
        node, device = self._nodes[group, name], "".join(rest[:1])
        if kind[1:] not in ("BIRTH", "DATA", "DEATH"):
            return []
        try:
            message = Payload.FromString(payload)
        except DecodeError:
            raise Malformed("not a Sparkplug B payload") from None
        if kind == "NDEATH":
            if node.session is None or _session_of(message) in (None, node.session):
                node.born = False
                node.defined.clear()  # its next life may have other aliases
                self._lost()
            return []
        if kind == "NBIRTH":
            node.born, node.session = True, _session_of(message)
            node.defined.clear()
            self._lost()
        elif node.seq is None:
            self._lost()
        elif message.HasField("seq") and (step := (message.seq - node.seq) % 256) != 1:
            if not step:
                return []  # sent twice
            self._lost()
            node.born = False
        node.seq = message.seq
        ours = device in node.devices or "+" in node.devices
        self.changed |= (ours and kind.endswith("BIRTH")) or kind == "NBIRTH"
        if kind == "DDEATH" and ours:
            self._lost()
        rows = self._rows(node, device, kind.endswith("BIRTH"), message, arrival) if ours else []
        if ours and message.metrics and not rows:
            self._complain(topic, "no birth", "its aliases are unknown until the node sends births")
        if not node.born:
            self._want_birth(f"spBv1.0/{group}/NCMD/{name}")
        return rows

    def _rows(
        self, node: Node, device: str, birth: bool, message: Any, arrival: float
    ) -> list[Row]:
        prefix = f"{device}/" if device and device not in node.devices else ""
        rows, defined = list[Row](), node.defined
        for metric in message.metrics:
            name = metric.name
            if not isinstance(name, str):
                raise Malformed("a metric's name is not UTF-8")
            if birth and len(defined) < MAX_DEFINED:
                defined[device, name] = (prefix + name, metric.datatype)
                if metric.HasField("alias"):
                    defined[device, metric.alias] = defined[device, name]
            known = defined.get((device, name or metric.alias))
            if not known:
                node.born = False
                # With no type to go by, an integer's sign and an array's layout cannot be told.
                plain = metric.WhichOneof("value") in ("float_value", "double_value")
                if not name or not (metric.datatype or plain):
                    continue
                known = (prefix + name, metric.datatype)
            stamp = metric.timestamp or message.timestamp
            if stamp and not rows:
                check_time(stamp, "ms")
            rows.append((stamp / 1000 or arrival, known[0], _value(metric, known[1])))
        return rows


def rebirth_request(wall: float) -> bytes:
    metric = {"name": "Node Control/Rebirth", "datatype": BOOLEAN, "boolean_value": True}
    return bytes(Payload(timestamp=int(wall * 1000), metrics=[metric]).SerializeToString())


def _session_of(message: Any) -> int | None:
    return next((m.long_value or m.int_value for m in message.metrics if m.name == "bdSeq"), None)


def _value(metric: Any, datatype: int) -> Any:
    if metric.is_null or not (holder := metric.WhichOneof("value")):
        return None
    value, good = getattr(metric, holder), True
    if metric.HasField("properties"):
        pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
        good = all((v.int_value or v.long_value) == GOOD for key, v in pairs if key == "Quality")
    if holder == "bytes_value":
        if not (layout := ARRAYS.get(datatype)) or len(value) % int(layout[1]):
            return None
        return (
            np.frombuffer(value, f"<{layout}") if good else [None] * (len(value) // int(layout[1]))
        )
    if (bits := SIGNED_BITS.get(datatype)) and type(value) is int:  # sent as if unsigned
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return value if good else None
