"""The files of a recording, wherever they are: alone, in a folder, or in a zip or tar archive.

A file that cannot be a recording is refused before much of it is in memory.
"""

import contextlib
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from edge_monitor.base.errors import UserError

PARQUET = ".parquet"
TABLES = (".csv", ".tsv", ".txt", PARQUET)
TABLES_IN_WORDS = f"{', '.join(TABLES[:-1])} or {TABLES[-1]}"
HIDDEN = (".", "~$", "__MACOSX")  # macOS and Excel leave files about whose names begin like this.

MEGABYTE = 1_000_000
MAX_LINE = 100 * MEGABYTE  # One line of the UCI layout may hold hours of a fast sensor.
MAX_UNPACKED = 8000 * MEGABYTE
# Measurements pack to a tenth or so. A large archive that packs far better holds something else.
MAX_PACKING = 200
LARGE_ARCHIVE = 100 * MEGABYTE


class File(NamedTuple):
    path: PurePosixPath  # Its path within the recording.
    shown: str  # What messages call it.
    opener: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path, root: Path | None = None) -> "File":
        within = PurePosixPath(path.relative_to(root or path.parent))
        return cls(within, str(path), lambda: path.open("rb"))

    @property
    def name(self) -> str:
        return self.path.name.lower()

    def open(self, mode: Literal["rb"] = "rb") -> IO[bytes]:
        return self.opener()

    def read_text(self, max_line: int = MAX_LINE) -> str:
        with self.open() as stream:
            data = _read_lines(stream, self.shown, max_line)
        return data.decode("utf-8-sig", errors="replace")

    def __str__(self) -> str:
        return self.shown


@contextlib.contextmanager
def open_files(path: Path) -> Iterator[list[File]]:
    """Lists the files that are not hidden. They can be read until the block ends."""
    try:
        with _listing(path) as files:
            yield [file for file in files if not _is_hidden(file.path)]
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"cannot read {error.filename or path}: {cause}") from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError):
        raise UserError(
            f"{path} is neither a folder, a whole zip or tar archive, nor a {TABLES_IN_WORDS} file"
        ) from None


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith(HIDDEN) for part in path.parts)


@contextlib.contextmanager
def _listing(path: Path) -> Iterator[list[File]]:
    if path.is_dir():
        yield [File.at(file, path) for file in sorted(path.rglob("*")) if file.is_file()]
    elif path.suffix.lower() in TABLES:
        path.stat()  # This raises if there is no such file.
        yield [File.at(path)]
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_size(path, sum(member.file_size for member in members))
            yield [
                _member(path, member.filename, partial(_unzip, archive, member))
                for member in members
            ]
    else:
        yield _unpack_tar(path)


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except RuntimeError:
        raise UserError(
            f"{archive.filename} has a password or an unusual compression; unpack it yourself"
        ) from None


def _unpack_tar(path: Path) -> list[File]:
    """A compressed tar archive can only be read forwards, so its files are read as they come."""
    files = []
    size = 0
    with tarfile.open(path) as archive:
        for member in archive:
            size += member.size
            _check_size(path, size)
            name = member.name.lower()
            is_wanted = name.endswith((*TABLES, ".toml")) and not _is_hidden(PurePosixPath(name))
            if not (member.isfile() and is_wanted):
                continue
            stream = archive.extractfile(member)
            assert stream
            if name.endswith(PARQUET):
                data = read_parquet_bytes(stream, f"{path}/{member.name}")
            else:
                data = bytes(_read_lines(stream, f"{path}/{member.name}", MAX_LINE))
            files.append(_member(path, member.name, partial(io.BytesIO, data)))
    return files


def _member(archive: Path, name: str, opener: Callable[[], IO[bytes]]) -> File:
    return File(PurePosixPath(name), f"{archive}/{name}", opener)


def _check_size(path: Path, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED:
        raise UserError(f"{path} unpacks to over {MAX_UNPACKED / 1e9:g} GB; unpack it yourself")
    if unpacked > max(LARGE_ARCHIVE, MAX_PACKING * path.stat().st_size):
        raise UserError(
            f"{path} unpacks to {unpacked / MEGABYTE:.0f} MB, over {MAX_PACKING} times its size, "
            "which measurements do not; if it is a recording, unpack it yourself"
        )


def read_parquet_bytes(stream: IO[bytes], shown: str) -> bytes:
    signature = stream.read(4)
    if signature != b"PAR1":
        raise UserError(f"{shown} is not a whole Parquet file: it does not begin like one")
    return signature + stream.read()


def _read_lines(stream: IO[bytes], shown: str, max_line: int) -> bytearray:
    """Reads the whole stream, but gives up as soon as a line is longer than `max_line` bytes."""
    data = bytearray()
    line_start = 0
    while chunk := stream.read(MEGABYTE):
        last_break = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        if last_break >= 0:
            line_start = len(data) + last_break + 1
        data += chunk
        if len(data) - line_start > max_line:
            raise UserError(
                f"{shown} has a line of over {max_line // MEGABYTE} MB; it should be text with a "
                "line for each row"
            )
    return data
