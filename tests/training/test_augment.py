import numpy as np
import pytest

from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Machine, Sensor, Windowing
from edge_monitor.training.augment import Augment

POINTS = 20
DERIVED = {f"phase{i}": Sensor(0.5, "s", kind="duration") for i in range(7)} | {
    "pace": Sensor(0.5, "s", kind="pace")
}


def augment_with_timings(count):
    sensors = {f"S{i}": Sensor(10) for i in range(count)}
    machine = Machine(format=1, name="m", window=Windowing(2), sensors=sensors | DERIVED)
    inputs = [Input(name, POINTS if name in sensors else 1, 0, 1) for name in machine.sensors]
    return Augment(machine, inputs, np.random.default_rng(0))


@pytest.mark.parametrize(("sensors", "most"), [(1, 0), (3, 1), (8, 2)])
def test_timings_do_not_count_as_sensors_that_can_be_left_out(sensors, most):
    augment = augment_with_timings(sensors)
    values = np.ones((100, sensors * POINTS + len(DERIVED)), np.float32)
    left_out = augment.leave_out(values, 1.0)
    assert max(map(len, left_out)) == augment.max_left_out == most
    assert values[:, -len(DERIVED) :].all()


def test_a_shift_moves_the_sensors_and_no_timing():
    values = np.random.default_rng(1).random((20, 3 * POINTS + len(DERIVED)), np.float32)
    shifted = augment_with_timings(3).shift(values, 1.0)
    assert (shifted != values).any()
    np.testing.assert_array_equal(shifted[:, -len(DERIVED) :], values[:, -len(DERIVED) :])
