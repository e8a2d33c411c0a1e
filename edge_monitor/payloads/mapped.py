"""Any JSON, read by a mapping."""

from datetime import datetime
from functools import lru_cache

import msgspec

from edge_monitor.config.formats import Mapping, split_name, split_paths
from edge_monitor.payloads.decoder import Decoded, Row, RowDecoder, read_json
from edge_monitor.payloads.json_rows import Column, JsonRows
from edge_monitor.payloads.limits import PER_SECOND, Malformed, check_time
from edge_monitor.payloads.values import as_number

DEFAULT_GOOD: list[bool | int | str] = [True, "good", "Good", "GOOD"]
MAX_STAMP_LENGTH = 64

_any_json = msgspec.json.Decoder()


class MappedJson(RowDecoder):
    def __init__(self, mapping: Mapping, filters: list[str]) -> None:
        super().__init__(mapping, filters)
        self._mapping = mapping
        self._unit = mapping.time_unit or "s"
        self._rows = mapping.rows.split(".") if mapping.rows else []
        self._bad_rows = split_paths(mapping.bad_rows)
        self._value = split_paths(mapping.value)
        self._time = split_paths(mapping.time)
        self._quality = split_paths(mapping.quality)
        self._good = [None, *(mapping.good or DEFAULT_GOOD)]  # An absent quality is good.
        name = mapping.name or ("{key}" if "*" in self._rows else "{topic}")
        self._name = [(text, field, split_paths(field)) for text, field in split_name(name)]

    def recognizes(self, topic: str, payload: bytes) -> bool:
        # A mapping that asks for no time would fit nearly any JSON.
        return bool(self._time) and super().recognizes(topic, payload)

    def decode(self, topic: str, payload: bytes, arrival: float) -> Decoded:
        message = read_json(payload, _any_json)
        found = JsonRows(message, self._rows)
        if self._rows and not found.reached:
            raise Malformed(f"it has nothing at {self._mapping.rows!r}; is the format right?")
        rows = self._label(found, self._values(found), topic, arrival)
        for path in self._bad_rows:
            bad = JsonRows(message, path)
            rows += self._label(bad, [None] * len(bad.rows), topic, arrival)
        return Decoded(rows)

    def _values(self, found: JsonRows) -> Column:
        values = found.rows
        if self._value:
            values = found.column(self._value, inherited=False)
            if None in values:  # A row that is no object is itself the value.
                pairs = zip(values, found.rows, strict=True)
                values = [value if type(row) is dict else row for value, row in pairs]
        if self._quality and values:
            good = self._good
            qualities = found.column(self._quality)
            all_good = qualities[0] in good and qualities.count(qualities[0]) == len(qualities)
            if not all_good:
                pairs = zip(values, qualities, strict=True)
                values = [value if quality in good else None for value, quality in pairs]
        return values

    def _label(self, found: JsonRows, values: Column, topic: str, arrival: float) -> list[Row]:
        """Give each value its time and its tag."""
        if not values:
            return []
        times = self._times(found.column(self._time)) if self._time else [arrival] * len(values)
        return [*zip(times, self._tags(found, topic), values, strict=True)]

    def _tags(self, found: JsonRows, topic: str) -> Column:
        """The tags grow by one part of `mapping.name` at a time."""
        tags: Column = []
        for text, field, paths in self._name:
            if field == "key" and (keys := found.keys):
                parts = keys
            elif field == "topic":
                parts = [topic] * len(found.rows)
            elif field:
                parts = [*map(str, found.column(paths))]
            else:
                parts = [""] * len(found.rows)
            if tags or text:
                pairs = zip(tags or [""] * len(parts), parts, strict=True)
                parts = [f"{tag}{text}{part}" for tag, part in pairs]
            tags = parts
        return tags

    def _times(self, stamps: Column) -> list[float]:
        if None in stamps:  # A bad field of OPC UA has no time, and so takes a neighbour's.
            if stamps.count(None) == len(stamps):
                raise Malformed(f"it has no time at {self._mapping.time!r}")
            other = next(stamp for stamp in stamps if stamp is not None)
            stamps = [other if stamp is None else stamp for stamp in stamps]
        per_second = PER_SECOND[self._unit]
        try:
            times = [stamp / per_second for stamp in stamps]
        except (TypeError, OverflowError):  # They are not all numbers.
            texts = [*map(str, stamps)]
            known = {
                text: _parse_time(text[:MAX_STAMP_LENGTH], self._unit)
                for text in dict.fromkeys(texts)
            }
            return [*map(known.__getitem__, texts)]
        check_time(max(stamps[0], stamps[-1]), self._unit)
        return times


@lru_cache(4096)
def _parse_time(text: str, unit: str) -> float:
    if ":" not in text:
        number = as_number(text)
        check_time(number, unit)
        return number / PER_SECOND[unit]
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Malformed(f"{text!r} is not a time in ISO 8601") from None
    if not moment.tzinfo:
        raise Malformed(f"the time {text!r} has no zone; have the gateway write UTC, with a Z")
    return moment.timestamp()
