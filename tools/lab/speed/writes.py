"""The bytes that one rig's daemon writes, as the kernel counts them."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from edge_monitor.store.recorder import find_windows
from lab.parts import Daemon
from lab.speed.load import encode, stream
from lab.speed.streams import measure
from lab.speed.subjects import DAEMON, Running, running

CYCLES_A_DAY = 1440
EVENTS = 100


def writes() -> Iterator[str]:
    for singly, manner in ((False, "in blocks"), (True, "sample by sample")):
        with running(DAEMON, 1) as subject:
            yield f"{manner}, {_steady(subject, singly)}"
    with running(DAEMON, 1) as subject:
        yield _alerts(subject)


def _steady(subject: Running, singly: bool) -> str:
    """A cycle in real time, after seven in which the alert is raised and its evidence kept."""
    messages = stream("sim-rig", 480, singly)
    measure(subject, encode([m for m in messages if m[0] <= 420], 1, 20), 7)
    time.sleep(2)  # for the tick that notes what was sent
    everywhere, on_disk = _written(subject)
    measure(subject, encode([(t - 420, s, p) for t, s, p in messages if t > 420], 1, 1), 1)
    after = _written(subject)
    return (
        f"between alerts: {(after[0] - everywhere) * CYCLES_A_DAY / 1e9:.2f} GB a day, "
        f"of which {(after[1] - on_disk) * CYCLES_A_DAY / 1e9:.2f} GB to the disk"
    )


def _alerts(subject: Running) -> str:
    assert isinstance(subject.process, Daemon)
    measure(subject, encode(stream("sim-rig", 480), 1, 100), 8)
    sizes = [file.stat().st_size for file in find_windows(subject.process.state, "rig1")]
    client, before = subject.client, _written(subject)[1]
    for number in range(EVENTS):
        action = "unshelve" if number % 2 else "shelve"
        client.command("rig1", request=f"{number}", action=action, component="valve", seconds=600)
        client.expect("rig1/reply", number + 1)
        time.sleep(1.2)  # each is noted as sent by itself, as rare events are
    each = (_written(subject)[1] - before) / EVENTS
    return (
        f"{each / 1e3:.0f} kB per alert event; {sum(sizes) / 1e6:.1f} MB of evidence per alert; "
        f"{sum(sizes) / len(sizes) * CYCLES_A_DAY / 1e9:.2f} GB a day if every window is recorded"
    )


def _written(subject: Running) -> tuple[int, int]:
    """To any file, and to the disk. The runtime folder is in memory."""
    counts = dict(
        re.findall(r"(\w+): (\d+)", Path(f"/proc/{subject.process.process.pid}/io").read_text())
    )
    return int(counts["wchar"]), int(counts["write_bytes"])
