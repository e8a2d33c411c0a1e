"""Publish a recording as the sensors would, and compare the diagnoses with its labels."""

import sys
import time
from argparse import ArgumentParser, Namespace

from edge_monitor.base.errors import Failure
from edge_monitor.cli import arguments, reading
from edge_monitor.config.load import load_config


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
    from edge_monitor.recordings.scorecard import Scorecard
    from edge_monitor.recordings.traffic import cycle_messages

    config = load_config(options.config)
    settings = config.asset(options.asset)
    manifest = bundle_of(settings).manifest
    machine, recording = manifest.machine, reading.read(options, manifest)
    marks, scored = not options.no_marks, manifest.kind != "untrained" and not options.no_wait

    def waiting() -> None:
        print(f"Waiting for a daemon that watches {options.asset}", file=sys.stderr)

    async with feeding(
        config.broker, options.asset, options.speed, not options.no_wait, on_waiting=waiting
    ) as feeder:
        feeder.plain = settings.is_plain
        times = recording.times(options.start, int(time.time()), bool(machine.window.hop))
        scorecard = Scorecard(recording, machine, settings, times, reading.first_number(options))
        feeder.on_diagnosis = scorecard.add
        try:
            with progress_bar(f"Replaying to {options.asset}", len(recording)) as step:
                for cycle, t in enumerate(times.tolist()):
                    messages = cycle_messages(recording, cycle, t, machine, marks, options.samples)
                    # Pauses stay in the timestamps, and are not waited out.
                    skipped = t - cycle * recording.seconds
                    await feeder.send((due - skipped, s, payload) for due, s, payload in messages)
                    step()
            await feeder.finish()
            # A last window that is incomplete closes only when the daemon's timeout runs out.
            await feeder.wait(lambda: not (scored and scorecard.missing), settings.timeout + 5)
        finally:
            if scored and scorecard.diagnosed:
                print(scorecard.table())
    if scored and scorecard.missing:
        raise Failure(f"{scorecard.missing} diagnoses did not come; the daemon's log may say why")
