"""Days of one rig's data at full speed, with an alert event every other cycle."""

import contextlib
import time
from pathlib import Path

from edge_monitor.store.history import read_history
from lab.plant import ROUND, UNITS, expect, play, traffic
from lab.trials.crashes import running, settled

CAP_MB = 20  # This is the least that can be set.
MESSAGES_PER_CYCLE = 60 * 17 + 1  # Each of 17 sensors sends a block a second, after one mark.
MESSAGES_PER_ROUND = ROUND * MESSAGES_PER_CYCLE + 1
CYCLES_PER_DAY = 1440


def soak(folder: Path, days: float) -> str:
    rounds = round(days * CYCLES_PER_DAY / ROUND)
    memory = []
    disk = []
    with running(folder, f"disk_cap_mb = {CAP_MB}") as (broker, daemon, client):

        def measure(number: int) -> None:
            if number % MESSAGES_PER_ROUND == 0:
                memory.append(daemon.megabytes())
                disk.append(_megabytes_in(daemon.state))

        began = time.monotonic()
        play(broker.port, "marked", traffic("marked", UNITS["marked"], rounds), measure)
        took = time.monotonic() - began
        outcome = settled(client, "marked")
        kept = len(read_history(daemon.state))
    early = max(memory[: len(memory) // 4 + 1])
    late = max(memory)
    expect(len(outcome.diagnoses) == rounds * ROUND, f"{len(outcome.diagnoses)} diagnoses came")
    expect(late < early + 10, f"memory rose from {early:.0f} to {late:.0f} MB")
    expect(max(disk) < CAP_MB, f"{max(disk):.1f} MB on disk")
    return (
        f"{days:g} days in {took:.0f} s: {len(outcome.diagnoses)} diagnoses, {len(outcome.events)} "
        f"events ({kept} still in the history); at most {early:.0f} MB of memory in the first "
        f"quarter and {late:.0f} MB in all; at most {max(disk):.1f} MB on disk, of {CAP_MB}"
    )


def _megabytes_in(folder: Path) -> float:
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total / 1e6
