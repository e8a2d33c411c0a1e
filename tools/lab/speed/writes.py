"""The bytes that one rig's daemon writes, as the kernel counts them."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from edge_monitor.store.recorder import find_windows
from lab.speed.load import encode, stream
from lab.speed.streams import CYCLE, MANNERS, measure
from lab.speed.subjects import DAEMON, Running, running

CYCLES_A_DAY = 86_400 // CYCLE
CYCLES = 8  # By the last of these, the alert has been raised and its evidence kept.
EVENTS = 100


class Written(NamedTuple):
    """Counts of bytes. The runtime folder is in memory, and so is in the first only."""

    to_any_file: int
    to_disk: int


def writes() -> Iterator[str]:
    for singly, manner in MANNERS.items():
        with running(DAEMON, 1) as subject:
            yield f"{manner}, {_between_alerts(subject, singly)}"
    with running(DAEMON, 1) as subject:
        yield _for_alerts(subject)


def _between_alerts(subject: Running, singly: bool) -> str:
    """Only the last cycle is counted, and it is sent in real time."""
    messages = stream("sim-rig", CYCLES * CYCLE, singly)
    last_start = (CYCLES - 1) * CYCLE
    earlier = [message for message in messages if message.due <= last_start]
    last = [message._replace(due=message.due - last_start) for message in messages[len(earlier) :]]
    measure(subject, encode(earlier, rigs=1, speed=20), windows=CYCLES - 1)
    time.sleep(2)  # The daemon's next tick notes what was sent.
    before = _written(subject)
    measure(subject, encode(last, rigs=1, speed=1), windows=1)
    after = _written(subject)
    in_all = _gigabytes_a_day(after.to_any_file - before.to_any_file)
    to_disk = _gigabytes_a_day(after.to_disk - before.to_disk)
    return f"between alerts: {in_all:.2f} GB a day, of which {to_disk:.2f} GB to the disk"


def _for_alerts(subject: Running) -> str:
    measure(subject, encode(stream("sim-rig", CYCLES * CYCLE), rigs=1, speed=100), CYCLES)
    sizes = [file.stat().st_size for file in find_windows(subject.daemon.state, "rig1")]
    client = subject.client
    before = _written(subject)
    for number in range(EVENTS):
        action = "unshelve" if number % 2 else "shelve"
        client.command("rig1", request=f"{number}", action=action, component="valve", seconds=600)
        client.expect("rig1/reply", number + 1)
        time.sleep(1.2)  # Each event is noted as sent in a tick of its own, as rare events are.
    per_event = (_written(subject).to_disk - before.to_disk) / EVENTS
    recording_all = _gigabytes_a_day(sum(sizes) / len(sizes))
    return (
        f"{per_event / 1e3:.0f} kB per alert event; {sum(sizes) / 1e6:.1f} MB of evidence per "
        f"alert; {recording_all:.2f} GB a day if every window is recorded"
    )


def _gigabytes_a_day(bytes_a_cycle: float) -> float:
    return bytes_a_cycle * CYCLES_A_DAY / 1e9


def _written(subject: Running) -> Written:
    text = Path(f"/proc/{subject.process.process.pid}/io").read_text()
    counts = dict(re.findall(r"(\w+): (\d+)", text))
    return Written(int(counts["wchar"]), int(counts["write_bytes"]))
