"""The commands that need no broker."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.press import DESCRIPTION, MACHINE, make_recording

from edge_monitor.cli import history, main
from edge_monitor.config.bundle import read_bundle
from edge_monitor.config.load import load_config
from edge_monitor.recordings.uci import write_recording

ROOT = Path(__file__).parents[2]
ASSET = '[assets.rig1]\nmodel = "uci-rig"\n'


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_the_example_configuration_is_valid(cli):
    status, output, _ = cli("check", "--config", ROOT / "monitor.toml")
    assert status == 0
    assert "10 Hz: sensors/rig1/{FS1,FS2}" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[broker]\nprot = 1\n" + ASSET, "unknown key 'broker.prot'; did you mean 'port'?"),
        (ASSET + "Lateness = 1", "'assets.rig1.Lateness'; did you mean 'lateness'?"),
        ('[broker]\nport = "1883"\n' + ASSET, "got `str` - at `broker.port`"),
        ('[broker]\nhost = "mqtt://box"\n' + ASSET, "host name or address"),
        ('device = "gpu"\n' + ASSET, "did you mean 'cpu'?"),
        ("[broker\n", "line 1"),
        ('name =\u00a0"edge"', "replace the no-break space"),
        ("name = \u201cedge\u201d", "replace the left double quotation mark"),
        ("", "no asset is listed"),
        ("[assets.rig1]", "assets.rig1 needs a `model`"),
        ('[assets."a/#"]\nmodel = "uci-rig"', "'a/#' cannot name an asset"),
        ('[assets.rig1]\nmodel = "uci_rig"', "did you mean 'uci-rig'?"),
        ('[assets.rig1]\nmodel = "monitor.toml"', "not a whole model bundle"),
        ('[assets.rig1]\nmodel = "~nobody-here/x"', "there is no file"),
        (ASSET + "hop = 1", "cycle by cycle"),
    ],
)
def test_a_mistake_in_the_configuration_is_one_message(cli, tmp_path, text, message):
    (tmp_path / "monitor.toml").write_text(text)
    status, output, errors = cli("check", "--config", tmp_path / "monitor.toml")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_paths_start_at_the_files_folder_and_defaults_come_from_systemd(press, monkeypatch):
    file = press / "line.toml"
    file.write_text(
        '\ufeffstate_dir = "state"\n[http]\nport = 1\n[assets.a]\nmodel = "press.bundle"'
    )
    config = load_config(file)
    assert config.state_dir == str(press / "state")
    assert config.assets["a"].model == str(press / "press.bundle")
    assert config.name.endswith("-line")
    file.write_text(ASSET)
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/granted")
    assert load_config(file).state_dir == "/var/lib/granted"


def test_cuda_without_a_gpu_is_a_clear_error(tmp_path):
    (tmp_path / "monitor.toml").write_text('device = "cuda"\nstate_dir = "state"\n' + ASSET)
    command = [sys.executable, "-m", "edge_monitor", "run"]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "set it to 'auto' or 'cpu'" in result.stderr


def test_diagnose_prints_a_message_per_cycle(cli, press):
    status, output, table = cli("diagnose", press / "wear", "--model", press / "press.bundle")
    first, *_ = messages = lines(output)
    assert status == 0
    assert [*first] == [
        *("schema", "id", "asset", "model", "start", "end", "status", "reasons", "components")
    ]
    assert (first["start"], first["end"]) == (
        "2026-01-01T00:00:00.000Z",
        "2026-01-01T00:00:20.000Z",
    )
    states = [message["components"]["seal"]["state"] for message in messages]
    assert states == ["tight", "tight", "worn", "worn", "blown", "blown", "tight", "tight"]
    assert len({message["id"] for message in messages}) == 8
    assert "8 of 8 states right" in table


def test_diagnose_takes_cycles_and_a_start(cli, press):
    options = ["--model", press / "press.bundle", "--cycles", "4:5"]
    _, output, _ = cli("diagnose", press / "wear", *options, "--start", "2020-05-01T12:00+02:00")
    (message,) = lines(output)
    assert message["start"] == "2020-05-01T10:00:00.000Z"
    assert message["components"]["seal"]["severity"] == "critical"


def test_gaps_are_bridged_or_refused_with_a_reason(cli, press, tmp_path):
    recording = make_recording([1, 1])
    recording.streams["F"][0, 50:53] = recording.streams["P"][1, 500:900] = np.nan
    recording.streams["F"][1, 50:90] = np.nan
    write_recording([recording], tmp_path, MACHINE)
    bridged, refused = lines(cli("diagnose", tmp_path, "--model", press / "press.bundle")[1])
    assert (bridged["status"], bridged["components"]["seal"]["state"]) == ("degraded", "worn")
    assert bridged["reasons"] == ["F: 0.3 s of 20 s missing, bridged"]
    assert (refused["status"], refused["components"]) == ("no_verdict", {})
    assert refused["reasons"] == ["P, F: 4 s of 20 s missing, too much to bridge"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cycles", "3:2"], "B above A"),
        (["--cycles", "0:9"], "the recording has 8 cycles"),
        (["--start", "2026-01-01T00:00"], "no time zone"),
        (["--start", "01/02/2026"], "not a time"),
    ],
)
def test_a_bad_option_is_one_message(cli, press, options, message):
    status, _, errors = cli("diagnose", press / "wear", "--model", press / "press.bundle", *options)
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors


def test_training_is_seeded_and_recorded(cli, press, tmp_path):
    archive = shutil.make_archive(tmp_path / "download", "zip", press / "training")
    names = []
    for seed in (5, 5, 6):
        options = ["--machine", press / "press.toml", "--out", tmp_path / "b", "--epochs", 1]
        assert cli("train", archive, *options, "--seed", seed, "--cycles", "0:30")[0] == 0
        bundle = read_bundle(str(tmp_path / "b"))
        names.append(bundle.name)
    assert names[0] == names[1] != names[2]
    record = bundle.manifest.training
    assert (record["seed"], record["cycles"]) == (6, 30)
    assert record["windows_by_state"] == {"seal": {"tight": 10, "worn": 10, "blown": 10}}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hz = 10,", "rate = 10,", "unknown key 'sensors.F.rate'"),
        ("T = ", "cycle = ", "reserved"),
        ('"warning"', '"ok"', "no other, must have the severity 'ok' - at `components.seal`"),
        ('"blown"', '"worn"', "share a name"),
    ],
)
def test_a_mistake_in_a_machine_description(cli, press, tmp_path, old, new, message):
    (tmp_path / "m.toml").write_text(DESCRIPTION.replace(old, new))
    options = ["--machine", tmp_path / "m.toml", "--out", tmp_path / "b"]
    status, _, errors = cli("train", press / "wear", *options)
    assert status == 2
    assert message in errors


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("network.torchscript", b"PK", b"XX", "does not match its checksum"),
        ("manifest.json", b'"format": 2', b'"format": 3', "upgrade Edge Monitor"),
    ],
)
def test_a_changed_bundle_is_refused(cli, press, tmp_path, name, old, new, message):
    changed = tmp_path / "changed.bundle"
    with zipfile.ZipFile(press / "press.bundle") as source, zipfile.ZipFile(changed, "w") as target:
        for member in source.namelist():
            text = source.read(member)
            target.writestr(member, text.replace(old, new, 1) if member == name else text)
    status, _, errors = cli("diagnose", press / "wear", "--model", changed)
    assert status == 2
    assert message in errors


@pytest.mark.parametrize(
    ("modules", "banned"),
    [
        ("cli", "numpy"),
        (
            "cli views.terminal mqtt.commands mqtt.feeder recordings.read recordings.scorecard",
            "torch numba",
        ),
        ("daemon.service", "edge_monitor.training edge_monitor.simulation"),
    ],
)
def test_nothing_imports_more_than_it_needs(modules, banned):
    imports = "".join(f"import edge_monitor.{module}; " for module in modules.split())
    script = f"{imports}import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(banned.split()) & set(loaded)


def test_diagnose_and_check_need_no_torch_for_an_anomaly_model(cli, press, tmp_path):
    model = tmp_path / "anomaly.bundle"
    options = ["--machine", press / "press.toml", "--arch", "anomaly", "--no-score"]
    assert cli("train", press / "training", *options, "--out", model)[0] == 0
    config = tmp_path / "monitor.toml"
    config.write_text(f'device = "cuda"\nassets.press1.model = "{model}"')
    script = (
        "import sys; from edge_monitor.cli import main; "
        "print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    for command in (["diagnose", press / "wear", "--model", model], ["check", "--config", config]):
        output = subprocess.check_output([sys.executable, "-c", script, *command], text=True)
        assert output.splitlines()[-1] == "0 False"


def test_a_per_cent_sign_in_a_commands_docstring_does_not_break_the_help(monkeypatch, capsys):
    monkeypatch.setattr(history, "__doc__", "List 100% of it.")
    with pytest.raises(SystemExit):
        main(["--help"])
    assert "List 100% of it." in capsys.readouterr().out


def test_one_table_declares_many_like_assets(tmp_path):
    (tmp_path / "m.toml").write_text('[assets."{north,south}-{09..10}"]\nmodel = "uci-rig"')
    assert [*load_config(tmp_path / "m.toml").assets] == [
        "north-09",
        "north-10",
        "south-09",
        "south-10",
    ]
