"""The daemon's whole pipeline without its broker, watching the simulated rig."""

import itertools
from dataclasses import replace
from datetime import datetime
from functools import cache

import msgspec
from lab.bench import Bench

from edge_monitor.config.settings import Asset, Config
from edge_monitor.daemon.intake import Intake
from edge_monitor.daemon.load_shedder import LoadShedder
from edge_monitor.daemon.models import load_models
from edge_monitor.inference.model import Model
from edge_monitor.mqtt.link import Received
from edge_monitor.protocol.messages import Alert, Diagnosis, Health, Reply
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import parse_faults, run_cycles
from edge_monitor.store.sample_log import Bookmark
from support.press import START

HEALTHY = ["full_efficiency", "optimal", "no_leakage", "optimal"]


@cache
def simulate(cycles, *faults):
    parts = run_cycles(Rig(77), parse_faults(faults, Rig))
    return Recording.join(list(itertools.islice(parts, cycles)))


def alter(recording, **changes):
    """Each change is a function of that sensor's (cycle, sample) array."""
    changed = {
        sensor: change(recording.streams[sensor].copy()) for sensor, change in changes.items()
    }
    return replace(recording, streams=recording.streams | changed)


def states(diagnosis):
    return [verdict.state for verdict in diagnosis.components.values()]


@cache
def load(model):
    return load_models(Config({"a": Asset(str(model))}))["a"]


class Line(Bench):
    def __init__(self, folder, model="sim-rig", **settings):
        self.model = model if isinstance(model, Model) else load(model)
        self.machine = self.model.manifest.machine
        super().__init__(folder, self.model, Asset(str(model), **settings))

    def messages(self, recording, at=0, marks=False, period=None):
        period = period or recording.seconds
        return [
            message
            for cycle in range(len(recording))
            for message in cycle_messages(
                recording, cycle, START + at + cycle * period, self.machine, marks
            )
        ]

    def send(self, messages):
        super().send(messages)
        return self

    def play(self, *arguments, **options):
        return self.send(self.messages(*arguments, **options))

    def wait(self, ticks=15, step=1):
        super().wait(ticks, step)
        return self

    def on(self, topic):
        shape = {"diagnosis": Diagnosis, "health": Health, "reply": Reply}.get(topic, Alert)
        messages = (each for each in self.published if f"/a/{topic}" in each.topic)
        return [msgspec.json.decode(message.payload, type=shape) for message in messages]

    @property
    def diagnoses(self):
        return self.on("diagnosis")

    @property
    def starts(self):
        return [datetime.fromisoformat(d.start).timestamp() - START for d in self.diagnoses]

    @property
    def alerts(self):
        return [(alert.component, alert.event, alert.state) for alert in self.on("alerts")]


class Aligned:
    """Intake by itself: what comes out for each asset, without the bookmarks."""

    def __init__(self, assets):
        self.intake = Intake(LoadShedder())
        self.out = {asset: [] for asset in assets}
        list(self.intake.watch(assets, {}, []))

    def receive(self, batch):
        for work in self.intake.receive([Received(*message) for message in batch], 0.0):
            self._note(work)

    def tick(self, now):
        self._note(self.intake.tick(now, now)[0])

    def _note(self, work):
        for asset, item in work:
            if not isinstance(item, Bookmark):
                self.out[asset].append(item)
