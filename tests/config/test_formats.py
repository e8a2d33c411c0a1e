"""A mapping is either refused when the configuration is loaded, or a decoder can work with it."""

import contextlib
import json
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.press import MACHINE, START

from edge_monitor.config.formats import PRESETS
from edge_monitor.config.settings import Asset
from edge_monitor.payloads.decoders import DECODERS
from edge_monitor.payloads.limits import Malformed
from edge_monitor.payloads.source import Source

PIECES = [*"{}.*?!:[]P", "{key}", "{P}", "{topic}"]


@pytest.mark.parametrize(
    ("format", "line", "cause"),
    [
        ("json", 'name = "{device}/{tag"', "a brace has no partner"),
        ("kepware", 'name = "{id}}"', "a brace has no partner"),
        ("influx", 'name = "{name}.{key"', "a brace has no partner"),
        ("json", 'name = "tag"', "put a field in braces"),
        ("json", 'name = "{device}/{}"', "write each field in a pair of braces"),
        ("json", 'name = "{id:03d}"', "nothing else between them"),
        ("json", 'name = "{unit.}"', "one dot between them"),
        ("json", 'rows = "d..points"', "one dot between them"),
        ("json", 'time = ["t", "meta.*"]', "only for rows"),
        ("influx", 'name = "{measurement}"', "no field 'measurement'"),
        ("influx", 'value = "v"', "takes only name and time_unit"),
        ("number", 'value = "v"', "takes no mapping"),
    ],
)
def test_check_refuses_an_unusable_mapping(cli, tmp_path, format, line, cause):
    config = tmp_path / "monitor.toml"
    config.write_text(f'[assets.a]\nmachine = "sim-rig"\nformat = "{format}"\nmapping.{line}\n')
    status, _, errors = cli("check", "--config", config)
    assert status == 2
    assert cause in errors and "assets.a" in errors


def decoded(format, mapping, payload):
    """Each sensor's value, or None for a missing sample."""
    asset = msgspec.convert({"format": format, "mapping": mapping}, Asset)
    entries = Source("a", MACHINE, asset, print).read("gw", payload.encode(), START)
    values = {each.sensor: np.frombuffer(each.block, np.float32).item() for each in entries}
    return {sensor: None if math.isnan(value) else value for sensor, value in values.items()}


def test_a_question_mark_is_part_of_the_key_outside_the_path_to_the_rows():
    rows = [
        {"tag": "P", "value": 1.5, "valid?": True, "valid": False},
        {"tag": "F", "value": 2.5, "valid?": False, "valid": True},
    ]
    mapping = {"name": "{tag}", "quality": "valid?"}
    assert decoded("json", mapping, json.dumps(rows)) == {"P": 1.5, "F": None}


def test_a_colon_may_be_part_of_a_tag_of_line_protocol():
    lines = "rig,opc:id=P,opc=T value=1.5\nrig,opc:id=F,opc=T value=2.5"
    assert decoded("influx", {"name": "{tags.opc:id}"}, lines) == {"P": 1.5, "F": 2.5}


@settings(max_examples=300)
@given(
    format=st.sampled_from(["json", "kepware", "influx"]),
    mapping=st.dictionaries(
        st.sampled_from(["rows", "bad_rows", "name", "value", "time", "quality"]),
        st.lists(st.sampled_from(PIECES), max_size=4).map("".join),
        max_size=2,
    ),
)
def test_no_mapping_that_loads_makes_its_decoder_fail(format, mapping):
    try:
        asset = msgspec.convert({"format": format, "mapping": mapping}, Asset)
    except msgspec.ValidationError:
        return
    source = Source("a", MACHINE, asset, print)
    for payload in (json.dumps({"P": [{"P": 1}, 2]}), "rig P=1"):
        with contextlib.suppress(Malformed):
            assert {entry.asset for entry in source.read("gw", payload.encode(), 0)} <= {"a"}


def test_the_formats_use_every_decoder_and_no_other():
    assert {preset.decoder for preset in PRESETS.values()} == set(DECODERS)
