import itertools

import numpy as np
import pytest
from scipy.integrate import solve_ivp, trapezoid

from edge_monitor.base.errors import UserError
from edge_monitor.config.machine import load_machine
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.recording import Recording
from edge_monitor.simulation import PLANTS, Aircraft, Rig
from edge_monitor.simulation.circuit import BAR, Branch, Circuit, Volume, area
from edge_monitor.simulation.physics import ATMOSPHERE, ORIFICE, PUMP, Oil, balance
from edge_monitor.simulation.scenario import parse_faults, run_cycles, training_runs

CASES = [
    (Aircraft, []),
    (Aircraft, ["actuator_leak=2"]),
    (Aircraft, ["filter_clogged=3"]),
    (Rig, []),
    (Rig, ["valve", "pump", "accumulator"]),
]


def simulate(plant, faults=(), cycles=1, seed=3):
    parts = run_cycles(plant(seed), parse_faults(faults, plant))
    return Recording.join(list(itertools.islice(parts, cycles)))


def traced(kind, faults):
    """A settled cycle's circuit, starting state, settings and trace."""
    plant, runs = kind(3), []
    circuit, run = plant.circuit, plant.circuit.run

    def watched(seconds, settings, load=0.0):
        start = circuit.history[1].copy()
        columns = [*(settings[name] for name in circuit.branches), load]
        table = np.column_stack(np.broadcast_arrays(*columns))
        runs.append((circuit, start, table, run(seconds, settings, load)))
        return runs[-1][-1]

    circuit.run = watched
    next(run_cycles(plant, parse_faults(faults, kind)))
    return runs[-1]


@pytest.mark.parametrize(("kind", "faults"), CASES)
def test_the_stepper_agrees_with_scipys_stiff_solver(kind, faults):
    circuit, start, settings, trace = traced(kind, faults)
    size, seconds = len(start), 11  # through the valve's opening and closing
    nudges = np.diag([10.0] * (size - 2) + [1e-6] * 2)

    def laws(state, setting):
        stored, rates = np.empty(size), np.empty(size)
        balance(circuit.tables, state, setting, stored, rates, np.empty(len(setting)))
        return stored, rates

    def slope(t, state):
        row, share = divmod(t * 100, 1)
        setting = (1 - share) * settings[int(row)] + share * settings[int(row) + 1]
        stored, rates = laws(state.copy(), setting)
        capacity = [(laws(state + nudge, setting)[0] - stored) / nudge.sum() for nudge in nudges]
        return np.linalg.solve(np.transpose(capacity), rates)

    times = np.arange(seconds * 100) / 100
    tolerance = [100] * (size - 2) + [1e-6] * 2
    exact = solve_ivp(slope, (0, seconds), start, "Radau", times, rtol=1e-5, atol=tolerance)
    assert exact.success
    ours = np.array(list(trace.pressure.values()))[:, : len(times)] + ATMOSPHERE
    error = np.abs(ours - exact.y[:-2]) / BAR
    assert error.mean() < 0.02
    assert np.quantile(error, 0.999) < 1
    np.testing.assert_allclose(trace.position[: len(times)], exact.y[-2], atol=1e-4)


@pytest.mark.parametrize(("kind", "faults"), CASES)
def test_mass_is_conserved_in_every_volume(kind, faults):
    circuit, _, _, trace = traced(kind, faults)
    volumes, _, links, _, oil, piston = circuit.tables
    flows = np.array(list(trace.flow.values()))
    for node, (size, accumulator, precharge) in enumerate(volumes):
        p = list(trace.pressure.values())[node] + ATMOSPHERE
        swept = piston.area * trace.position * (int(node == piston.a) - int(node == piston.b))
        gas_room = accumulator * (1 - np.minimum(precharge / p, 1) ** (1 / 1.4))
        held = (size + swept + gas_room) / (
            np.exp(-p / oil.bulk_modulus) + oil.gas * ATMOSPHERE / p
        )
        inflow, outflow = flows[links[:, 2] == node].sum(0), flows[links[:, 1] == node].sum(0)
        for end in (500, 1200, 1799):
            net = trapezoid((inflow - outflow)[: end + 1], dx=0.01)
            throughput = trapezoid(np.abs(inflow) + np.abs(outflow), dx=0.01)
            assert held[end] - held[0] == pytest.approx(net, abs=5e-4 * throughput)


