"""One asset's traffic, read as the daemon would read it, and what to change about it."""

import difflib
import statistics
from collections import Counter

from edge_monitor.base.columns import format_columns, printable
from edge_monitor.config.bundle import Bundle, Input
from edge_monitor.config.machine import MARK
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.decoders import guess_format
from edge_monitor.payloads.entries import Mark, Samples
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.source import Source
from edge_monitor.protocol import topics
from edge_monitor.setup.heard import Heard, judge_sensor

MAX_COMPARED_TAGS = 2000

TableRow = list[str]


class AssetCheck:
    def __init__(self, asset: str, settings: Asset, bundle: Bundle) -> None:
        self.want_births: set[str] = set()
        self._asset = asset
        self._settings = settings
        self._bundle = bundle
        self._machine = bundle.manifest.machine
        self._heard: dict[str, Heard] = {}
        self._marks: set[float] = set()
        self._complaints: dict[str, str] = {}  # Only the first for each reason is kept.
        self._messages = 0
        self.source = Source(asset, self._machine, settings, self._complain, self.want_births.add)

    def hear(self, topic: str, payload: bytes, now: float) -> None:
        self._messages += 1
        try:
            entries = self.source.read(topic, payload, now)
        except Malformed as error:
            self._note_malformed(topic, payload, str(error))
            return
        for entry in entries:
            if isinstance(entry, Samples):
                self._heard.setdefault(entry.sensor, Heard()).add(entry, now)
            elif isinstance(entry, Mark):
                self._marks.add(entry.t)

    def unheard_topics(self) -> list[str]:
        if self._settings.topics:
            return [] if self._messages else self.source.filters
        return [topics.sensor(self._asset, sensor) for sensor in self._unheard_sensors()]

    def report(self, listened: float) -> tuple[str, list[str]]:
        """A table, and the things to change."""
        inputs = {each.sensor: each for each in self._bundle.manifest.inputs}
        judged = [self._sensor_row(inputs[name], listened) for name in self._machine.sensors]
        if not self._machine.window.hop:
            judged.append(self._marks_row(listened))
        rows = [[self._asset, "needs", "rate", "range", "clock", ""]]
        rows += [row for row, _ in judged]
        advice = [*self._complaints.values()]
        advice += [change for _, change in judged if change]
        advice += self._advise_on_absent(listened)
        return format_columns(rows), [printable(line) for line in advice]

    def _sensor_row(self, needs: Input, listened: float) -> tuple[TableRow, str]:
        name = needs.sensor
        sensor = self._machine.sensors[name]
        least_hz = needs.points / self._machine.window.seconds
        if self._bundle.manifest.kind == "untrained":
            least_hz = sensor.hz
        row = [f"  {name}", f"{least_hz:g} Hz"]
        heard = self._heard.get(name)
        if not heard:
            summary = "not yet" if self._may_yet_come(name, listened) else "absent"
            return [*row, "-", "-", "-", summary], ""

        usual_ahead = statistics.median(each.ahead for each in self._heard.values())
        finding = judge_sensor(heard, needs, self._bundle, self._settings, usual_ahead)
        rate = f"{heard.rate:.3g} Hz" if heard.rate else "?"
        span = f"{heard.low:.4g} to {heard.high:.4g} {sensor.unit}" if heard.has_values else "-"
        row += [rate, span.strip(), f"{heard.ahead:+.1f} s", finding.summary]
        return row, f"{name} {finding.advice}" if finding.advice else ""

    def _marks_row(self, listened: float) -> tuple[TableRow, str]:
        seconds = self._machine.window.seconds
        required = self._bundle.needs_marks
        need = "required" if required else "optional"
        row = [f"  {MARK}", need, f"{len(self._marks)} heard", "", ""]
        if self._marks or not required or not self._heard:
            return [*row, ""], ""
        if listened > 2 * seconds:
            return [*row, ""], f'no cycle mark came; map the tag that marks them to "{MARK}"'
        return [*row, f"unchecked: use --seconds {3 * seconds:g}"], ""

    def _unheard_sensors(self) -> list[str]:
        return [sensor for sensor in self._machine.sensors if sensor not in self._heard]

    def _may_yet_come(self, sensor: str, listened: float) -> bool:
        two_samples = 2 / self._machine.sensors[sensor].hz
        return self._messages > 0 and listened < max(self._settings.hold_seconds, two_samples)

    def _advise_on_absent(self, listened: float) -> list[str]:
        if not self._messages:
            filters = ", ".join(self.source.filters)
            return [f"nothing came on {filters}; check `topics`, the gateway and the ACL"]
        absent = self._unheard_sensors()
        if not self.source.unread_tags:  # No tag could be a slow sensor under another name.
            absent = [sensor for sensor in absent if not self._may_yet_come(sensor, listened)]
        if not absent or "malformed" in self._complaints:
            return []
        if prefix := self._likely_prefix():
            return [f'set prefix = "{prefix}"']
        return [self._advise_on(sensor) for sensor in absent]

    def _likely_prefix(self) -> str | None:
        """While no tag is read: the one prefix under which the most of them would be."""
        if self._heard or self._marks:
            return None
        counts: Counter[str] = Counter()
        for tag in self.source.unread_tags:
            for name in [*self._settings.tags, *self._machine.sensors]:
                prefix = tag.removesuffix(name)
                if tag.endswith(name) and not prefix[-1:].isalnum():
                    counts[prefix] += 1
        most = max(counts.values(), default=0)
        best = [prefix for prefix, count in counts.items() if count == most]
        return best[0] if most > 1 and len(best) == 1 else None

    def _advise_on(self, sensor: str) -> str:
        def likeness(tag: str) -> float:
            ending = tag.lower()[-len(sensor) :]
            return difflib.SequenceMatcher(None, ending, sensor.lower()).ratio()

        tags = self.source.unread_tags
        if not tags:
            return f"{sensor} did not come; send it, or listen for longer with --seconds"
        nearest = max(tags[:MAX_COMPARED_TAGS], key=likeness)
        return (
            f'{sensor} did not come; if the unread tag "{nearest}" is it, '
            "map that in `tags`, or set a `prefix`"
        )

    def _note_malformed(self, topic: str, payload: bytes, cause: str) -> None:
        if "malformed" in self._complaints:
            return
        guess = guess_format(topic, payload)
        if guess and guess != self._settings.format:
            cause += f' (try format = "{guess}")'
        self._complain(topic, "malformed", cause)

    def _complain(self, topic: str, reason: str, cause: str) -> None:
        if reason != "unknown sensor":  # That is advised on only if a sensor is absent.
            self._complaints.setdefault(reason, f"{topic[:100]}: {cause}")
