import numpy as np
from msgspec import structs
from support.press import MACHINE

from edge_monitor.config.bundle import Input
from edge_monitor.config.machine import Sensor
from edge_monitor.inference.conditions import NO_CONDITIONS
from edge_monitor.training.augment import Augment
from edge_monitor.training.calibrate import FOLDS, Sample, calibrate
from edge_monitor.training.plan import Plan

LEVELS = structs.replace(MACHINE, sensors=dict.fromkeys("ABC", Sensor(0.05)))
INPUTS = [Input(name, 1, 0, 1) for name in LEVELS.sensors]
WINDOWS = 400


def calibrated(rule, mislabelled=0):
    """The twin knows the rule by which the levels give the state."""
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 1], (WINDOWS, 3)) + rng.normal(0, 0.15, (WINDOWS, 3))
    values = values.astype("f")
    labels = rule(values).astype(int)[:, None]
    labels[:mislabelled] ^= 1
    sample = Sample(values, values, labels, np.arange(WINDOWS) % FOLDS, NO_CONDITIONS)

    def twin(windows):
        return 5 * np.eye(3, dtype="f")[rule(windows).astype(int)]

    return calibrate(Plan.make(LEVELS), INPUTS, sample, Augment(LEVELS, INPUTS, rng), twin)


def one_is_high(values):
    return values[:, 0] > 0


def two_differ(values):
    return values[:, 0] * values[:, 1] < 0


def test_a_network_keeps_its_say_further_out_where_no_linear_rule_will_do():
    assert calibrated(two_differ).familiar > 1.5 * calibrated(one_is_high).familiar


def test_one_wrong_label_does_not_lower_the_weights():
    clean, spoilt = (calibrated(one_is_high, mislabelled).trust[0] for mislabelled in (0, 1))
    np.testing.assert_array_equal(spoilt, clean)
