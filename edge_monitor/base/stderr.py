"""A standard error that never fails and never waits, so that the log cannot stop the daemon."""

import atexit
import io
import os
import queue
import select
import stat
import sys
import threading
import time

STDERR = 2
MAX_WAITING = 2000  # Further writes are dropped.
DRAIN_SECONDS = 0.5


class SafeStderr(io.TextIOBase):
    """Writes to a file at once. A pipe, socket or terminal may block, so it gets a thread."""

    def __init__(self) -> None:
        self.trouble = ""  # This says why text is being lost, if it is.
        self._waiting: queue.Queue[bytes] = queue.Queue(MAX_WAITING)
        self._is_file = stat.S_ISREG(os.fstat(STDERR).st_mode)
        if not self._is_file:
            threading.Thread(target=self._write_waiting, name="log", daemon=True).start()

    def write(self, text: str) -> int:
        data = text.encode(errors="backslashreplace")
        if self._is_file:
            self._write_now(data)
        else:
            try:
                self._waiting.put_nowait(data)
            except queue.Full:
                self.trouble = "nothing reads it"
        return len(text)

    def fileno(self) -> int:
        return STDERR

    def isatty(self) -> bool:
        return os.isatty(STDERR)

    def drain(self) -> None:
        """Give the last lines a moment to be written."""
        deadline = time.monotonic() + DRAIN_SECONDS
        while self._waiting.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)

    def _write_waiting(self) -> None:
        while True:
            self._write_now(self._waiting.get())
            self._waiting.task_done()

    def _write_now(self, data: bytes) -> None:
        try:
            while data:
                try:
                    data = data[os.write(STDERR, data) :]
                except BlockingIOError:  # The parent process has made the pipe non-blocking.
                    select.select([], [STDERR], [])
        except OSError as error:
            self.trouble = error.strerror or repr(error)
        else:
            self.trouble = ""


def protect_stderr() -> None:
    """Replace `sys.stderr` for good, unless the caller of `main` has put its own stream there."""
    # Were a standard stream left closed, the next file or socket would take its number and the log.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        pass
    os.close(spare)
    if sys.stderr is sys.__stderr__:
        sys.stderr = SafeStderr()
        atexit.register(drain_stderr)


def stderr_problems() -> list[str]:
    if isinstance(sys.stderr, SafeStderr) and sys.stderr.trouble:
        return [f"cannot write the log: {sys.stderr.trouble}"]
    return []


def drain_stderr() -> None:
    if isinstance(sys.stderr, SafeStderr):
        sys.stderr.drain()
