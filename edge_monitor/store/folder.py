"""A folder that belongs to one daemon."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from edge_monitor.base.errors import UserError


@contextlib.contextmanager
def claim(folder: Path, key: str) -> Iterator[None]:
    """Create and lock the folder that the setting `key` names.

    The lock is on the folder itself, so it needs no room and outlasts a replaced file.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"cannot create {folder}: {error.strerror}; set {key}") from None
        yield  # A full disk is reported by whatever fails to write.
        return
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another daemon uses {folder}; set another {key}") from None
        yield
    finally:
        os.close(handle)
