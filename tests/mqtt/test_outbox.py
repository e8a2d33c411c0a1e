import tracemalloc

import pytest
from support.line import Line
from support.press import cycles

from edge_monitor.mqtt.outbox import MAX_WAITING, Outbox
from edge_monitor.protocol.topics import MessageKind, OutboundMessage

VALVE, PUMP = (f"edge-monitor/a/alerts/{name}" for name in ("valve", "pump"))


def event(topic, seq):
    return OutboundMessage(
        seq, topic, b"%d" % seq, MessageKind.ALERT if "alerts" in topic else MessageKind.DIAGNOSIS
    )


def deliver(outbox, refuse=()):
    sent = []
    while batch := outbox.next_batch(20):
        for message in batch:
            outbox.answered(message.topic in refuse)
            if message.topic not in refuse:
                sent.append(int(message.payload))
    return sent


def test_no_event_overtakes_a_refused_one_of_the_same_alert():
    outbox = Outbox([event(VALVE, 1), event(VALVE, 2), event(PUMP, 3)], [])
    assert deliver(outbox, refuse=[VALVE]) == [3]
    outbox.add(event(VALVE, 4))
    assert deliver(outbox) == []
    outbox.retry_refused()
    assert deliver(outbox) == [1, 2, 4]


@pytest.mark.parametrize(
    ("held", "again"), [(b"3", [4]), (b"1", [2, 3, 4]), (None, [3, 4]), (b"4", [4])]
)
def test_what_the_broker_has_lost_is_sent_again_in_order(held, again):
    outbox = Outbox([event(VALVE, seq) for seq in (1, 2, 3)], [])
    deliver(outbox)
    outbox.add(event(VALVE, 4))
    outbox.restore({VALVE: held} if held else {}, [])
    assert deliver(outbox) == again


@pytest.mark.field
def test_a_day_without_a_broker_loses_no_alert_and_takes_no_more_memory(press, tmp_path):
    line = Line(tmp_path, press / "press.bundle").send(cycles(1, 1, 2, 2)).wait(20)
    tracemalloc.start()
    line.wait(86_400 // 10, step=10)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 100_000
    assert [state for *_, state in line.alerts] == ["worn", "blown", "lost"]

    # And if only the publisher is shut out, while a window a second keeps coming.
    outbox = Outbox([], [])
    for second in range(86_400):
        outbox.add(event(VALVE if second % 3600 == 0 else "edge-monitor/a/diagnosis", second))
    assert len(outbox) <= MAX_WAITING + 24
    assert [n for n in deliver(outbox) if n % 3600 == 0] == [*range(0, 86_400, 3600)]


def test_an_unsent_event_does_not_follow_a_later_one_that_the_broker_has():
    outbox = Outbox([event(VALVE, 3)], [])
    outbox.restore({VALVE: b"5"}, [event(VALVE, 5)])
    assert deliver(outbox) == []


def test_a_topic_that_is_set_aside_keeps_its_events_and_their_order():
    diagnosis = "edge-monitor/a/diagnosis"
    outbox = Outbox([event(VALVE, 1), event(diagnosis, 2), event(VALVE, 3), event(PUMP, 4)], [])
    outbox.next_batch(1)
    assert outbox.connection_lost() == [event(VALVE, 1)]
    outbox.put_aside(VALVE)
    assert deliver(outbox) == [4, 2]  # Alerts go first, since more topics may be forbidden.
    outbox.retry_refused()
    outbox.restore({PUMP: b"4"}, [])
    assert deliver(outbox) == []
    assert outbox.set_aside == [event(VALVE, 1)]
    outbox.taken_separately(event(VALVE, 1))
    assert deliver(outbox) == [3]
    assert [message.number for message in outbox.take_finished()] == [4, 2, 1, 3]


def test_of_a_refused_topic_that_is_no_alert_only_the_newest_message_waits():
    diagnosis = "edge-monitor/a/diagnosis"
    outbox = Outbox([event(diagnosis, number) for number in range(50)], [])
    assert deliver(outbox, refuse=[diagnosis]) == []
    assert (len(outbox), outbox.refused) == (1, [diagnosis])
    outbox.add(event(diagnosis, 50))
    assert deliver(outbox) == [50]
    assert (len(outbox), outbox.refused) == (0, [])


def test_a_refused_status_does_not_follow_a_newer_one():
    older, newer = (
        event("edge-monitor/_daemon/d", n)._replace(kind=MessageKind.STATUS) for n in (1, 2)
    )
    outbox = Outbox([event(VALVE, 3)], [])
    outbox.add_status(older)
    assert deliver(outbox, refuse=[older.topic]) == [3]
    outbox.retry_refused()
    outbox.add_status(newer)
    assert deliver(outbox) == [2]
