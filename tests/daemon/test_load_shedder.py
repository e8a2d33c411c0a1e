"""The load shedder on a made-up clock. The real flood is one of the trials of tools/faults.py."""

from edge_monitor.daemon.load_shedder import CROWDED, LoadShedder, Traffic

NOW = 1000.0


def refused_after(seconds, shedder=None, read=CROWDED, quiet_heard=NOW, pinged_at=None):
    """One long read, with no tick, in which `loud` costs 20,000 messages a second."""
    shedder = shedder or LoadShedder()
    loud = Traffic(messages=5000, heard=NOW)
    quiet = Traffic(messages=5000, heard=quiet_heard)
    shedder.watch({"loud": loud, "quiet": quiet})
    if pinged_at is not None:
        loud.messages = pinged_at
        shedder.pinged("loud", NOW - 1)
        loud.messages = 5000
    shedder.reading(read, NOW)
    for tenths in range(round(10 * seconds)):
        loud.other_cost += 2000
        quiet.other_cost += 2
        shedder.review(NOW + tenths / 10)
    return shedder.refused


def test_the_costly_asset_is_refused_within_one_long_read_until_it_calms_down():
    assert refused_after(0.9) == set()
    shedder = LoadShedder()
    assert refused_after(1.7, shedder) == {"loud"}
    shedder.review(NOW + 3)
    assert shedder.refused == set()


def test_speed_is_no_offence_while_nobody_waits():
    assert refused_after(10, read=CROWDED - 1) == set()
    assert refused_after(10, quiet_heard=NOW - 600) == set()


def test_a_replay_and_the_backlog_on_connecting_are_let_through():
    connected = LoadShedder()
    connected.connected(NOW - 0.1)
    assert refused_after(20, pinged_at=4700) == refused_after(20, connected) == set()


def test_one_ping_is_no_licence_to_run_ahead():
    assert refused_after(2, pinged_at=0) == {"loud"}
