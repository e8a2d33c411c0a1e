"""A helper process that ends when its `with` block does."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

SECONDS_TO_STOP = 5  # A process that takes longer is killed.


@contextlib.contextmanager
def child(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
