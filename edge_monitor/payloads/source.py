"""One asset's messages as entries, whatever the format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from edge_monitor.base.arrays import SAMPLE_BYTES
from edge_monitor.base.errors import suggest
from edge_monitor.config.machine import MARK, Machine
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.channels import Channel, find_channel, scale
from edge_monitor.payloads.cycle_starts import CycleStarts
from edge_monitor.payloads.decoder import BlockDecoder, Row, RowDecoder
from edge_monitor.payloads.decoders import make_decoder
from edge_monitor.payloads.entries import Entry, History, Loss, Mark, Memory, Samples
from edge_monitor.payloads.limits import (
    LATEST_TIME,
    LIKELY_FROM,
    LIKELY_UNTIL,
    MAX_BYTES,
    Malformed,
    check_block,
    check_time,
)
from edge_monitor.payloads.values import as_number, pack, pack_array

# A source's memories are stored by these names. The `=` is left from format 1 of the sample log.
DECODER_MEMORY = "=aliases"
MARK_MEMORY = "=mark"

MAX_TAGS = 10_000  # This many tags of other machines are remembered.
MAX_TAG_LENGTH = 1000
BLOCK_TYPES = {list, np.ndarray}
LONGEST_JOINED = 0.9999  # Samples are joined to blocks of just under a second.
# These are shares of a step. A joined sample misses its place by less than `JITTER`.
JITTER = 0.25
EARLIEST = 1 - JITTER
SLACK = 2 * JITTER
# The messages of one read arrive together. To keep their order, each is stamped this many seconds
# after the last, but never more than `MAX_STAMP_LEAD` after its arrival.
STAMP_STEP = 3e-5
MAX_STAMP_LEAD = 0.1


@dataclass(slots=True)
class GrowingBlock:
    """Samples of one tag that follow one another evenly, to within `JITTER`."""

    earliest: float  # The next sample must come after this time,
    slack: float  # by less than this many seconds,
    end: float  # and before this time.
    step: float
    values: list[Any]


class Source:
    def __init__(
        self,
        asset: str,
        machine: Machine,
        settings: Asset,
        count_drop: Callable[[str, str, str], None],
        want_birth: Callable[[str], None] = lambda topic: None,
    ) -> None:
        """`count_drop` gets a topic, a reason and a cause, and `want_birth` a topic to ask on."""
        self.asset = asset
        self._decoder = make_decoder(settings.format, settings.mapping, settings.filters(asset))
        self.filters = self._decoder.filters
        self._blocks = self._decoder if isinstance(self._decoder, BlockDecoder) else None
        self._machine = machine
        self._settings = settings
        self._count_drop = count_drop
        self._want_birth = want_birth
        self._channels: dict[str, Channel | None] = {}  # Each tag met so far is a key.
        self._starts = CycleStarts(machine.window.seconds)
        self._lost = False
        self._stamp = 0.0

    @property
    def unread_tags(self) -> list[str]:
        return [tag for tag, channel in self._channels.items() if not channel]

    def recall(self, memory: Mapping[str, bytes]) -> None:
        if isinstance(self._decoder, RowDecoder) and DECODER_MEMORY in memory:
            self._decoder.recall(memory[DECODER_MEMORY])
        if MARK_MEMORY in memory:
            self._starts.recall(memory[MARK_MEMORY])

    def note_loss(self) -> None:
        """A message for this source was left unread."""
        self._lost = True

    def read(self, topic: str, payload: bytes, arrival: float) -> list[Entry]:
        """Raises Malformed. `arrival` is the time of day, for samples that bring none."""
        if len(payload) > MAX_BYTES:
            raise Malformed(f"larger than the limit of {MAX_BYTES >> 20} MiB")
        decoder = self._blocks
        if decoder is None:
            return self._read_rows(topic, payload, arrival)
        channel = self._channels.get(topic) or self._look_up_channel(topic, topic)
        if channel is None:
            return []
        if channel.sensor == MARK:
            t = decoder.decode_mark(payload)
            check_time(t)
            return [Mark(self.asset, t)]
        t, hz, block = decoder.decode(payload)
        if not LIKELY_FROM <= t < LIKELY_UNTIL:  # This spares most messages a call.
            check_time(t)
        return [self._samples(topic, channel, t, channel.hz if hz is None else hz, block)]

    def _read_rows(self, topic: str, payload: bytes, arrival: float) -> list[Entry]:
        decoder: RowDecoder = self._decoder  # type: ignore[assignment]
        stamp = self._stamp + STAMP_STEP
        if stamp < arrival:
            stamp = arrival
        elif stamp > arrival + MAX_STAMP_LEAD:
            stamp = arrival + MAX_STAMP_LEAD
        self._stamp = stamp
        decoded = decoder.decode(topic, payload, stamp)

        entries: list[Entry] = []
        self._lost = self._lost or decoded.lost  # It stays noted if the rows are malformed.
        if self._lost:
            entries.append(Loss(self.asset))
        if decoded.stored_until is not None:
            entries.append(History(self.asset, decoded.stored_until, decoded.sent))
        for channel, t, values in self._join(topic, decoded.rows):
            if channel.sensor != MARK:
                block = pack(values) if type(values) is list else pack_array(values)
                entries.append(self._samples(topic, channel, t, channel.hz, block))
            elif len(values):
                entries += self._marks(t, as_number(values[0]))
        if decoded.memory is not None:
            entries.append(Memory(self.asset, DECODER_MEMORY, decoded.memory))
        if decoded.needs_birth:
            self._count_drop(
                topic, "no birth", "its aliases are unknown until the node sends births"
            )
        if decoded.ask_for_birth_on:
            self._want_birth(decoded.ask_for_birth_on)
        self._lost = False
        return entries

    def _join(self, topic: str, rows: list[Row]) -> list[tuple[Channel, float, Any]]:
        """The rows of this asset's tags as blocks, in the order of time."""
        rows.sort(key=itemgetter(0))
        blocks: list[tuple[Channel, float, Any]] = []
        growing: dict[str, GrowingBlock] = {}  # The keys are tags.
        for t, tag, value in rows:
            block = growing.get(tag)
            if (
                block
                and 0.0 < t - block.earliest < block.slack
                and t < block.end
                and type(value) not in BLOCK_TYPES
            ):
                block.earliest += block.step
                block.values.append(value)
                continue
            channel = self._channels.get(tag) or self._look_up_channel(topic, tag)
            if channel is None:
                continue
            if not 0 <= t < LATEST_TIME:
                self._count_drop(topic, "malformed", f"{channel.sensor}: {t:.6g} is no time")
            elif type(value) in BLOCK_TYPES:
                blocks.append((channel, t, value))
            else:
                values = [value]
                blocks.append((channel, t, values))
                if channel.sensor != MARK:
                    step = 1 / channel.hz
                    earliest = t + EARLIEST * step
                    end = t + LONGEST_JOINED
                    growing[tag] = GrowingBlock(earliest, SLACK * step, end, step, values)
        return blocks

    def _marks(self, t: float, value: float) -> list[Entry]:
        entries: list[Entry] = []
        if self._starts.is_start(t, value):
            entries.append(Mark(self.asset, t))
        if self._starts.changed:
            entries.append(Memory(self.asset, MARK_MEMORY, self._starts.memory))
        return entries

    def _samples(self, topic: str, channel: Channel, t: float, hz: float, block: bytes) -> Samples:
        if len(block) != channel.checked_size or hz != channel.checked_hz:
            check_block(len(block) // SAMPLE_BYTES, hz, channel.hz)
            channel.checked_size = len(block)
            channel.checked_hz = hz
        if channel.scaling is not None:
            block = scale(block, channel.scaling)
        if t != channel.t:
            channel.t = t
            channel.rivals = 0
        elif block != channel.block:
            channel.rivals += 1
            if channel.rivals == 2:  # One rival may be a correction.
                cause = (
                    f"several samples of {channel.sensor} share one time, so the timestamps are "
                    f"too coarse for {hz:g} Hz; send finer ones"
                )
                self._count_drop(topic, "coarse", cause)
        channel.block = block
        return Samples(self.asset, channel.sensor, t, hz, block)

    def _look_up_channel(self, topic: str, tag: str) -> Channel | None:
        """Look up a tag that has no channel so far."""
        if tag in self._channels:
            return None
        channel = find_channel(self.asset, self._machine, self._settings, topic, tag)
        # Among the rows of a gateway, the tags of other machines are ordinary.
        if channel is None and tag == topic:
            nearest = suggest(tag.rpartition("/")[2][:50], self._machine.sensors)
            self._count_drop(topic, "unknown sensor", f"the model has no such sensor; {nearest}")
        if channel or (len(self._channels) < MAX_TAGS and len(tag) < MAX_TAG_LENGTH):
            self._channels[tag] = channel
        return channel
