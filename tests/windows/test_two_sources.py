"""Two publishers on one asset are noticed, and the quirks of a single one are not."""

import json
import random

import pytest
from support.press import MACHINE, SLIDING, START, bundle, make_recording, restamp, traffic
from support.streams import Receiver, alternate, as_sent, by_second, settings_for, starts

HEALTHY = make_recording([0] * 6)
FAILING = make_recording([2] * 6, seed=3)
MODELS = pytest.mark.parametrize("model", [bundle(), SLIDING], ids=["cycles", "sliding"])


def hear(messages, model=None):
    sent = [(f"sensors/a/{sensor}", payload) for _, sensor, payload in messages]
    return Receiver(model or bundle()).send(sent)


def second_publisher(offset, singly):
    """Its clock is off by `offset`, and its messages come a moment after the first one's."""
    messages = traffic(FAILING, START + offset, singly)
    return [(due - offset + 0.001, *rest) for due, *rest in messages]


def assert_noticed(heard):
    """The first windows may close before the second publisher has shown itself."""
    settled = [window for window in heard.live if 55 <= window.span.start - START < 95]
    assert settled and starts(window for window in settled if not window.two_sources) == []
    assert len(set(starts(heard.windows))) == len(heard.windows)


@pytest.mark.field
@MODELS
@pytest.mark.parametrize("offset", [0, 0.3, -0.3, 0.304, 0.5, 2, 5, -8, 25, -25])
def test_two_publishers_of_blocks(model, offset):
    both = sorted(traffic(HEALTHY) + second_publisher(offset, singly=False))
    assert_noticed(hear(both, model))


@pytest.mark.parametrize("offset", [0.3, 0.304, -25])
def test_two_publishers_of_single_samples(offset):
    both = sorted(traffic(HEALTHY, singly=True) + second_publisher(offset, singly=True))
    assert_noticed(hear(both))


@pytest.mark.parametrize("format", ["kepware", "influx"])
@pytest.mark.parametrize("offset", [0.3, 0.304, 0.5, 25])
def test_two_gateways(format, offset):
    both = alternate(by_second(format, HEALTHY, 0), by_second(format, FAILING, offset), 1)
    assert_noticed(Receiver(bundle(), settings_for(format)).send(as_sent(both)))


@MODELS
@pytest.mark.parametrize("singly", [False, True])
def test_duplicates_disorder_and_jitter_are_one_source(model, singly):
    rng = random.Random(0)
    messages = traffic(HEALTHY.take(slice(0, 3)), singly=singly)
    messages = restamp(messages, lambda s: rng.uniform(-0.4, 0.4) / MACHINE.sensors[s].hz)
    twice = sorted(messages * 2, key=lambda message: message[0] + rng.uniform(0, 2))
    windows = hear(twice, model).windows
    assert windows and not any(window.two_sources for window in windows)


@pytest.mark.parametrize("times", [1.25, 2, 3])
def test_an_understated_rate_is_one_source(times):
    messages = []
    for due, sensor, payload in traffic(HEALTHY):
        fields = json.loads(payload)
        fields["t"] = START + (fields["t"] - START) / times
        messages.append((due, sensor, json.dumps(fields).encode()))
    windows = hear(messages, SLIDING).windows[2:]
    assert windows and not any(window.two_sources for window in windows)


@pytest.mark.parametrize("stops", ["ahead", "behind"])
def test_when_one_of_two_gateways_stops_the_other_is_followed(stops):
    long = make_recording([0] * 14)
    ahead = by_second("native", long, 25)
    behind = by_second("native", make_recording([2] * 14, seed=3), 0)
    heard = Receiver(bundle(), settings_for("native"))
    heard.in_real_time(a + b for a, b in zip(ahead[:100], behind, strict=False))
    assert heard.live[-1].two_sources
    heard.in_real_time((behind if stops == "ahead" else ahead)[100:])
    assert starts(heard.live)[-3:] == [at + 25 * (stops == "behind") for at in (220, 240, 260)]
    assert not any(window.two_sources for window in heard.live[-3:])
    assert heard.items == heard.windows
