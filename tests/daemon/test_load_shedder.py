"""The floodgate on a made-up clock. The real flood is a trial in test_faults.py."""

from types import SimpleNamespace

from edge_monitor.daemon.load_shedder import CROWDED, LoadShedder

NOW = 1000.0


def feed(cost, heard):
    return SimpleNamespace(cost=cost, heard=heard, messages=5000, paced_until=0)


def refused_after(seconds, gate=None, read=CROWDED, quiet_heard=NOW, pinged_at=None):
    """One long read, with no tick, in which `loud` costs 20,000 messages a second."""
    gate = gate or LoadShedder()
    loud, quiet = feed(0, NOW), feed(0, quiet_heard)
    if pinged_at is not None:
        loud.messages = pinged_at
        gate.pinged(loud, NOW - 1)
        loud.messages = 5000
    gate.reading(read, NOW)
    for tenths in range(round(10 * seconds)):
        loud.cost, quiet.cost = loud.cost + 2000, quiet.cost + 2
        gate.review(NOW + tenths / 10, {"loud": loud, "quiet": quiet})
    return gate.closed


def test_the_costly_asset_is_refused_within_one_long_read_until_it_calms_down():
    assert refused_after(0.9) == set()
    gate = LoadShedder()
    assert refused_after(1.7, gate) == {"loud"}
    gate.review(NOW + 3, {"loud": feed(100, NOW)})
    assert gate.closed == set()


def test_speed_is_no_offence_while_nobody_waits():
    assert refused_after(10, read=CROWDED - 1) == set()
    assert refused_after(10, quiet_heard=NOW - 600) == set()


def test_a_replay_and_the_backlog_on_connecting_are_let_through():
    connected = LoadShedder()
    connected.connected(NOW - 0.1)
    assert refused_after(20, pinged_at=4700) == refused_after(20, connected) == set()


def test_one_ping_is_no_licence_to_run_ahead():
    assert refused_after(2, pinged_at=0) == {"loud"}
