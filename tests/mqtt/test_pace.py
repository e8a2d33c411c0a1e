import pytest

from edge_monitor.mqtt.pace import Pace


def backlog_after(seconds, rate, in_flight):
    """Messages left with a broker that allows so many in flight, and the reads that it took."""
    pace, now, taken, reads = Pace(), 0.0, 0, 0
    while now < seconds:
        read = max(1, min(int(now * rate) - taken, in_flight))
        taken, reads = taken + read, reads + 1
        now = max(now + 0.0002 + pace.after(read, now), (taken + 1) / rate)
    return now * rate - taken, reads


def test_a_machines_blocks_for_each_second_never_wait():
    pace = Pace()
    assert not any(pace.after(1, second + n / 1e4) for second in range(1, 99) for n in range(18))


def test_dense_traffic_is_read_many_messages_at_a_time():
    assert backlog_after(10, 5000, in_flight=32_000)[1] < 1000


@pytest.mark.parametrize("in_flight", [10, 32, 200])
def test_a_broker_with_few_messages_in_flight_is_not_held_up(in_flight):
    assert backlog_after(10, 20_000, in_flight)[0] < 500