def test_an_orifice_settles_at_the_textbook_pressure():
    branches = {
        "pump": Branch(PUMP, "tank", "line", np.inf),
        "hole": Branch(ORIFICE, "line", "tank"),
    }
    circuit = Circuit(
        {"line": Volume(1e-4, 0.0)}, {"tank": 0.0}, branches, Oil(870.0, 1.4e9, 0.0, 1e3)
    )
    trace = circuit.run(1, {"pump": 1e-4, "hole": area(1)})
    assert trace.pressure["line"][-1] == pytest.approx(870 / 2 * (1e-4 / 0.7 / 7.854e-7) ** 2, 1e-3)


def test_the_actuator_follows_the_papers_sequence():
    position = traced(Aircraft, [])[-1].position[::100]
    travel = np.diff(position)
    assert (travel[2:8] > 0.03).all() and (travel[10:16] < -0.03).all()
    assert np.abs(travel[[0, 1, 8, 9, 16]]).max() < 0.01


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("pump_internal_leak=1", lambda s: s["Q1"] - s["Q2"]),
        ("filter_clogged=3", lambda s: s["P2"] - s["P3"]),
        ("pump_outlet_leak=1", lambda s: s["Q2"] - s["Q3"]),
        ("actuator_leak=1.5", lambda s: s["Q5"] + s["Q6"]),
        ("clamp_fracture=1", lambda s: s["Q3"]),
    ],
)
def test_each_aircraft_fault_shows_where_physics_puts_it(fault, symptom):
    sound, faulty = (symptom(simulate(Aircraft, f).streams).mean() for f in ([], [fault]))
    assert faulty > sound + 3


def test_each_rig_fault_shows_where_physics_puts_it():
    sound = simulate(Rig).streams

    def change(fault, measure):
        return measure(simulate(Rig, [fault]).streams) - measure(sound)

    assert change("valve=0.2", lambda s: np.argmax(s["PS2"][0, 500:] > 60)) in range(20, 28)
    assert change("pump", lambda s: s["FS1"][0, 200:].mean()) < -0.5
    assert change("cooler", lambda s: s["TS4"].mean()) > 2
    assert change("accumulator", lambda s: np.argmax(s["PS1"][0] > 185)) < -5


@pytest.mark.parametrize("plant", PLANTS.values())
def test_the_extremes_of_every_fault_can_be_simulated(plant):
    for name, degradation in plant.degradations.items():
        low, high = degradation.limits
        streams = simulate(plant, [f"{name}={low}@1:2", f"{name}={high}@2:3"], 4).streams
        assert all(np.isfinite(stream).all() for stream in streams.values())


def test_a_seed_settles_a_run_and_runs_differ():
    first, again, other = (simulate(Aircraft, seed=seed).streams["P5"] for seed in (1, 1, 2))
    assert (first == again).all()
    assert np.abs(first - other).mean() > 2


def test_training_runs_take_each_class_in_turn():
    labels = Recording.join(list(training_runs(Aircraft, 7, 1, 0))).labels
    assert labels.ravel().tolist() == [0, 1, 2, 3, 4, 5, 0]


def test_simulate_writes_a_fault_that_sets_in_grows_and_is_repaired(cli, tmp_path):
    options = ["--fault", "valve=0.05..0.35@1:4", "--cycles", 5, "--out", tmp_path]
    assert cli("simulate", "sim-rig", *options)[0] == 0
    recording = read_recording(tmp_path, load_machine("sim-rig"))
    assert recording.labels.T.tolist() == [[0] * 5, [0, 1, 2, 3, 0], [0] * 5, [0] * 5]
    assert recording.simulated
    assert [recording.hz(sensor) for sensor in ("PS1", "FS1", "TS1")] == [100, 10, 1]
    status, _, errors = cli("simulate", "sim-rig", *options)
    assert (status, "not empty" in errors) == (2, True)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (["actuator_leek"], "did you mean 'actuator_leak'"),
        (["actuator_leak=9"], "give 0 to 3"),
        (["actuator_leak=1..2"], "needs an end"),
        (["actuator leak"], "not of the form"),
        (["actuator_leak@1:4", "filter_clogged@3"], "one state at a time"),
    ],
)
def test_a_bad_fault_is_named(faults, message):
    with pytest.raises(UserError, match=message):
        parse_faults(faults, Aircraft)
