"""InfluxDB line protocol: `measurement,tag=a field=1.5,other=2i 1767225600000000000`."""

import re
from functools import lru_cache

from edge_monitor.config.formats import Mapping, split_name
from edge_monitor.payloads.decoder import Decoded, Row, RowDecoder
from edge_monitor.payloads.limits import PER_SECOND, Malformed, check_time

SERIES = r"(?:[^\\ \n]++|\\.)++"  # The measurement with its tags.
KEY = r"(?:[^\\ ,=\n]++|\\.)++"
TEXT = r'"(?:[^"\\]++|\\.)*+"'
VALUE = rf"{TEXT}|[^ ,\r\n]++"
MORE_FIELDS = rf"(?:,{KEY}=(?:{VALUE}))*+"
STAMP = r"-?\d{1,19}"
# The first field has groups of its own, since most lines have no other.
POINT = rf"({SERIES}) ({KEY})=({VALUE})({MORE_FIELDS})(?: ({STAMP}))?[ \r]*$"
COMMENT = r"#.*"
ANYTHING_ELSE = r"(\S.*)"
LINE = re.compile(rf"^[ \t]*+(?:{COMMENT}|{POINT}|{ANYTHING_ELSE})", re.MULTILINE)
FIELD = re.compile(rf",({KEY})=({VALUE})")

WORDS = dict.fromkeys(["t", "T", "true", "True", "TRUE"], 1.0)
WORDS |= dict.fromkeys(["f", "F", "false", "False", "FALSE"], 0.0)


class LineProtocol(RowDecoder):
    def __init__(self, mapping: Mapping, filters: list[str]) -> None:
        super().__init__(mapping, filters)
        self._unit = mapping.time_unit or "ns"
        self._name = split_name(mapping.name or "{key}")
        self._tag = lru_cache(4096)(self._make_tag)

    def decode(self, topic: str, payload: bytes, arrival: float) -> Decoded:
        rows: list[Row] = []
        per_second = PER_SECOND[self._unit]
        tag = self._tag
        unit_checked = False
        for series, key, value, more, stamp, bad in LINE.findall(payload.decode(errors="replace")):
            if bad:
                raise Malformed(f"not line protocol: {bad[:80]!r}")
            if not series:
                continue  # The line is a comment.
            if stamp and not unit_checked:
                check_time(int(stamp), self._unit)
                unit_checked = True
            t = int(stamp) / per_second if stamp else arrival
            rows.append((t, tag(topic, series, key), _number(value)))
            if more:
                for key, value in FIELD.findall(more):
                    rows.append((t, tag(topic, series, key), _number(value)))
        return Decoded(rows)

    def _make_tag(self, topic: str, series: str, key: str) -> str:
        measurement, *pairs = re.findall(r"(?:[^\\,]|\\.)+", series) or [""]
        fields = {"topic": topic, "name": _unescape(measurement), "key": _unescape(key)}
        for pair in pairs:
            sides = re.split(r"(?<!\\)=", pair, maxsplit=1)
            fields[f"tags.{_unescape(sides[0])}"] = _unescape(sides[-1])
        return "".join(part.text + fields.get(part.field, "") for part in self._name)


def _unescape(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text)


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("iu"))
    except ValueError:
        return WORDS.get(text)
