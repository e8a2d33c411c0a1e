"""What `check --live` makes of one asset's traffic."""

import json
import struct

from msgspec import structs
from support.press import START, bundle

from edge_monitor.config.settings import Asset
from edge_monitor.payloads.decoders import guess_format
from edge_monitor.setup.asset import AssetCheck


def test_check_live_finds_a_mistyped_prefix_a_missing_mark_and_packed_floats():
    settings = Asset(format="kepware", topics=["gw"], prefix="B.", tags={"Oil": "T", "Flow": "F"})
    rows = [{"id": tag, "v": 1, "t": START * 1000} for tag in ("A.P", "A.Oil", "A.Flow", "C.P")]
    for prefix, change in (("B.", 'set prefix = "A."'), ("A.", "no cycle mark came")):
        check = AssetCheck("a", structs.replace(settings, prefix=prefix), bundle())
        check.hear("gw", json.dumps({"values": rows}).encode(), START)
        assert any(line.startswith(change) for line in check.report(60)[1])
    assert guess_format("a/P", struct.pack("<dff", START, 0, 1.5)) == "float32"
