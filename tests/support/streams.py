"""Live messages and a gateway's backlog in any format, mixed as a gateway would mix them."""

import itertools
import math

import msgspec
import numpy as np
from lab import gateways

from edge_monitor.config.settings import Asset
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.load_shedder import LoadShedder
from edge_monitor.mqtt.link import Received
from edge_monitor.payloads.sparkplug_schema import Payload
from edge_monitor.recordings.recording import Recording
from edge_monitor.windows.window import Window
from support.press import SECONDS, START


def settings_for(format):
    return msgspec.toml.decode(gateways.settings(format), type=Asset)


def by_second(format, recording, at):
    """The messages of each second. A counter of cycles marks them, unless the format has marks."""
    seconds = []
    for second in range(len(recording) * SECONDS):
        cycle, offset = divmod(second, SECONDS)
        streams = {
            sensor: stream[cycle].reshape(SECONDS, -1)[offset : offset + 1]
            for sensor, stream in recording.streams.items()
        }
        if offset == 0 or format not in ("native", "float32"):
            count = np.float32([[1 + (at + second - offset) // SECONDS % 1000]])
            streams = {"cycle": count, **streams}
        one_second = Recording(1, streams, recording.labels[:1], simulated=True)
        seconds.append([*gateways.publish_as(format, "a", one_second, START + at + second)])
    return seconds


def alternate(live, backlog, seconds):
    """So many seconds of the one and then of the other, beginning with live."""
    turns = math.ceil(max(len(live), len(backlog)) / seconds)
    return [
        second
        for turn in range(turns)
        for stream in (live, backlog)
        for second in stream[turn * seconds : (turn + 1) * seconds]
    ]


def flagged(seconds, sent=None):
    """Sparkplug data as history, which is sent at that time or else as soon as it is measured."""
    marked = []
    for _birth, (topic, payload) in seconds:
        message = Payload.FromString(payload)
        for metric in message.metrics:
            metric.is_historical = True
        if sent is not None:
            message.timestamp = int(1000 * (START + sent))
        marked.append([(topic, message.SerializeToString())])
    return marked


def as_sent(seconds):
    """One list of messages. A Sparkplug node gets one birth and an unbroken sequence."""
    messages = [*itertools.chain.from_iterable(seconds)]
    if not messages[0][0].startswith("spBv1.0"):
        return messages
    sent = [messages[0]]
    for topic, payload in messages:
        if "NDATA" in topic:
            message = Payload.FromString(payload)
            message.seq = len(sent) % 256
            sent.append((topic, message.SerializeToString()))
    return sent


class Receiver:
    """One asset's intake with a clock of its own, and a sample log from which it can restart."""

    def __init__(self, bundle, settings=None, epoch=0.0):
        self.assets = {"a": (bundle, settings or Asset())}
        self.epoch = epoch
        self.now = 0
        self.items = []
        self.records = []
        self.bookmarks = {}
        self.restart()

    def restart(self):
        self.intake = Intake(LoadShedder(), self._keep, self.epoch)
        self._note(self.intake.watch(self.assets, self.bookmarks, self.records))
        return self

    def send(self, messages):
        self._note(self.intake.receive([Received(*message) for message in messages], self.now))
        return self

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            work, needed = self.intake.tick(self.now, self.now)
            self._note([work])
            self.records = [(at, kept) for at, kept in self.records if at + len(kept) > needed]
        return self

    def in_real_time(self, seconds):
        for messages in seconds:
            self.send(messages).wait(1)
        return self

    @property
    def windows(self):
        return [item for item in self.items if isinstance(item, Window)]

    @property
    def live(self):
        return [window for window in self.windows if not window.backlog]

    @property
    def backlog(self):
        return [window for window in self.windows if window.backlog]

    def _keep(self, position, entries):
        self.records.append((position, [*entries]))

    def _note(self, works):
        for work in works:
            for asset, item in work:
                if hasattr(item, "position"):
                    self.bookmarks[asset] = item
                else:
                    self.items.append(item)


def starts(windows):
    return [round(window.span.start - START, 3) for window in windows]


def assert_cycles(windows, recording, at):
    """They are exactly the recording's cycles, sample for sample."""
    assert starts(windows) == [at + SECONDS * cycle for cycle in range(len(recording))]
    for cycle, window in enumerate(windows):
        assert window.span.kind == "whole" and not window.two_sources
        for got, stream in zip(window.streams, recording.streams.values(), strict=True):
            np.testing.assert_array_equal(got.samples(), stream[cycle])
