"""The daemon's whole pipeline without its broker, watching the simulated rig."""

import itertools
from dataclasses import replace
from datetime import datetime
from functools import cache

from press import START

from edge_monitor.config import Asset, Config
from edge_monitor.daemon.diagnostician import Diagnostician
from edge_monitor.daemon.intake import Intake
from edge_monitor.recordings.recording import Recording
from edge_monitor.recordings.traffic import cycle_messages
from edge_monitor.simulation.rig import Rig
from edge_monitor.simulation.scenario import parse_faults, run_cycles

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


class Line:
    def __init__(self, folder, model="sim-rig"):
        settings = Asset(str(model))
        self.diagnostician = Diagnostician(Config({"a": settings}, state_dir=str(folder)))
        bundle = self.diagnostician.models["a"].bundle
        self.machine, self.intake = bundle.manifest.machine, Intake({"a": (bundle, settings)})
        self.published, self.now = [], 0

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
        batch = [(f"sensors/a/{sensor}", payload) for _, sensor, payload in messages]
        self.published += self.diagnostician.process(self.intake.receive(batch, self.now))
        return self

    def play(self, *arguments, **options):
        return self.send(self.messages(*arguments, **options))

    def wait(self, seconds=15):
        for _ in range(seconds):
            self.now += 1
            self.published += self.diagnostician.process(self.intake.tick(self.now))
        return self

    def on(self, topic):
        return [
            message for to, message in self.published if to.startswith(f"edge-monitor/a/{topic}")
        ]

    @property
    def diagnoses(self):
        return self.on("diagnosis")

    @property
    def starts(self):
        return [datetime.fromisoformat(d.start).timestamp() - START for d in self.diagnoses]

    @property
    def alerts(self):
        return [(alert.component, alert.event, alert.state) for alert in self.on("alerts")]
