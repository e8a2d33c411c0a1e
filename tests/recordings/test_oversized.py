"""A huge file that is no recording is refused before much of it is in memory."""

import gzip
import tarfile
import tracemalloc
import zipfile

import pytest
from support.press import MACHINE, make_recording

from edge_monitor.base.errors import UserError
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import load_machine
from edge_monitor.recordings.options import Options
from edge_monitor.recordings.read import read_recording
from edge_monitor.recordings.uci import write_recording

MEGABYTE = 1_000_000
HUGE = 2000 * MEGABYTE


def make_huge(path, head=b"time,P,F,T"):
    """The file is sparse, and so takes no room on the disk."""
    with path.open("wb") as file:
        file.write(head)
        file.truncate(HUGE)
    return path


def assert_refused(message, megabytes, read, *arguments):
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            read(*arguments)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < megabytes * MEGABYTE


@pytest.fixture(autouse=True)
def _import_the_readers_before_measuring():
    import pyarrow.parquet  # noqa: F401

    import edge_monitor.recordings.tables  # noqa: F401


def tar_header(name):
    member = tarfile.TarInfo(name)
    member.size = HUGE
    return member.tobuf()


@pytest.mark.parametrize("filling", [b"1", b"1\n"])
def test_a_zip_that_packs_too_well(tmp_path, filling):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("week.csv", "w") as member,
    ):
        for _ in range(110 // len(filling)):
            member.write(filling * MEGABYTE)
    assert_refused("times its size", 5, read_recording, tmp_path / "a.zip", MACHINE)


def test_a_zip_with_a_long_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("week.csv", b"1," * 20 * MEGABYTE)
    assert_refused("line of over 4 MB", 15, read_recording, tmp_path / "a.zip", MACHINE)


@pytest.mark.parametrize(
    ("name", "head", "message"),
    [
        ("week.tar.gz", tar_header("week.csv"), "times its size"),
        ("week.csv.gz", b"time,P,F,T", "neither a folder"),
    ],
    ids=["tar", "gzip"],
)
def test_a_gzip_file(tmp_path, name, head, message):
    # Gzip files may be joined end to end, which spares compressing all of it.
    filling = gzip.compress(b"1" * 10 * MEGABYTE)
    (tmp_path / name).write_bytes(gzip.compress(head) + filling * 201)
    assert_refused(message, 5, read_recording, tmp_path / name, MACHINE)


@pytest.mark.parametrize(
    ("name", "head", "message", "megabytes"),
    [
        ("week.csv", b"time,P,F,T\n0,1,2,3\n", "line of over 4 MB", 15),
        ("week.parquet", b"", "not a whole Parquet file", 5),
        ("week.tar", tar_header("week.csv"), "line of over 100 MB", 130),
    ],
    ids=["csv", "parquet", "tar"],
)
def test_a_plain_file(tmp_path, name, head, message, megabytes):
    assert_refused(message, megabytes, read_recording, make_huge(tmp_path / name, head), MACHINE)


@pytest.mark.parametrize("name", ["P.txt", "profile.txt", "recording.toml"])
def test_a_file_of_the_uci_layout(tmp_path, name):
    write_recording([make_recording([0])], tmp_path, MACHINE)
    make_huge(tmp_path / name)
    assert_refused(rf"{name} .* over \d+ MB", 130, read_recording, tmp_path, MACHINE)


def test_labels(tmp_path):
    (tmp_path / "week.csv").write_text("time,P,F,T\n0,1,2,3\n")
    options = Options(labels=make_huge(tmp_path / "log.csv"))
    assert_refused(
        "log.csv has a line", 15, read_recording, tmp_path / "week.csv", MACHINE, options
    )


def test_a_configuration_and_a_machine_description(tmp_path):
    path = make_huge(tmp_path / "huge.toml")
    assert_refused("over 16 MB", 20, load_config, path)
    assert_refused("over 16 MB", 20, load_machine, str(path))
