"""One asset's traffic, read as the daemon would read it, and what to change about it."""

import contextlib
import difflib
import math
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from edge_monitor.base.columns import format_columns, printable
from edge_monitor.config.bundle import Bundle, Input
from edge_monitor.config.formats import Format, Mapping
from edge_monitor.config.machine import MARK
from edge_monitor.config.settings import Asset
from edge_monitor.payloads import native
from edge_monitor.payloads.limits import MAX_BYTES, Malformed, likely_unit
from edge_monitor.payloads.source import Source, make_decoder
from edge_monitor.protocol import topics


@dataclass
class Heard:
    blocks: dict[float, int] = field(default_factory=dict)  # their sizes, by time
    hz: float = 0.0  # as declared
    low: float = math.inf
    high: float = -math.inf
    ahead: float = -math.inf  # of this host's clock, by the message that came quickest

    @property
    def rate(self) -> float | None:
        first, last = min(self.blocks), max(self.blocks)
        if first == last:
            return self.hz if self.blocks[last] > 1 else None
        return (sum(self.blocks.values()) - self.blocks[last]) / (last - first)


class AssetSurvey:
    def __init__(self, asset: str, settings: Asset, bundle: Bundle) -> None:
        self.want_births: set[str] = set()
        self._asset, self._settings, self._bundle = asset, settings, bundle
        self._machine = bundle.manifest.machine
        self._heard: dict[str, Heard] = {}
        self._complaints: dict[str, str] = {}  # the first of each kind
        self._messages = 0
        self.source = Source(asset, self._machine, settings, self._complain, self.want_births.add)

    def hear(self, topic: str, payload: bytes, now: float) -> None:
        self._messages += 1
        try:
            entries = self.source.read(topic, payload, now)
        except Malformed as error:
            guess = guess_format(topic, payload) if "malformed" not in self._complaints else None
            other = guess and guess != self._settings.format
            self._complain(
                topic, "malformed", f'{error} (try format = "{guess}")' if other else str(error)
            )
            return
        for _, sensor, t, hz, block in entries:
            if sensor != MARK and sensor not in self._machine.sensors:
                continue
            heard, values = (
                self._heard.setdefault(sensor, Heard()),
                np.frombuffer(block, np.float32),
            )
            heard.blocks[t], heard.hz = len(values), hz
            if len(finite := values[np.isfinite(values)]):
                heard.low, heard.high = min(heard.low, finite.min()), max(heard.high, finite.max())
            heard.ahead = max(heard.ahead, t + (hz and (len(values) - 1) / hz) - now)

    def unheard_topics(self) -> list[str]:
        if self._settings.topics:
            return [] if self._messages else self.source.filters
        return [
            topics.sensor(self._asset, s) for s in self._machine.sensors if s not in self._heard
        ]

    def report(self, listened: float) -> tuple[str, list[str]]:
        rows = [[self._asset, "needs", "rate", "range", "clock", ""]]
        advice = [*self._complaints.values()]
        offsets = [
            heard.ahead for name, heard in self._heard.items() if name in self._machine.sensors
        ]
        inputs, absent = {each.sensor: each for each in self._bundle.manifest.inputs}, []
        for name, sensor in self._machine.sensors.items():
            least = inputs[name].points / self._machine.window.seconds
            untrained = self._bundle.manifest.kind == "untrained"
            needs = f"{sensor.hz if untrained else least:g} Hz"
            if not (heard := self._heard.get(name)):
                patient = self._messages and listened < max(
                    self._settings.hold_seconds, 2 / sensor.hz
                )
                rows.append([f"  {name}", needs, "-", "-", "-", "not yet" if patient else "absent"])
                absent += [name] * (not patient or bool(self._unread_tags()))
                continue
            verdict, change = self._judge(inputs[name], heard, statistics.median(offsets))
            span = (
                f"{heard.low:.4g} to {heard.high:.4g} {sensor.unit}"
                if heard.low <= heard.high
                else "-"
            )
            rate = f"{heard.rate:.3g} Hz" if heard.rate else "?"
            rows.append([f"  {name}", needs, rate, span.strip(), f"{heard.ahead:+.1f} s", verdict])
            advice += [f"{name} {change}"] * bool(change)
        if not self._machine.window.hop:
            row, change = self._judge_marks(listened)
            rows.append(row)
            advice += [change] * bool(change)
        if not self._messages:
            advice.append(
                f"nothing came on {', '.join(self.source.filters)}; "
                "check `topics`, the gateway and the ACL"
            )
        elif absent and "malformed" not in self._complaints:
            prefix = self._likely_prefix()
            advice += [f'set prefix = "{prefix}"'] if prefix else map(self._find, absent)
        return format_columns(rows), [*map(printable, advice)]

    def _judge_marks(self, listened: float) -> tuple[list[str], str]:
        marks, seconds = len(self._heard.get(MARK, Heard()).blocks), self._machine.window.seconds
        required = not self._bundle.part("template")
        row = [f"  {MARK}", "required" if required else "optional", f"{marks} heard", "", ""]
        if marks or not (required and self._heard):
            return [*row, ""], ""
        if listened > 2 * seconds:
            return [*row, ""], f'no cycle mark came; map the tag that marks them to "{MARK}"'
        return [*row, f"unchecked: use --seconds {3 * seconds:g}"], ""

    def _judge(self, each: Input, heard: Heard, usual_offset: float) -> tuple[str, str]:
        least, rate = each.points / self._machine.window.seconds, heard.rate
        if heard.low > heard.high:
            return (
                "no values",
                "has only null or bad values; check the sensor, and `good` in the mapping",
            )
        if rate and not self._settings.hold_seconds:
            if rate < 0.75 * least:
                return (
                    "too slow",
                    f"comes at {rate:.3g} Hz; send {least:g}, "
                    "or set `hold` if only changes are sent",
                )
            if max(heard.blocks.values()) > 1 and not 0.75 < rate / heard.hz < 1.33:
                return (
                    "wrong rate",
                    f"has blocks at {rate:.3g} Hz that are read as {heard.hz:g}; give their `hz`",
                )
        if abs(lead := heard.ahead - usual_offset) > self._settings.lateness and heard.rate:
            return (
                "out of step",
                f"is {lead:+.1f} s off the other sensors; set its clock, or raise `lateness`",
            )
        if limits := self._bundle.part("limits"):
            number = self._bundle.manifest.inputs.index(each)
            low, high = (limits[side][number] * each.std + each.mean for side in ("low", "high"))
            if heard.high < low or heard.low > high:
                return (
                    "out of range",
                    f"averaged {each.mean:.4g} in training; check its unit, "
                    "or give its tag a `scale` and `offset`",
                )
        return "ok", ""

    def _unread_tags(self) -> list[str]:
        return [tag for tag, channel in self.source.channels.items() if not channel]

    def _likely_prefix(self) -> str | None:
        """While no tag is read: the one prefix under which the most of them would be."""
        if self._heard:
            return None
        names = [*self._settings.tags, *self._machine.sensors]
        found = Counter(
            tag.removesuffix(name)
            for tag in self._unread_tags()
            for name in names
            if tag.endswith(name) and not tag.removesuffix(name)[-1:].isalnum()
        )
        most = max(found.values(), default=0)
        best = [prefix for prefix, count in found.items() if count == most > 1]
        return best[0] if len(best) == 1 else None

    def _find(self, sensor: str) -> str:
        def likeness(tag: str) -> float:
            ending = tag.lower()[-len(sensor) :]
            return difflib.SequenceMatcher(None, ending, sensor.lower()).ratio()

        if not (tags := self._unread_tags()):
            return f"{sensor} did not come; send it, or listen for longer with --seconds"
        nearest = max(tags[:2000], key=likeness)
        return (
            f'{sensor} did not come; if the unread tag "{nearest}" is it, '
            "map that in `tags`, or set a `prefix`"
        )

    def _complain(self, topic: str, reason: str, cause: str) -> None:
        if reason != "unknown sensor":  # which is advised on only if a sensor is absent
            self._complaints.setdefault(reason, f"{topic[:100]}: {cause}")


def guess_format(topic: str, payload: bytes) -> Format | None:
    if topic.startswith("spBv1.0/"):
        return "sparkplug"
    with contextlib.suppress(Malformed):
        native.decode_json(payload[:MAX_BYTES])
        return "native"
    for format in get_args(Format):
        with contextlib.suppress(Malformed):
            decoder = make_decoder(format, Mapping()) if format != "json" else None
            if decoder and any(
                row[2] is not None for row in decoder(topic, payload[:MAX_BYTES], 0)
            ):
                return format  # type: ignore[no-any-return]
    with contextlib.suppress(Malformed):
        if likely_unit(native.decode_float32(payload)[0]) == "s":
            return "float32"
    return None
