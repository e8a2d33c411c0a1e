"""One asset's messages as blocks of its sensors' samples, whatever the format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from edge_monitor.base.errors import suggest
from edge_monitor.config.formats import Format, Mapping, Tag, with_preset
from edge_monitor.config.machine import MARK, Machine
from edge_monitor.config.settings import Asset
from edge_monitor.payloads import native
from edge_monitor.payloads.cycle_starts import CycleStarts
from edge_monitor.payloads.influx import LineProtocol
from edge_monitor.payloads.limits import LATEST_TIME, MAX_BYTES, Malformed, check_block, check_time
from edge_monitor.payloads.mapped import MappedJson
from edge_monitor.payloads.rows import Decoder, Row

if TYPE_CHECKING:
    from edge_monitor.payloads.sparkplug import Sparkplug

# In place of a sensor's name.
LOST = "?"  # messages have gone missing
MEMORY = "="  # begins the name of something that a restart must recall
ALIASES, LAST_MARK = f"{MEMORY}aliases", f"{MEMORY}mark"
MAX_TAGS = 10_000
BLOCKS = {list, np.ndarray}

# The asset, the sensor or what stands in for one, the time, the rate, and float32 samples.
Entry = tuple[str, str, float, float, bytes]


@dataclass(slots=True)
class Channel:
    """Where a tag's values go."""

    sensor: str
    hz: float
    scaling: tuple[float, float] | None
    t: float = -math.inf  # of its latest message
    latest: bytes = b""
    alike: int = 0  # different samples that have come with that time
    checked_size: int = -1
    checked_hz: float = 0.0


@dataclass(slots=True)
class Run:
    """Samples of one tag that follow one another evenly."""

    earliest: float  # that the next may come
    slack: float
    step: float
    end: float
    values: list[Any]


