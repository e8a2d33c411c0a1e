#!/usr/bin/env python3
"""Put a real daemon and a real Mosquitto through crashes, outages and abuse.

The machines are simulated, except in `alerts`, which needs --recording and --evaluation.
The trial `rabbitmq` needs Debian's package rabbitmq-server.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from lab.parts import Missing
from lab.plant import expect
from lab.trials import abuse, bridge, crashes, rabbitmq, soak

TESTS = Path(__file__).parent.parent / "tests"


def trials(options: argparse.Namespace) -> dict[str, Callable[[Path], str]]:
    short = options.short
    seed = options.seed
    rounds = 2 if short else 20

    def alerts(folder: Path) -> str:
        from lab.studies.alert_rates import alert_rates

        return alert_rates(options.recording, options.evaluation)

    return {
        "kills": lambda folder: crashes.kills(folder, 3 if short else 100, rounds, seed),
        "links": lambda folder: crashes.links(folder, 1 if short else 5, rounds),
        "bridge": lambda folder: bridge.bridge(folder, rounds),
        "rabbitmq": rabbitmq.rabbitmq,
        "junk": lambda folder: abuse.junk(folder, 10_000 if short else 100_000, rounds, seed),
        "flood": lambda folder: abuse.flood(folder, rounds, long_queue=short),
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


def run_trial(trial: Callable[[Path], str]) -> tuple[str, str]:
    """Return its verdict and its report."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            return "passed", trial(Path(folder))
        except Missing as error:
            return "NOT RUN", str(error)
        except (AssertionError, TimeoutError) as error:
            logs = [log.read_text()[-3000:] for log in Path(folder).glob("daemon.log")]
            return "FAILED", "\n".join([str(error), *logs])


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
    verdicts = []
    for name in options.trial or known:
        began = time.monotonic()
        verdict, report = run_trial(known[name])
        verdicts.append(verdict)
        print(f"{name}: {verdict} in {time.monotonic() - began:.0f} s\n{report}\n", flush=True)
    return 0 if set(verdicts) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
