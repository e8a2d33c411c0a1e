import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs
from support.line import Aligned
from support.press import MACHINE, START, bundle, make_recording, traffic

from edge_monitor.config.settings import Asset
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.source import Source


def decode_samples(payload):
    (samples,) = Source("a", MACHINE, Asset(), print).read("sensors/a/P", payload, 0)
    return samples.t, samples.hz, np.frombuffer(samples.block, np.float32)


@pytest.mark.parametrize(
    ("payload", "hz", "values"),
    [
        (b'{"t": 5, "v": 151.2}', 100, [151.2]),
        (b'{"t": 5.0, "v": [1, 2.5], "hz": 2, "unit": "bar"}', 2, [1, 2.5]),
        (b'{"t": 5, "v": 1e300}', 100, [np.inf]),
        (b'{"t": 5, "v": null}', 100, [np.nan]),
        (b'{"t": 5, "v": [1, NaN, null]}', 100, [1, np.nan, np.nan]),
    ],
)
def test_samples(payload, hz, values):
    t, rate, block = decode_samples(payload)
    assert (t, rate) == (5, hz)
    np.testing.assert_array_equal(block, np.float32(values))


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"151.2", "Expected `object`"),
        (b'{"v": 1}', "missing required field `t`"),
        (b'{"t": 5, "v": "1"}', r"got `str` - at `\$.v`"),
        (b'{"t": 5, "v": [true]}', "got `bool`"),
        (b'{"t": NaN, "v": 1}', "no time"),
        (b'{"t": 1767225600000, "v": 1}', "probably in milliseconds"),
        (b'{"t": 1767225600000000000, "v": 1}', "probably in nanoseconds"),
        (b'{"t": 5, "v": 1, "hz": 0}', "hz is 0"),
        (b'{"t": 5, "v": []}', "0 samples"),
        (b'{"t": 5, "v": [1, 2], "hz": 0.002}', "at most 600 s"),
        (b'{"t": 5, "v": 1, "hz": 1e-320}', "must be from 0.0017"),
        pytest.param(b'{"t": 5, "v": 1, "x": ' + b"[" * 100_000, "not JSON", id="deep"),
        pytest.param(b" " * 2_000_000, "limit of 1 MiB", id="large"),
    ],
)
@pytest.mark.field
def test_a_malformed_message_names_its_cause(payload, cause):
    with pytest.raises(Malformed, match=cause):
        decode_samples(payload)


@given(st.randoms(use_true_random=True))
def test_damaged_traffic_never_crashes_and_never_touches_another_asset(rng):
    intake = Aligned({name: (bundle(), Asset("")) for name in ("good", "bad")})
    recording, batch = make_recording([0]), []
    for _, sensor, payload in traffic(recording):
        damaged = bytearray(payload)
        for _ in range(rng.randrange(3)):
            damaged[rng.randrange(min(40, len(damaged)))] = rng.choice(b'0123456789e-.,:"[]{}\xff')
        batch += [(f"sensors/bad/{sensor}", bytes(damaged)), (f"sensors/good/{sensor}", payload)]
        batch.append(("edge-monitor/bad/ping", bytes(damaged)))
    intake.receive(batch)
    (window,) = intake.out["good"]
    np.testing.assert_array_equal(window.streams[0].samples(), recording.streams["P"][0])


@given(st.randoms(use_true_random=True))
def test_blocks_at_any_times_and_rates_are_merged_or_refused(rng):
    intake = Aligned({"a": (bundle(), Asset(""))})
    for second in range(150):
        for sensor in MACHINE.sensors:
            t = START + second / 2 + rng.choice([0, 0, -1, 1e-5, rng.uniform(-3, 3)])
            hz = rng.choice([None, None, 1e4, 1e-320, 10 ** rng.uniform(-3, 4)])
            message = {"t": t, "v": [rng.random()] * rng.choice([1, 1, 2, 50]), "hz": hz}
            intake.receive([(f"sensors/a/{sensor}", json.dumps(message).encode())])
    assert intake.out["a"]
    assert "bug" not in intake.intake.drops.totals()


def test_drops_are_all_counted_but_seldom_logged():
    intake = Aligned({"a": (bundle(), Asset(""))})
    with capture_logs() as logs:
        intake.tick(0)
        intake.receive([("sensors/a/P", b"oops"), ("sensors/a/p", b"{}")] * 500)
        intake.tick(31)
    assert [log.get("topic") for log in logs] == ["sensors/a/P", "sensors/a/p", None]
    assert "not JSON" in logs[0]["cause"]
    assert "did you mean 'P'" in logs[1]["cause"]
    assert logs[2]["totals"] == {"malformed": 500, "unknown sensor": 1}
