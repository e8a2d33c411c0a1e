"""Diagnose a recording with no broker: one diagnosis message per line."""

import sys
import time
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments
from edge_monitor.config import Asset


def configure(parser: ArgumentParser) -> None:
    arguments.add_recording(parser)
    parser.add_argument("--model", required=True, help="a built-in model's name, or a bundle")
    parser.add_argument("--asset", metavar="NAME", help="for the messages (default: the machine's)")
    parser.add_argument(
        "--hop",
        type=arguments.number(0.01, 86_400),
        metavar="SECONDS",
        help="between sliding windows (default: the machine's)",
    )
    arguments.add_start(parser, "2026-01-01T00:00Z")
    arguments.add_device(parser)


def run(options: Namespace) -> None:
    from edge_monitor.bundle import read_bundle
    from edge_monitor.recordings.scorecard import Scorecard
    from edge_monitor.recordings.uci import read_recording

    bundle = read_bundle(options.model)
    machine, settings = bundle.manifest.machine, Asset(model=options.model, hop=options.hop)
    recording = read_recording(options.recording, machine).take(options.cycles)
    start = int(time.time()) if options.start is None else options.start
    scorecard = Scorecard(recording, machine, settings, start, options.cycles.start)

    from edge_monitor.inference.model import Model
    from edge_monitor.inference.offline import diagnose_recording
    from edge_monitor.inference.torchscript import choose_device

    model = Model(bundle, choose_device(options.device))
    asset = options.asset or machine.name
    for diagnosis in diagnose_recording(recording, model, settings, asset, start):
        sys.stdout.buffer.write(diagnosis.encode() + b"\n")
        scorecard.add(diagnosis)
    sys.stdout.flush()
    print(scorecard.table(), file=sys.stderr)
