#!/usr/bin/env python3
"""Put a real daemon and a real Mosquitto through crashes, outages and abuse.

The machines are simulated, except in `alerts`, which needs --recording and --evaluation.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from lab.plant import expect
from lab.trials import abuse, bridge, crashes, soak

TESTS = Path(__file__).parent.parent / "tests"


def trials(options: argparse.Namespace) -> dict[str, Callable[[Path], str]]:
    short, seed = options.short, options.seed
    rounds = 2 if short else 20

    def alerts(folder: Path) -> str:
        from lab.studies.alert_rates import alert_rates

        return alert_rates(options.recording, options.evaluation)

    return {
        "kills": lambda folder: crashes.kills(folder, 3 if short else 100, rounds, seed),
        "links": lambda folder: crashes.links(folder, 1 if short else 5, rounds),
        "bridge": lambda folder: bridge.bridge(folder, rounds),
        "junk": lambda folder: abuse.junk(folder, 10_000 if short else 100_000, rounds, seed),
        "flood": lambda folder: abuse.flood(folder, rounds),
        "soak": lambda folder: soak.soak(folder, 0.05 if short else 7),
        "field": lambda folder: run_tests("-m", "field"),
        "unit": lambda folder: run_tests(str(TESTS / "daemon/test_deploy.py")),
        "alerts": alerts,
    }


def run_tests(*selection: str) -> str:
    command = [sys.executable, "-m", "pytest", "-q", "--no-skips", *selection]
    result = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True)
    expect(result.returncode == 0, result.stdout[-3000:])
    return result.stdout.splitlines()[-1]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", nargs="*", help="default: all. An unknown name lists them")
    parser.add_argument("--short", action="store_true", help="a minute's worth, as in the tests")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recording", type=Path, help="the UCI cycles")
    parser.add_argument("--evaluation", type=Path, help="the folder of `evaluate --split runs`")
    options = parser.parse_args(argv)
    known = trials(options)
    if not (options.recording and options.evaluation):
        del known["alerts"]
    if set(options.trial) - known.keys():
        parser.error(f"choose from {', '.join(known)}; `alerts` needs its two options")
    failed = False
    for name in options.trial or known:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            try:
                verdict, report = "passed", known[name](Path(folder))
            except (AssertionError, TimeoutError) as error:
                logs = [log.read_text()[-3000:] for log in Path(folder).glob("daemon.log")]
                failed, verdict, report = True, "FAILED", "\n".join([str(error), *logs])
        print(f"{name}: {verdict} in {time.monotonic() - began:.0f} s\n{report}\n", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
