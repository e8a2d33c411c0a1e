"""Simulate a machine: write a labelled recording, or stream it to the broker."""

import itertools
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from edge_monitor.base.errors import UserError, suggest
from edge_monitor.cli import arguments
from edge_monitor.cli.progress import progress_bar
from edge_monitor.config.load import load_config
from edge_monitor.config.machine import Machine

if TYPE_CHECKING:
    from edge_monitor.recordings.recording import Recording

CYCLES_PER_RUN = 2
CYCLES_PER_RECORDING = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("machine", metavar="MACHINE", help="sim-aircraft or sim-rig")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--out", type=Path, metavar="FOLDER", help="write a recording")
    target.add_argument("--asset", metavar="NAME", help="stream as this asset of --config")
    condition = parser.add_mutually_exclusive_group()
    condition.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="NAME[=SIZE[..SIZE]][@A:B]",
        help="from cycle A until B, such as actuator_leak=0.5..2@3:10; may be repeated",
    )
    condition.add_argument(
        "--runs",
        type=arguments.whole(1, 100_000),
        metavar="N",
        help="a set to train on: N independent runs that cover every state",
    )
    parser.add_argument(
        "--cycles",
        type=arguments.whole(1, 1_000_000),
        metavar="N",
        help=f"per run (default: {CYCLES_PER_RUN} with --runs, else {CYCLES_PER_RECORDING} for a "
        "recording and no end for a stream)",
    )
    arguments.add_seed(parser)
    arguments.add_config(parser)
    arguments.add_speed(parser)
    parser.add_argument("--no-wait", action="store_true", help="only publish; expect no daemon")


def run(options: Namespace) -> None:
    import asyncio

    from edge_monitor.recordings.uci import write_recording
    from edge_monitor.simulation import PLANTS
    from edge_monitor.simulation.scenario import parse_faults, run_cycles, training_runs

    if not (plant := PLANTS.get(options.machine)):
        raise UserError(f"no simulator {options.machine!r}; {suggest(options.machine, PLANTS)}")
    faults = parse_faults(options.fault, plant)
    if options.runs:
        per_run = options.cycles or CYCLES_PER_RUN
        total = options.runs * per_run
        cycles = training_runs(plant, options.runs, per_run, options.seed)
    else:
        total = options.cycles or (CYCLES_PER_RECORDING if options.out else None)
        cycles = itertools.islice(run_cycles(plant(options.seed), faults), total)
    if total and any(fault.onset >= total for fault in faults):
        raise UserError(f"a fault sets in after the last of {total} cycles; raise --cycles")

    if options.out:
        with progress_bar("Simulating", total) as step:
            write_recording(cycles, options.out, plant.machine(), step)
        print(f"Wrote {options.out}: {total} simulated cycles of {plant.seconds:g} s")
    else:
        asyncio.run(_stream(options, plant.machine(), cycles, total))


async def _stream(
    options: Namespace, machine: Machine, cycles: Iterator["Recording"], total: int | None
) -> None:
    from edge_monitor.config.bundle import bundle_of
    from edge_monitor.mqtt.feeder import feeding
    from edge_monitor.recordings.traffic import cycle_messages

    config = load_config(options.config)
    settings = config.asset(options.asset)
    expected = bundle_of(settings).manifest.machine
    if not expected.sensors.keys() <= machine.sensors.keys():
        raise UserError(
            f"{options.asset} expects the sensors of {expected.name}; "
            f'give it model = "{machine.name}"'
        )
    paced = not options.no_wait
    with progress_bar(f"Streaming to {options.asset}", total) as step:
        async with feeding(
            config.broker, options.asset, options.speed, paced, plain=settings.is_plain
        ) as feeder:
            start: float = int(time.time())
            for cycle in cycles:
                await feeder.send(cycle_messages(cycle, 0, start, machine))
                start += cycle.seconds
                step()
            await feeder.finish()
