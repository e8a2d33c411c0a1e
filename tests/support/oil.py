"""A made-up press whose signals depend on its oil's temperature and on its pace."""

import numpy as np

from edge_monitor.config.bundle import ANOMALY
from edge_monitor.config.machine import Machine, Sensor, Windowing
from edge_monitor.inference.model import open_model
from edge_monitor.recordings.recording import Recording
from edge_monitor.training.examples import cut_examples
from edge_monitor.training.healthy import as_one_component, taken_as_healthy, train_one_mode
from edge_monitor.training.plan import Plan
from edge_monitor.windows.ring import Stream
from edge_monitor.windows.schedule import Span
from edge_monitor.windows.window import Window

SECONDS = 10
SENSORS = {
    "P": Sensor(10, "bar"),
    "Q": Sensor(10, "l/min"),
    "Drop": Sensor(10, "bar"),  # This is across the filter, and so follows the viscosity.
    "Oil": Sensor(1, "°C"),
    "Outlet": Sensor(1, "°C"),  # This is after the cooler.
}
DERIVED = {
    "stroke": Sensor(1 / SECONDS, "s", kind="duration"),
    "hold": Sensor(1 / SECONDS, "s", kind="duration"),
    "return": Sensor(1 / SECONDS, "s", kind="duration"),
    "pace": Sensor(1 / SECONDS, "s", kind="pace"),
}


def cycles(oil, seed=0, slowness=1.0, leak=0.0, clog=0.0, fouling=0.0, lag=0.0):
    """Each sensor's (cycle, sample), with a cycle for each temperature of the oil."""
    rng = np.random.default_rng(seed)
    oil = np.array(oil, float)[:, None]
    slowness = np.broadcast_to(slowness, len(oil))[:, None]
    viscosity = np.exp(900 / (oil + 95) - 900 / 135)
    t = np.arange(10 * SECONDS) / 10
    load = np.interp(t, [0, 1, 1.5, 4, 4.5, 7, 7.5, 10], [0, 0, 0.4, 0.4, 1, 1, 0, 0])
    flow = np.interp(t, [0, 1, 1.5, 4, 4.5, 8, 8.5, 10], [4, 4, 20, 20, 6, 6, 12, 12]) / slowness

    def noisy(values, noise, points):
        return (values + rng.normal(0, noise, (len(oil), points))).astype(np.float32)

    stroke = noisy(4 * slowness + lag, 0.003, 1)
    hold = noisy(3 * slowness, 0.003, 1)
    back = noisy(3 * slowness, 0.003, 1)
    return {
        "P": noisy(20 + 150 * load + 0.1 * flow * viscosity - leak * (load == 1), 0.3, len(t)),
        "Q": noisy(flow - 0.3 * load / viscosity, 0.05, len(t)),
        "Drop": noisy(0.05 * flow * viscosity * (1 + clog), 0.02, len(t)),
        "Oil": noisy(oil, 0.05, SECONDS),
        "Outlet": noisy(18 + 0.7 * (oil - 18) + fouling, 0.05, SECONDS),
        "stroke": stroke,
        "hold": hold,
        "return": back,
        "pace": stroke + hold + back,
    }


def trained(streams, sensors=SENSORS, hop=None):
    return open_model(bundle(streams, sensors, hop))


def bundle(streams, sensors=SENSORS, hop=None):
    """An anomaly model of those sensors, as one mode has it: the cycles are in shape already."""
    machine = Machine("oil", Windowing(SECONDS, hop), sensors)
    recording = Recording(SECONDS, {name: streams[name] for name in sensors})
    machine = as_one_component(machine)
    examples = cut_examples(taken_as_healthy(recording), machine)
    return train_one_mode(examples, Plan.make(machine, ANOMALY), 0)


def judged(model, streams):
    rows = zip(*(streams[name] for name in model.sensors), strict=True)
    return model.judge([Window(Span(0, SECONDS), 0, [*map(Stream, row)]) for row in rows])


def verdicts(model, streams):
    return [judgement.verdicts["machine"] for judgement in judged(model, streams)]


def states(model, streams):
    return {verdict.state for verdict in verdicts(model, streams)}


def named(model, streams):
    """Each list of sensors that the evidence gives. Every cycle must be an anomaly."""
    return {tuple(verdict.evidence.sensors) for verdict in verdicts(model, streams)}
