"""The files of a recording, wherever they are: alone, in a folder, or in a zip or tar archive."""

import contextlib
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from edge_monitor.base.errors import UserError

TABLES = (".csv", ".tsv", ".txt", ".parquet")
MAX_UNPACKED = 8e9  # bytes


class File(NamedTuple):
    path: PurePosixPath  # within the recording
    shown: str  # in messages
    read_bytes: Callable[[], bytes]

    @classmethod
    def at(cls, path: Path, root: Path | None = None) -> "File":
        return cls(PurePosixPath(path.relative_to(root or path.parent)), str(path), path.read_bytes)

    @property
    def name(self) -> str:
        return self.path.name.lower()

    def __str__(self) -> str:
        return self.shown


@contextlib.contextmanager
def open_files(path: Path) -> Iterator[list[File]]:
    """Without hidden ones, such as those that macOS and Excel leave about."""
    try:
        with _listing(path) as files:
            hidden = (".", "~$", "__MACOSX")
            yield [f for f in files if not any(part.startswith(hidden) for part in f.path.parts)]
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"cannot read {error.filename or path}: {cause}") from None
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError):
        raise UserError(
            f"{path} is neither a folder, a whole zip or tar archive, nor a "
            f"{', '.join(TABLES[:-1])} or {TABLES[-1]} file"
        ) from None


@contextlib.contextmanager
def _listing(path: Path) -> Iterator[list[File]]:
    if path.is_dir():
        yield [File.at(file, path) for file in sorted(path.rglob("*")) if file.is_file()]
    elif path.suffix.lower() in TABLES:
        path.stat()
        yield [File.at(path)]
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            _check_size(path, sum(member.file_size for member in members))
            yield [_member(path, m.filename, partial(_unzip, archive, m)) for m in members]
    else:
        files, size = [], 0
        with tarfile.open(path) as tar:
            for member in tar:  # read at once, since a compressed one can only be read forwards
                _check_size(path, size := size + member.size)
                if member.isfile() and (content := tar.extractfile(member)):
                    files.append(_member(path, member.name, partial(bytes, content.read())))
        yield files


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    try:
        return archive.read(member)
    except RuntimeError:
        raise UserError(
            f"{archive.filename} has a password or an unusual compression; unpack it yourself"
        ) from None


def _member(archive: Path, name: str, read: Callable[[], bytes]) -> File:
    return File(PurePosixPath(name), f"{archive}/{name}", read)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_UNPACKED:
        raise UserError(f"{path} unpacks to over {MAX_UNPACKED / 1e9:g} GB; unpack it yourself")
