"""Publish a recording as the sensors would, and compare the diagnoses with its labels."""

import time
from argparse import ArgumentParser, Namespace

from edge_monitor.cli import arguments
from edge_monitor.config import load_config
from edge_monitor.errors import Failure


def configure(parser: ArgumentParser) -> None:
    arguments.add_recording(parser)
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
    from edge_monitor.bundle import read_bundle
    from edge_monitor.cli.progress import progress_bar
    from edge_monitor.mqtt.feeder import feeding
    from edge_monitor.recordings.scorecard import Scorecard
    from edge_monitor.recordings.traffic import cycle_messages
    from edge_monitor.recordings.uci import read_recording

    config = load_config(options.config)
    settings = config.asset(options.asset)
    machine = read_bundle(settings.model).manifest.machine
    recording = read_recording(options.recording, machine).take(options.cycles)
    marks = not options.no_marks

    async with feeding(config.broker, options.asset, options.speed, not options.no_wait) as feeder:
        start = int(time.time()) if options.start is None else options.start
        scorecard = Scorecard(recording, machine, settings, start, options.cycles.start)
        feeder.on_diagnosis = scorecard.add
        try:
            with progress_bar(f"Replaying to {options.asset}", len(recording)) as step:
                for cycle in range(len(recording)):
                    t = start + cycle * recording.seconds
                    await feeder.send(
                        cycle_messages(recording, cycle, t, machine, marks, options.samples)
                    )
                    step()
            await feeder.finish()
            if options.no_wait:
                return
            # A last window that is incomplete closes only when the daemon's timeout runs out.
            await feeder.wait(lambda: not scorecard.missing, settings.timeout + 5)
        finally:
            if not options.no_wait:
                print(scorecard.table())
    if scorecard.missing:
        raise Failure(f"{scorecard.missing} diagnoses did not come; the daemon's log may say why")
