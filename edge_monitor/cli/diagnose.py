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
    from edge_monitor.recordings.traffic import pause_between_stretches

    bundle = read_bundle(options.model)
    machine = bundle.manifest.machine
    settings = Asset(model=options.model, hop=options.hop)
    recording = reading.read_as_sent(options, bundle.manifest)
    pause = pause_between_stretches(settings, machine)
    times = recording.times(options.start, arguments.moment(START), pause)
    scorecard = Scorecard(recording, machine, settings, times, reading.first_number(options))

    # These imports are slow, so any mistake in the input is reported before them.
    from edge_monitor.inference.model import open_model
    from edge_monitor.recordings.diagnose import judge_recording

    model = open_model(bundle, options.device)
    asset = options.asset or machine.name
    for start, diagnosis in judge_recording(recording, model, settings, asset, times):
        if diagnosis:
            sys.stdout.buffer.write(diagnosis.encode() + b"\n")
            scorecard.add(diagnosis)
        else:
            scorecard.add_rest(start)
    sys.stdout.flush()
    print(scorecard.table(), file=sys.stderr)
