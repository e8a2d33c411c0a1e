"""Alerts follow unbroken runs and the recent share, on timelines as `play` reads them."""

import random

import msgspec
import pytest
from support.verdicts import NAMES, RIG, brief, play, seconds_of

from edge_monitor.config.machine import Windowing

SEEDS = range(40)
SLIDING = msgspec.structs.replace(RIG, window=Windowing(6, 1))


def moves(timeline, **options):
    return [(e.event, NAMES.index(e.state)) for e in play(timeline, **options)]


def random_runs(rng, count=12):
    """Steady states, each unlike the one before."""
    runs = [(0, 10)]
    for _ in range(count):
        state = rng.choice([each for each in range(4) if each != runs[-1][0]])
        runs.append((state, rng.randint(8, 30)))
    return runs


@pytest.mark.parametrize("pattern", ["30", "03", "300", "3000", "3?0", "3-0-"])
def test_an_intermittent_fault_raises_one_alert_and_holds_it(pattern):
    assert moves(pattern * 50) == [("raised", 3)]


@pytest.mark.parametrize("pattern", ["3300", "33000", "333000", "3333300"])
def test_a_fault_that_comes_in_spells_is_held_once_it_has_come_back_twice(pattern):
    assert moves(pattern * 30) == [("raised", 3), ("cleared", 0)] * 2 + [("raised", 3)]


def test_a_second_repair_clears_as_quickly_as_the_first():
    assert brief(play("3300" * 2)) == ["1 raised 3", "3 cleared 0", "5 raised 3", "7 cleared 0"]


def test_an_intermittent_fault_clears_after_its_repair():
    assert brief(play("30" * 10 + "0" * 20)) == ["8 raised 3", "23 cleared 0"]


@pytest.mark.parametrize(
    ("timeline", "states"),
    [
        ("11" + "31" * 10, [1, 3]),
        ("11" + "13" * 10, [1, 3]),
        ("33" + "01" * 10, [3, 1]),
        ("33" + "10" * 10, [3, 1]),
        ("33" + "12" * 10, [3, 2]),
        ("31" * 10 + "1" * 20 + "0" * 20, [1, 3, 1, 0]),
    ],
)
def test_severity_moves_both_ways_under_alternating_verdicts(timeline, states):
    assert [state for _, state in moves(timeline)] == states


@pytest.mark.parametrize(
    ("timeline", "events"),
    [
        ("0" * 9 + "1001001001", []),
        ("0" * 9 + "111101010001", ["10 raised 1", "18 cleared 0"]),
        ("3" * 20 + "0010010010100", ["1 raised 3", "21 cleared 0"]),
    ],
)
def test_a_short_burst_of_wrong_verdicts_is_not_an_intermittent_fault(timeline, events):
    assert brief(play(timeline + "0" * 30)) == events


def test_a_fault_beyond_training_says_so_and_asks_again():
    _, _, worse = play("11a!!")
    assert worse.message == "rig1 valve: small lag (worse than anything in training)"
    assert (worse.event, worse.beyond_training, worse.acknowledged) == ("changed", True, False)


def test_sliding_windows_count_in_window_lengths():
    odd_instant = "3" * 6  # Six windows contain it.
    assert moves(("0" * 200 + odd_instant) * 3, machine=SLIDING) == []
    assert moves((odd_instant + "0" * 6) * 30, machine=SLIDING) == [("raised", 3)]


def test_a_long_raise_delay_is_not_cut_short_by_the_share():
    assert moves("3" * 10 + "0" * 99, raise_after=600) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_on_clean_runs_the_alert_follows_at_the_second_cycle(seed):
    runs = random_runs(random.Random(seed))
    expected = []
    start = runs[0][1]
    for state, length in runs[1:]:
        expected.append((start + 1, NAMES[state]))
        start += length
    events = play("".join(str(state) * length for state, length in runs))
    assert [(seconds_of(event), event.state) for event in events] == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_single_odd_verdict_does_nothing(seed):
    rng = random.Random(seed)
    clean = "".join(str(state) * (length + 20) for state, length in random_runs(rng, 4))
    settled = [at for at in range(3, len(clean) - 3) if len({*clean[at - 3 : at + 4]}) == 1]
    for at in rng.sample(settled, 5):
        odd = clean[:at] + rng.choice("0123?-") + clean[at + 1 :]
        assert brief(play(odd)) == brief(play(clean))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_that_comes_at_random_is_alerted_and_hardly_chatters(seed):
    rng = random.Random(seed)
    share = rng.uniform(0.4, 0.75)
    events = play("".join("3" if rng.random() < share else "0" for _ in range(300)))
    times = [*map(seconds_of, events), 300]
    assert sum(end - start for start, end in zip(times[::2], times[1::2], strict=False)) > 270
    assert len(events) <= 9  # Unbroken runs of two alone would give dozens.


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_came_before_the_alert_ends_at_a_state_that_lasts(seed):
    rng = random.Random(seed)
    state = rng.randrange(4)
    events = play("33" + "".join(rng.choices("00123!?-", k=60)) + str(state) * 21)
    assert (events[-1].state, events[-1].beyond_training) == (NAMES[state], False)
