import shutil

import numpy as np
import pytest
from support.press import MACHINE, make_recording

from edge_monitor.base.errors import UserError
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.uci import write_recording

CLEAN = make_recording([0, 1, 2])


@pytest.fixture
def folder(tmp_path):
    write_recording([CLEAN], tmp_path / "rec", MACHINE)
    return tmp_path / "rec"


def assert_clean(path):
    recording = read_recording(path, MACHINE)
    np.testing.assert_equal(recording.streams, CLEAN.streams)
    np.testing.assert_equal(recording.labels, CLEAN.labels)
    assert recording.hz("F") == 10


def edit(file, change):
    file.write_bytes(change(file.read_text()).encode())


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", ", "),
        lambda text: text.replace("\t", "  "),
        lambda text: text.replace("\t", ";").replace(".", ","),
        lambda text: text.replace("\n", "\t\n"),
        lambda text: "\n" + text.replace("\n", "\n\t\t\n\n"),
        lambda text: "Press 7, morning shift\nfirst\tsecond\n" + text.upper(),
        lambda text: '"' + text.strip().replace("\t", '";"').replace("\n", '"\n"') + '"',
    ],
)
def test_files_as_people_save_them(folder, change):
    for file in folder.glob("*.txt"):
        edit(file, change)
    assert_clean(folder)


def test_a_zip_with_a_folder_inside_and_prose_beside_the_data(folder):
    (folder / "description.txt").write_bytes("Schütze".encode("latin-1"))
    (folder / "P.txt").rename(folder / "p.TXT")
    (folder / "profile.txt").write_text("0\t1\n1.0\t0\n2\t0\n")
    assert_clean(type(folder)(shutil.make_archive(folder, "zip", folder.parent, "rec")))


def test_a_typographic_minus_sign(folder):
    edit(folder / "T.txt", lambda text: "\u2212" + text)
    assert read_recording(folder, MACHINE).streams["T"][0, 0] == -CLEAN.streams["T"][0, 0]


@pytest.mark.parametrize("cell", ["", "#N/A", "inf", "1e99"])
def test_a_cell_with_no_value_is_a_missing_sample(folder, cell):
    edit(folder / "T.txt", lambda text: cell + text[text.index("\t") :])
    stream = read_recording(folder, MACHINE).streams["T"]
    assert np.argwhere(np.isnan(stream)).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("T.txt", lambda text: text + "1\t2\n", "T.txt, line 4: 2 values where line 1 has 20"),
        ("T.txt", lambda text: "x" + text, "T.txt, line 1, column 1: 'x.*' is not a number"),
        ("T.txt", lambda text: text.split("\n", 1)[1], "T.txt has 2 rows but P.txt has 3"),
        ("T.txt", lambda text: text.replace("\n", "\t7\n"), "21 values per row where 20"),
        ("T.txt", lambda text: "", "T.txt is empty"),
        ("T.txt", lambda text: "1,234\t2,345\n" * 3, "decimals or thousands"),
        ("profile.txt", lambda text: "0\n7\n2\n", "line 2: seal has no state '7'.*1 or worn"),
        ("recording.toml", lambda text: "cycle_seconds = 5", "cycles of 5 s"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(folder, name, change, message):
    edit(folder / name, change)
    with pytest.raises(UserError, match=message):
        read_recording(folder, MACHINE)


def test_what_is_no_recording(folder):
    with pytest.raises(UserError, match="neither a folder, a whole zip"):
        read_recording(folder / "recording.toml", MACHINE)
    with pytest.raises(UserError, match="No such file"):
        read_recording(folder / "nothing", MACHINE)
    (folder / "F.txt").unlink()
    with pytest.raises(UserError, match=r"lacks F\.txt"):
        read_recording(folder, MACHINE)
