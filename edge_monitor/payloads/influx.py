"""InfluxDB line protocol: `measurement,tag=a field=1.5,other=2i 1767225600000000000`."""

import re
from functools import lru_cache

from edge_monitor.config.formats import Mapping
from edge_monitor.payloads.limits import PER_SECOND, Malformed, check_time
from edge_monitor.payloads.rows import Row

TEXT = r'"(?:[^"\\]++|\\.)*+"'
KEY = r"(?:[^\\ ,=\n]++|\\.)++"
VALUE = rf"{TEXT}|[^ ,\r\n]++"
# The first field has groups of its own, since most lines have no other.
LINE = re.compile(
    rf"^[ \t]*+(?:#.*|((?:[^\\ \n]++|\\.)++) ({KEY})=({VALUE})((?:,{KEY}=(?:{VALUE}))*+)"
    r"(?: (-?\d{1,19}))?[ \r]*$|(\S.*))",
    re.MULTILINE,
)
FIELD = re.compile(rf",({KEY})=({VALUE})")
WORDS = dict.fromkeys(["t", "T", "true", "True", "TRUE"], 1.0)
WORDS |= dict.fromkeys(["f", "F", "false", "False", "FALSE"], 0.0)


class LineProtocol:
    def __init__(self, mapping: Mapping) -> None:
        self._unit, self._template = mapping.time_unit or "ns", mapping.name or "{key}"
        self._tag = lru_cache(4096)(self._name)

    def __call__(self, topic: str, payload: bytes, arrival: float) -> list[Row]:
        rows: list[Row] = []
        per_second, tag, checked = PER_SECOND[self._unit], self._tag, False
        for series, key, value, more, stamp, bad in LINE.findall(payload.decode(errors="replace")):
            if bad:
                raise Malformed(f"not line protocol: {bad[:80]!r}")
            if not series:
                continue
            if stamp and not checked:
                check_time(int(stamp), self._unit)
                checked = True
            t = int(stamp) / per_second if stamp else arrival
            rows.append((t, tag(topic, series, key), _number(value)))
            if more:
                rows += [(t, tag(topic, series, k), _number(v)) for k, v in FIELD.findall(more)]
        return rows

    def _name(self, topic: str, series: str, key: str) -> str:
        measurement, *pairs = re.findall(r"(?:[^\\,]|\\.)+", series) or [""]
        tags = [re.split(r"(?<!\\)=", pair, maxsplit=1) for pair in pairs]
        fields = {f"tags.{_plain(tag[0])}": _plain(tag[-1]) for tag in tags}
        fields |= {"topic": topic, "name": _plain(measurement), "key": _plain(key)}
        return re.sub(r"\{(.*?)\}", lambda field: fields.get(field[1], ""), self._template)


def _plain(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text)


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("iu"))
    except ValueError:
        return WORDS.get(text)
