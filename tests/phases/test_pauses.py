"""An operator's pause leaves the rest of its cycle in place."""

import numpy as np
import pytest

from edge_monitor.phases.common_shape import Phases
from edge_monitor.phases.pauses import find_pauses

USUAL = np.array([0, 1, 4, 7, 11, 13, 14], float)
NO_WAITS = np.zeros(4, bool)


def test_a_slow_restart_is_part_of_the_pause_and_lone_frames_are_none():
    is_paused = np.zeros(100, bool)
    is_paused[10:40] = is_paused[44:48] = is_paused[[70, 76]] = True
    assert find_pauses(is_paused, 0, 0.1).tolist() == [pytest.approx([1, 4.8])]


def test_the_time_lost_in_stopping_and_starting_counts_as_pause():
    """The cycle runs a tenth slower than usual, and its second phase loses 0.4 s more."""
    actual = np.array([0, 1, 4.3, 8, 12.4, 14.6, 15.6])
    phases = Phases(0, USUAL, actual, pauses=np.array([[4.5, 9.5]]))
    mended = phases.mended(NO_WAITS)
    assert mended.durations == pytest.approx([3.3, 3.3, 4.4, 2.2])
    assert mended.pauses.tolist() == [pytest.approx([4.5, 9.9])]
    assert mended.times_of(2) == pytest.approx(phases.times_of(2))
