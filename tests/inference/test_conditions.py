"""Conditions explain the other sensors, and are still watched themselves."""

import numpy as np
import pytest
from support.oil import DERIVED, SECONDS, SENSORS, bundle, cycles, judged, named, states, trained

from edge_monitor.config.machine import Sensor
from edge_monitor.inference.model import open_model
from edge_monitor.training.rooms import with_shared_temperatures

DAY = np.linspace(20, 50, 16)
# On a steady day at 40 °C, these are about twice the smallest sizes that are caught.
SMALL_FAULTS = [({"leak": 1.6}, "P"), ({"clog": 0.1}, "Drop"), ({"fouling": 0.6}, "Outlet")]


def warm_up(count):
    return 50 - 30 * np.exp(-4 * np.arange(count) / count)


def slowness(count):
    return np.random.default_rng(count).uniform(0.8, 1.2, count)


@pytest.fixture(scope="module")
def warming():
    return trained(cycles(warm_up(300)))


@pytest.fixture(scope="module")
def steady():
    return trained(cycles([40] * 150))


@pytest.fixture(scope="module")
def paced():
    return trained(cycles(warm_up(400), slowness=slowness(400)), SENSORS | DERIVED)


@pytest.mark.parametrize(("fault", "sensor"), SMALL_FAULTS)
def test_a_small_fault_is_caught_through_a_warm_up_as_on_a_steady_day(
    warming, steady, fault, sensor
):
    assert named(steady, cycles([40] * 8, 1, **fault)) == {(sensor,)}
    assert named(warming, cycles(DAY, 1, **fault)) == {(sensor,)}


def test_a_healthy_warm_up_is_normal_and_so_is_a_slightly_colder_or_hotter_day(warming):
    assert states(warming, cycles([17, *DAY, 54], 1)) == {"normal"}


def test_the_pace_and_the_oil_explain_the_others_together(paced):
    oil = warm_up(60)[10:]
    assert states(paced, cycles(oil, 1, slowness(50))) == {"normal"}
    assert named(paced, cycles(oil, 1, slowness(50), clog=0.12)) == {("Drop",)}
    assert named(paced, cycles(oil, 1, slowness(50), lag=0.1)) == {("stroke",)}


def test_a_pace_well_beyond_its_range_is_an_anomaly(paced):
    assert {sensors[0] for sensors in named(paced, cycles([45] * 4, 1, 1.5))} == {"pace"}


@pytest.mark.parametrize("degrees", [38, 39, 41, 42])
def test_oil_a_little_off_that_of_a_steady_day_is_normal_and_hides_no_plain_fault(steady, degrees):
    assert states(steady, cycles([degrees] * 4, 1)) == {"normal"}
    assert named(steady, cycles([degrees] * 4, 1, leak=8)) <= {("P",), ("Oil", "P")}


@pytest.mark.parametrize("unit", ["", "degF"])
def test_so_it_is_with_another_unit_or_none(unit):
    def converted(streams):
        return streams | {name: streams[name] * 1.8 + 32 for name in ("Oil", "Outlet")}

    sensors = SENSORS | dict.fromkeys(["Oil", "Outlet"], Sensor(1, unit))
    model = trained(converted(cycles([40] * 100)), sensors)
    assert states(model, converted(cycles([42] * 4, 1))) == {"normal"}
    assert named(model, converted(cycles([50] * 4, 1))) == {("Oil",)}


def test_so_it_is_for_a_temperature_that_always_read_the_same():
    def whole_degrees(streams):
        return streams | {name: streams[name].round() for name in ("Oil", "Outlet")}

    model = trained(whole_degrees(cycles([41] * 100)))
    assert states(model, whole_degrees(cycles([42, 42.5, 43], 1))) == {"normal"}
    assert named(model, whole_degrees(cycles([48], 1))) == {("Oil",)}


@pytest.mark.parametrize("degrees", [5, 62, 90])
def test_oil_well_beyond_its_range_is_named_first(warming, steady, degrees):
    for model in (warming, steady):
        firsts = {sensors[0] for sensors in named(model, cycles([degrees] * 3, 1))}
        assert firsts <= {"Oil", "Outlet"}


def test_a_mode_that_only_ran_warm_may_start_as_cold_as_another_did():
    bundles = [bundle(cycles(oil)) for oil in (np.linspace(42, 50, 100), warm_up(100))]
    alone = open_model(bundles[0])
    shared = open_model(with_shared_temperatures(bundles)[0])
    assert states(alone, cycles([20], 1)) == {"anomaly"}
    assert states(shared, cycles(DAY, 1)) == {"normal"}
    assert [each.status for each in judged(shared, cycles([20, 45], 1))] == ["degraded", "ok"]
    assert named(shared, cycles([5, 62], 1)) == {("Oil",)}


def test_an_outlet_that_warms_more_than_the_oil_has_not_merely_followed(steady):
    assert named(steady, cycles([41] * 4, 1, fouling=1.2)) == {("Outlet",)}


@pytest.mark.parametrize("sensor", ["Oil", "Outlet"])
@pytest.mark.parametrize("death", [np.nan, 0], ids=["silent", "zero"])
def test_a_dead_temperature_is_no_anomaly_and_hides_no_plain_fault(paced, sensor, death):
    def without(streams):
        return streams | {sensor: streams[sensor] * death}

    assert states(paced, without(cycles(DAY, 1, slowness(16)))) == {"unknown"}
    assert named(paced, without(cycles(DAY, 1, slowness(16), leak=6))) == {("P",)}


def test_a_fault_that_looks_like_warmer_oil_does_not_name_the_oil():
    sensors = {name: SENSORS[name] for name in ("P", "Q", "Drop", "Oil")}
    model = trained(cycles(warm_up(200)), sensors)
    thinned = cycles([36] * 4, 1) | {"Oil": cycles([30] * 4, 1)["Oil"]}
    assert all("Oil" not in sensors for sensors in named(model, thinned))


def test_a_source_that_rounds_the_temperatures_gives_no_anomaly(warming):
    streams = cycles(DAY + 0.4, 1)
    rounded = streams | {name: streams[name].round() for name in ("Oil", "Outlet")}
    assert states(warming, rounded) == {"normal"}


def pump(speeds, seed, head=1.0):
    """A pump that runs smoothly, so that all of its sensors are steady within a window."""
    rng = np.random.default_rng(seed)
    speed = np.array(speeds)[:, None] * np.ones(SECONDS)
    signals = {"Speed": 1500 * speed, "P": 10 * head * speed**2, "Power": 40 * speed**3}
    noises = {"Speed": 1, "P": 0.02, "Power": 0.1}
    return {name: rng.normal(each, noises[name]).astype("f") for name, each in signals.items()}


@pytest.mark.parametrize("kind", ["", "condition"])
def test_a_speed_explains_sliding_windows_and_a_steady_pressure_is_still_judged(kind):
    sensors = {
        "P": Sensor(1, "bar"),
        "Power": Sensor(1, "kW"),
        "Speed": Sensor(1, "rpm", kind=kind),
    }
    model = trained(pump(np.repeat(np.linspace(0.6, 1, 200), 2), 0), sensors, hop=SECONDS)
    speeds = np.linspace(0.65, 1, 8)
    assert states(model, pump(speeds, 1)) == {"normal"}
    assert named(model, pump(speeds, 1, head=0.97)) == {("P",)}
    assert states(model, pump([1.3], 1)) == {"anomaly"}


def test_no_sensor_is_blamed_for_a_condition_that_has_changed(warming):
    assert not any(each.problems for each in judged(warming, cycles([5, 30, 90], 1)))
