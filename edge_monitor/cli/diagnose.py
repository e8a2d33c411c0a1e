"""Diagnose a recording with no broker: one diagnosis message per line."""

import sys
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments, reading
from edge_monitor.config.settings import Asset

START = "2026-01-01T00:00Z"


def configure(parser: ArgumentParser) -> None:
    reading.add_recording(parser)
    parser.add_argument("--model", required=True, help="a built-in model's name, or a bundle")
    parser.add_argument("--asset", metavar="NAME", help="for the messages (default: the machine's)")
    parser.add_argument(
        "--hop",
        type=arguments.number(0.01, 86_400),
        metavar="SECONDS",
        help="between sliding windows (default: the machine's)",
    )
    arguments.add_start(parser, START)
    arguments.add_device(parser)


def run(options: Namespace) -> None:
    from edge_monitor.config.bundle import read_bundle
    from edge_monitor.recordings.scorecard import Scorecard

    bundle = read_bundle(options.model)
    machine, settings = bundle.manifest.machine, Asset(model=options.model, hop=options.hop)
    recording = reading.read(options, bundle.manifest)
    times = recording.times(options.start, arguments.moment(START), bool(machine.window.hop))
    scorecard = Scorecard(recording, machine, settings, times, reading.first_number(options))

    from edge_monitor.inference.model import open_model
    from edge_monitor.recordings.diagnose import diagnose_recording

    model = open_model(bundle, options.device)
    asset = options.asset or machine.name
    for diagnosis in diagnose_recording(recording, model, settings, asset, times):
        sys.stdout.buffer.write(diagnosis.encode() + b"\n")
        scorecard.add(diagnosis)
    sys.stdout.flush()
    print(scorecard.table(), file=sys.stderr)