class Source:
    def __init__(
        self,
        asset: str,
        machine: Machine,
        settings: Asset,
        complain: Callable[[str, str, str], None],
        want_birth: Callable[[str], None] = lambda topic: None,
    ) -> None:
        """`complain` is given a topic or tag, a reason and a cause."""
        self.asset, self.filters = asset, settings.filters(asset)
        self.channels: dict[str, Channel | None] = {}  # by each tag met; None for a stranger's
        self._machine, self._settings, self._complain = machine, settings, complain
        self._lost, self._stamp = False, 0.0
        self._starts = CycleStarts(machine.window.seconds)
        self._sparkplug: Sparkplug | None = None
        self._packed = settings.format == "float32"
        self._block = native.decode_float32 if self._packed else native.decode_json
        self._rows = make_decoder(settings.format, settings.mapping)
        if settings.format == "sparkplug":
            from edge_monitor.payloads import sparkplug  # protobuf is slow to import

            self._sparkplug = sparkplug.Sparkplug(
                self.filters, self.note_loss, want_birth, complain
            )
            self._rows, self.filters = self._sparkplug, self._sparkplug.filters

    def recall(self, memory: dict[str, bytes]) -> None:
        if self._sparkplug and ALIASES in memory:
            self._sparkplug.recall(memory[ALIASES])
        if LAST_MARK in memory:
            self._starts.recall(memory[LAST_MARK])

    def note_loss(self) -> None:
        self._lost = True

    def read(self, topic: str, payload: bytes, arrival: float) -> list[Entry]:
        if len(payload) > MAX_BYTES:
            raise Malformed(f"larger than the limit of {MAX_BYTES >> 20} MiB")
        if self._rows:
            # The messages of one read arrive together, and must still keep their order.
            self._stamp = max(arrival, min(self._stamp + 3e-5, arrival + 0.1))
            entries = self._gather(topic, self._rows(topic, payload, self._stamp))
            if self._lost:
                self._lost = False
                entries.insert(0, (self.asset, LOST, 0.0, 0.0, b""))
            if self._sparkplug and self._sparkplug.changed:
                self._sparkplug.changed = False
                entries.append((self.asset, ALIASES, 0.0, 0.0, self._sparkplug.aliases))
            return entries
        if not (channel := self.channels.get(topic) or self._meet(topic, topic)):
            return []
        if channel.sensor == MARK:
            return [(self.asset, MARK, native.decode_mark(payload, self._packed), 0.0, b"")]
        t, hz, block = self._block(payload)
        if not 1e9 < t < 4e9:  # spares each message a call
            check_time(t)
        return [self._entry(topic, channel, t, channel.hz if hz is None else hz, block)]

    def _gather(self, topic: str, rows: list[Row]) -> list[Entry]:
        """Samples that follow one another evenly are joined, up to a second's worth."""
        rows.sort(key=itemgetter(0))
        runs: list[tuple[Channel, float, Any]] = []
        going: dict[str, Run] = {}  # by tag
        for t, tag, value in rows:
            run = going.get(tag)
            if (
                run
                and 0.0 < t - run.earliest < run.slack
                and t < run.end
                and type(value) not in BLOCKS
            ):
                run.earliest += run.step
                run.values.append(value)
            elif not (channel := self.channels.get(tag) or self._meet(topic, tag)):
                continue
            elif not 0 <= t < LATEST_TIME:
                self._complain(topic, "malformed", f"{channel.sensor}: {t:.6g} is no time")
            elif type(value) in BLOCKS:
                runs.append((channel, t, value))
            else:
                runs.append((channel, t, values := [value]))
                if channel.sensor != MARK:
                    step = 1 / channel.hz
                    going[tag] = Run(t + 0.75 * step, step / 2, step, t + 0.9999, values)
        entries = []
        for channel, t, values in runs:
            if channel.sensor != MARK:
                entries.append(self._entry(topic, channel, t, channel.hz, _pack(values)))
            elif len(values):
                before = self._starts.memory
                if self._starts.is_start(t, native.as_number(values[0])):
                    entries.append((self.asset, MARK, t, 0.0, b""))
                if self._starts.memory != before:
                    entries.append((self.asset, LAST_MARK, 0.0, 0.0, self._starts.memory))
        return entries

    def _entry(self, topic: str, channel: Channel, t: float, hz: float, block: bytes) -> Entry:
        if len(block) != channel.checked_size or hz != channel.checked_hz:
            check_block(len(block) >> 2, hz, channel.hz)
            channel.checked_size, channel.checked_hz = len(block), hz
        if channel.scaling:
            with np.errstate(all="ignore"):
                scaled = np.frombuffer(block, np.float32) * np.float64(channel.scaling[0])
                block = (scaled + channel.scaling[1]).astype(np.float32).tobytes()
        if t != channel.t:
            channel.t, channel.alike = t, 0
        elif block != channel.latest:
            channel.alike += 1
            if channel.alike == 2:
                cause = f"several samples of {channel.sensor} share one time, so the timestamps are"
                self._complain(
                    topic, "coarse", f"{cause} too coarse for {hz:g} Hz; send finer ones"
                )
        channel.latest = block
        return self.asset, channel.sensor, t, hz, block

    def _meet(self, topic: str, tag: str) -> Channel | None:
        if tag in self.channels:
            return None
        settings, sensors = self._settings, self._machine.sensors
        prefix = settings.prefix.replace("{asset}", self.asset)
        names = [tag.removeprefix(prefix)] if tag.startswith(prefix) else []
        names += [tag.rpartition("/")[2]] if tag == topic and not prefix else []
        mapped = [settings.tags[name] for name in (tag, *names) if name in settings.tags]
        taken = {Tag.of(each).sensor for each in settings.tags.values()}
        mapped += [name for name in names if name in (*sensors, MARK) and name not in taken]
        channel = None
        if mapped:
            sensor, scale, offset, hz = structs.astuple(Tag.of(mapped[0]))
            hz = hz or (1.0 if sensor == MARK else sensors[sensor].hz)
            channel = Channel(sensor, hz, None if (scale, offset) == (1, 0) else (scale, offset))
        elif tag == topic:  # among the rows of a gateway, the tags of other machines are ordinary
            cause = f"the model has no such sensor; {suggest(tag.rpartition('/')[2][:50], sensors)}"
            self._complain(topic, "unknown sensor", cause)
        if channel or (len(self.channels) < MAX_TAGS and len(tag) < 1000):
            self.channels[tag] = channel
        return channel


def make_decoder(format: Format, mapping: Mapping) -> Decoder | None:
    """For the formats that give rows, and keep nothing from one message to the next."""
    if format in ("native", "float32", "sparkplug"):
        return None
    if format == "number":
        return _bare_number
    return (LineProtocol if format == "influx" else MappedJson)(with_preset(format, mapping))


def _pack(values: Any) -> bytes:
    if isinstance(values, np.ndarray):
        with np.errstate(all="ignore"):
            return values.astype(np.float32).tobytes()
    return native.pack(values)


def _bare_number(topic: str, payload: bytes, arrival: float) -> list[Row]:
    text, words = payload.strip().strip(b'"').lower(), {b"true": 1, b"false": 0, b"null": None}
    try:
        return [(arrival, topic, words[text] if text in words else float(text))]
    except ValueError:
        raise Malformed(f"{payload[:40]!r} is not a number with a decimal point") from None
