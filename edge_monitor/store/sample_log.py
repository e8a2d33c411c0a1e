"""The entries that are not yet dealt with, in files that outlive the process.

How it works. Entries are numbered as they come, and that number is their position. A file is named
by the position of its first entry, and holds records: a length, a checksum, and the MessagePack of
a position and the entries from there on. After a restart, the entries before an asset's bookmark
only refill its open windows, and those after it are dealt with as if they had just come.

What always holds:
- An entry is in the log before any work that follows from it is begun.
- A file is only ever appended to, so a crash can damage nothing but its last record.
"""

import os
import struct
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import msgspec

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.payloads.entries import CommandGiven, Entry, Loss, Mark, Memory, Samples
from edge_monitor.windows.state import AlignerState

# The endings keep the name that the sample log had in the first release.
SUFFIX = ".journal-2"
SUFFIX_1 = ".journal-1"  # Files of format 1 are read, but not written.
POSITION_DIGITS = 16
HEADER = struct.Struct("<II")  # The length of a record's body, and its checksum.
FILE_BYTES = 1 << 20
KEPT_FILES = 2  # These are the file with the oldest needed entry, and the one before it.
FEWEST_FILES = KEPT_FILES + 1

_record = msgspec.msgpack.Decoder(tuple[int, list[Entry]])
_record_1 = msgspec.msgpack.Decoder(tuple[int, list[tuple[str, str, float, float, bytes]]])


class Bookmark(msgspec.Struct, frozen=True):
    """An asset's entries before this position have been dealt with, and left its aligner here."""

    position: int
    aligner: AlignerState = msgspec.field(name="place")  # State format 2 stores it by that name.
    memory: dict[str, bytes] = {}  # This is the content of its latest `Memory` entries, by name.


class SampleLog:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.unwritable = DaemonProblem(f"cannot write to {folder}")
        self.overfull = DaemonProblem("a restart would lose unfinished windows")
        self._folder = folder
        self._max_files = max(FEWEST_FILES, max_bytes // FILE_BYTES)
        found = folder.glob("[0-9]" * POSITION_DIGITS + ".*")
        self._files = deque(sorted(file for file in found if file.suffix in (SUFFIX, SUFFIX_1)))
        self._handle: int | None = None
        self._size = 0  # So many bytes have been written to the open file.

    def append(self, position: int, entries: list[Entry]) -> None:
        """It writes once and does not sync, since the kernel outlives any crash of the process."""
        body = msgspec.msgpack.encode((position, entries))
        record = HEADER.pack(len(body), crc32(body)) + body
        try:
            if self._handle is None or self._size >= FILE_BYTES:
                self._handle = self._begin_file(position)
            if os.write(self._handle, record) < len(record):
                raise OSError("the disk is full")
            self._size += len(record)
            self.unwritable.end()
        except OSError as error:
            self.unwritable.begin(error)
            self.clear()  # With a hole the log is of little use, and the state needs the room.

    def read(self) -> Iterator[tuple[int, list[Entry]]]:
        """The position and the entries of each record, as far as its file is whole."""
        for file in [*self._files]:
            decode = _decode_format_1 if file.suffix == SUFFIX_1 else _record.decode
            try:
                yield from map(decode, _bodies(file.read_bytes()))
            except (OSError, msgspec.DecodeError):
                continue  # Losing some open windows is better than never starting again.

    def release(self, position: int) -> None:
        """Entries before `position` are needed no more. One more file stays, to tell repeats by."""
        while len(self._files) > KEPT_FILES and int(self._files[KEPT_FILES].stem) <= position:
            self._delete_oldest()
        if len(self._files) < self._max_files:
            self.overfull.end()

    def clear(self) -> None:
        self.close()
        while self._files:
            self._delete_oldest()

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None

    def _begin_file(self, position: int) -> int:
        self.close()
        while len(self._files) >= self._max_files:
            self.overfull.begin("the sample log has reached its share of `disk_cap_mb`")
            self._delete_oldest()
        file = self._folder / f"{position:0{POSITION_DIGITS}}{SUFFIX}"
        handle = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        self._size = 0
        if file not in self._files:
            self._files.append(file)
        return handle

    def _delete_oldest(self) -> None:
        try:
            self._files.popleft().unlink(missing_ok=True)
        except OSError as error:
            self.unwritable.begin(error)


def _bodies(content: bytes) -> Iterator[memoryview]:
    rest = memoryview(content)
    while len(rest) > HEADER.size:
        size, checksum = HEADER.unpack_from(rest)
        body = rest[HEADER.size : HEADER.size + size]
        if not size or crc32(body) != checksum:
            return
        yield body
        rest = rest[HEADER.size + size :]


def _decode_format_1(body: memoryview) -> tuple[int, list[Entry]]:
    position, rows = _record_1.decode(body)
    return position, [_entry_of_format_1(*row) for row in rows]


def _entry_of_format_1(asset: str, name: str, t: float, hz: float, content: bytes) -> Entry:
    """Format 1 had one shape for all entries, and told their kind in place of a sensor's name."""
    if name == "cycle":
        return Mark(asset, t)
    if name == "":
        return CommandGiven(asset, content)
    if name == "?":
        return Loss(asset)
    if name.startswith("="):
        return Memory(asset, name, content)
    return Samples(asset, name, t, hz, content)
