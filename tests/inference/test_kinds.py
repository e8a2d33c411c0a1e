"""Switches, and the inputs of one point that say how long a cycle's phases took."""

import numpy as np
import pytest
from support.oil import DERIVED, SECONDS, SENSORS, cycles, judged, named, states, trained

from edge_monitor.config.machine import Sensor

STEADY = [40] * 80
LATER = [40] * 4


def with_input(streams, name, values):
    rows = len(streams["P"])
    return streams | {name: np.tile(np.array(values, np.float32), (rows, 1))}


def test_a_phase_that_takes_longer_is_named():
    model = trained(cycles(STEADY), SENSORS | DERIVED)
    model.warm_up()
    assert states(model, cycles(LATER, 1)) == {"normal"}
    assert named(model, cycles(LATER, 1, lag=0.1)) == {("pace", "stroke")}


def test_a_phase_of_exactly_one_second_is_no_switch():
    model = trained(with_input(cycles(STEADY), "hold", [1]), SENSORS | DERIVED)
    assert named(model, with_input(cycles(LATER, 1), "hold", [1.3])) == {("hold",)}


def test_a_switch_with_a_unit_trips():
    sensors = SENSORS | {"Clean": Sensor(1, "V", kind="switch")}
    model = trained(with_input(cycles(STEADY), "Clean", [24] * SECONDS), sensors)
    dropped = with_input(cycles(LATER, 1), "Clean", [24] * 8 + [0] * 2)
    assert named(model, dropped) == {("Clean",)}
    assert {each.verdicts["machine"].score for each in judged(model, dropped)} == {10}


@pytest.mark.parametrize("stays", [0, 1])
def test_a_switch_that_stops_moving_is_an_anomaly_and_not_stuck(stays):
    sensors = SENSORS | {"Down": Sensor(1, kind="switch")}
    model = trained(with_input(cycles(STEADY), "Down", [0, 0, 1, 1, 0, 0, 1, 1, 0, 0]), sensors)
    still = with_input(cycles(LATER, 1), "Down", [stays] * SECONDS)
    assert named(model, still) == {("Down",)}
    assert not any(judgement.problems for judgement in judged(model, still))
