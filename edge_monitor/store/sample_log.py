"""The samples, marks and commands that are not yet dealt with, in files that outlive the process.

Entries are numbered as they come. A file is named by the position of its first entry, and holds
records: a length, a checksum, and the MessagePack of a position and the entries from there on.
"""

import os
import struct
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import msgspec

from edge_monitor.base.problem import DaemonProblem
from edge_monitor.payloads.source import Entry
from edge_monitor.windows.state import AlignerState

SUFFIX = ".journal-1"
HEADER = struct.Struct("<II")
FILE_BYTES = 1 << 20
_record = msgspec.msgpack.Decoder(tuple[int, list[Entry]])


class Bookmark(msgspec.Struct, frozen=True):
    """An asset's entries before this position have been dealt with, and left its aligner here."""

    position: int
    place: AlignerState
    memory: dict[str, bytes] = {}


class SampleLog:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.unwritable = DaemonProblem(f"cannot write to {folder}")
        self.overfull = DaemonProblem("a restart would lose unfinished windows")
        self._folder, self._most_files = folder, max(3, most_bytes // FILE_BYTES)
        self._files = deque(sorted(folder.glob("?" * 16 + SUFFIX)))
        self._handle: int | None = None
        self._size = 0

    def append(self, position: int, entries: list[Entry]) -> None:
        """One write and no sync: the kernel keeps it, whatever happens to the process."""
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
            self.clear()  # with a hole it is of little use, and the state needs the room

    def read(self) -> Iterator[tuple[int, list[Entry]]]:
        """Each file as far as it is whole."""
        for file in [*self._files]:
            try:
                data, at = memoryview(file.read_bytes()), 0
            except OSError:
                continue
            while at + HEADER.size < len(data):
                size, checksum = HEADER.unpack_from(data, at)
                body = data[at + HEADER.size : (at := at + HEADER.size + size)]
                if not size or crc32(body) != checksum:
                    break
                yield _record.decode(body)

    def release(self, position: int) -> None:
        """Entries before `position` are needed no more. One more file stays, to tell repeats by."""
        while len(self._files) > 2 and int(self._files[2].stem) <= position:
            self._delete_oldest()
        if len(self._files) < self._most_files:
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
        while len(self._files) >= self._most_files:
            self.overfull.begin("the journal has reached its share of `disk_cap_mb`")
            self._delete_oldest()
        file = self._folder / f"{position:016}{SUFFIX}"
        handle, self._size = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 0
        if file not in self._files:
            self._files.append(file)
        return handle

    def _delete_oldest(self) -> None:
        try:
            self._files.popleft().unlink(missing_ok=True)
        except OSError as error:
            self.unwritable.begin(error)
