"""Counts the recorder's files, and deletes the oldest so that they stay within their cap."""

import contextlib
import math
from pathlib import Path

BLOCK = 4096  # A file takes a whole number of blocks of this many bytes.


class FileQueue:
    """Files, oldest first, with the bytes that each takes on disk."""

    def __init__(self) -> None:
        self.sizes: dict[Path, int] = {}
        self.total = 0

    def add(self, file: Path, size: int) -> None:
        self.sizes[file] = math.ceil(size / BLOCK) * BLOCK
        self.total += self.sizes[file]

    def remove(self, file: Path) -> None:
        self.total -= self.sizes.pop(file, 0)


class CappedFiles:
    """Evidence is deleted last, as long as it takes no more than half of the cap."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._plain = FileQueue()
        self._evidence = FileQueue()

    def size_of(self, file: Path) -> int | None:
        return self._plain.sizes.get(file) or self._evidence.sizes.get(file)

    def count(self, file: Path, size: int, is_evidence: bool) -> None:
        """The file becomes the newest of its kind."""
        self._uncount(file)
        queue = self._evidence if is_evidence else self._plain
        queue.add(file, size)

    def delete(self, file: Path) -> None:
        self._uncount(file)
        with contextlib.suppress(OSError):
            file.unlink()

    def fit_in(self, size: int) -> None:
        """Make room under the cap for a new file, and for the list that may name it."""
        self._trim_to(self._max_bytes - size - 2 * BLOCK)

    def give_up(self, size: int) -> None:
        self._trim_to(self._total - size)

    @property
    def _total(self) -> int:
        return self._plain.total + self._evidence.total

    def _uncount(self, file: Path) -> None:
        self._plain.remove(file)
        self._evidence.remove(file)

    def _trim_to(self, limit: int) -> None:
        while self._total > max(limit, 0):
            is_crowding = self._evidence.total > self._max_bytes / 2
            queue = self._evidence if is_crowding or not self._plain.sizes else self._plain
            self.delete(next(iter(queue.sizes)))
