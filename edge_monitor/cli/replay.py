"""Publish a recording as the sensors would, and compare the diagnoses with its labels."""

import sys
import time
from argparse import ArgumentParser, Namespace

from edge_monitor.base.errors import Failure
from edge_monitor.cli import arguments, reading
from edge_monitor.config.load import load_config

RETIMED = (
    "the chosen cycles get new times after the first, or the daemon would take those that are "
    "left out for lost data"
)


def configure(parser: ArgumentParser) -> None:
    reading.add_recording(parser)
    arguments.add_config(parser)
    parser.add_argument("--asset", required=True, metavar="NAME", help="from the configuration")
    arguments.add_speed(parser)
    arguments.add_start(parser, "now")
    parser.add_argument("--samples", action="store_true", help="one message per sample")
    parser.add_argument("--no-marks", action="store_true", help="send no cycle marks")
    parser.add_argument("--no-wait", action="store_true", help="only publish; expect no daemon")


def run(options: Namespace) -> None:
    import asyncio

    asyncio.run(_replay(options))


async def _replay(options: Namespace) -> None:
    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.config.bundle import bundle_of
    from edge_monitor.mqtt.feeder import feeding
    from edge_monitor.recordings.replay import Replay
    from edge_monitor.recordings.scorecard import Scorecard
    from edge_monitor.recordings.traffic import jumps_look_like_loss, pause_between_stretches

    config = load_config(options.config)
    settings = config.asset(options.asset)
    bundle = bundle_of(settings)
    machine = bundle.manifest.machine
    recording = reading.read_as_sent(options, bundle.manifest)
    pause = pause_between_stretches(settings, machine)
    if jumps_look_like_loss(recording, settings, machine):
        recording = recording.retimed(pause)
        print(f"warning: {RETIMED}", file=sys.stderr)
    paced = not options.no_wait
    scored = paced and bundle.manifest.kind != "untrained"

    def say_waiting() -> None:
        print(f"Waiting for a daemon that watches {options.asset}", file=sys.stderr)

    async with feeding(
        config.broker,
        options.asset,
        options.speed,
        paced,
        on_waiting=say_waiting,
        plain=settings.is_plain,
    ) as feeder:
        times = recording.times(options.start, int(time.time()), pause)
        replay = Replay(recording, times, bundle, settings, marks=not options.no_marks)
        scorecard = Scorecard(recording, machine, settings, times, reading.first_number(options))
        feeder.pass_diagnoses_to(scorecard.add)
        try:
            with progress_bar(f"Replaying to {options.asset}", len(recording)) as step:
                await replay.send(feeder, options.samples, step)
            if scored:
                await replay.await_diagnoses(feeder, scorecard)
        finally:
            if scored and scorecard.has_results:
                print(scorecard.table())
    if scored and scorecard.missing:
        raise Failure(f"{scorecard.missing} diagnoses did not come; the daemon's log may say why")
