"""Any JSON, read by a mapping. It works a column at a time, which is far quicker than by rows."""

import string
from datetime import datetime
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import msgspec

from edge_monitor.config.formats import Mapping, Paths
from edge_monitor.payloads.limits import PER_SECOND, Malformed, check_time
from edge_monitor.payloads.native import as_number
from edge_monitor.payloads.rows import Row, read_json

Column = list[Any]
_any = msgspec.json.Decoder()


class Found:
    """The rows of a message. `levels` has the objects at each depth and, last, the rows."""

    def __init__(self, message: object, path: list[str]) -> None:
        self.levels: list[Column] = [message if type(message) is list else [message]]
        self._counts: list[list[int]] = []  # of each object's children
        self._keys: tuple[Column, int] | None = None  # where `*` was, and at what depth
        self.reached = False  # the message has the place for rows, even if that is empty
        for step in path:
            rows, key = self.levels[-1], step.removesuffix("?")
            if step == "*":
                tables = [row if type(row) is dict else {} for row in rows]
                self._spread([*map(dict.values, tables)])
                self._keys = [*chain.from_iterable(tables)], len(self._counts)
            else:
                inner = _pick(rows, [key])
                if step != key:
                    inner = [row if i is None else i for row, i in zip(rows, inner, strict=True)]
                self.reached = inner.count(None) < len(inner)
                self._spread([() if i is None else i if type(i) is list else (i,) for i in inner])

    @property
    def keys(self) -> Column | None:
        return self._keys and self._for_each_row(*self._keys)

    def column(self, paths: list[list[str]], inherited: bool = True) -> Column:
        """Each row's field or, failing that, the nearest enclosing object's."""
        found: Column = []
        depth = len(self.levels)
        for level in reversed(self.levels) if inherited else self.levels[-1:]:
            depth -= 1
            # Most paths are for other gateways, and one look at all the keys rules them out.
            keys = _keys_in(level) if len(paths) > 1 or found else None
            for path in paths:
                if keys is None or path[0] in keys:
                    more = self._for_each_row(_pick(level, path), depth)
                    if found:
                        more = [m if f is None else f for f, m in zip(found, more, strict=True)]
                    found = more
                    if None not in found:
                        return found
        return found or [None] * len(self.levels[-1])

    def _spread(self, children: list[Any]) -> None:
        self._counts.append([*map(len, children)])
        self.levels.append([*chain.from_iterable(children)])

    def _for_each_row(self, column: Column, depth: int) -> Column:
        """From one item for each object at that depth."""
        for counts in self._counts[depth:]:
            if len(counts) == 1:
                column = column * counts[0]
            else:
                column = [*chain.from_iterable(map(repeat, column, counts))]
        return column


class MappedJson:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._unit = mapping, mapping.time_unit or "s"
        self._rows, self._bad_rows = _paths(mapping.rows) or [[]], _paths(mapping.bad_rows)
        self._value, self._time = _paths(mapping.value), _paths(mapping.time)
        self._quality = _paths(mapping.quality)
        self._good = [None, *(mapping.good or [True, "good", "Good", "GOOD"])]
        name = mapping.name or ("{key}" if "*" in self._rows[0] else "{topic}")
        parsed = string.Formatter().parse(name)
        self._name = [(text, field, _paths(field)) for text, field, _, _ in parsed]

    def __call__(self, topic: str, payload: bytes, arrival: float) -> list[Row]:
        message = read_json(payload, _any)
        found = Found(message, self._rows[0])
        if self._mapping.rows and not found.reached:
            raise Malformed(f"it has nothing at {self._mapping.rows!r}; is the format right?")
        values = found.levels[-1]
        if self._value:
            inner = found.column(self._value, inherited=False)
            if None in inner:
                inner = [i if type(v) is dict else v for i, v in zip(inner, values, strict=True)]
            values = inner
        if self._quality and values:
            good, qualities = self._good, found.column(self._quality)
            if qualities[0] not in good or qualities.count(qualities[0]) < len(qualities):
                values = [v if q in good else None for v, q in zip(values, qualities, strict=True)]
        rows = self._stamp(found, values, topic, arrival)
        for path in self._bad_rows:
            bad = Found(message, path)
            rows += self._stamp(bad, [None] * len(bad.levels[-1]), topic, arrival)
        return rows

    def _stamp(self, found: Found, values: Column, topic: str, arrival: float) -> list[Row]:
        if not values:
            return []
        times = self._times(found.column(self._time)) if self._time else [arrival] * len(values)
        return [*zip(times, self._names(found, topic), values, strict=True)]

    def _names(self, found: Found, topic: str) -> Column:
        names: Column | None = None
        for text, field, paths in self._name:
            if field == "key" and (keys := found.keys):
                parts = keys
            elif field == "topic" or not field:
                parts = [topic if field else ""] * len(found.levels[-1])
            else:
                parts = [*map(str, found.column(paths))]
            if names or text:
                pairs = zip(names or [""] * len(parts), parts, strict=True)
                parts = [f"{name}{text}{part}" for name, part in pairs]
            names = parts
        return names or []

    def _times(self, stamps: Column) -> list[float]:
        if None in stamps:  # as in a bad field of OPC UA, which then goes by its neighbours
            if stamps.count(None) == len(stamps):
                raise Malformed(f"it has no time at {self._mapping.time!r}")
            other = next(stamp for stamp in stamps if stamp is not None)
            stamps = [other if stamp is None else stamp for stamp in stamps]
        per_second = PER_SECOND[self._unit]
        try:
            times = [stamp / per_second for stamp in stamps]
        except (TypeError, OverflowError):
            texts = [*map(str, stamps)]
            known = {text: _written(text[:64], self._unit) for text in dict.fromkeys(texts)}
            times = [*map(known.__getitem__, texts)]
        else:
            check_time(max(stamps[0], stamps[-1]), self._unit)
        return times


@lru_cache(4096)
def _written(stamp: str, unit: str) -> float:
    if ":" not in stamp:
        check_time(number := as_number(stamp), unit)
        return number / PER_SECOND[unit]
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        raise Malformed(f"{stamp!r} is not a time in ISO 8601") from None
    if not moment.tzinfo:
        raise Malformed(f"the time {stamp!r} has no zone; have the gateway write UTC, with a Z")
    return moment.timestamp()


def _paths(paths: Paths | None) -> list[list[str]]:
    return [
        path.split(".") for path in ([paths] if isinstance(paths, str) else paths or []) if path
    ]


def _keys_in(level: Column) -> set[str]:
    return set().union(*[table for table in level if type(table) is dict])


def _pick(column: Column, path: list[str]) -> Column:
    for key in path:
        try:
            column = [*map(dict.get, column, repeat(key))]
        except TypeError:  # not all are objects
            column = [item.get(key) if type(item) is dict else None for item in column]
    return column
